"""Kernel ridge on distances that discount what varies within the classes."""

from dataclasses import replace

import numpy as np

from skuq._utils.decay import power_decay
from skuq._utils.parts import part
from skuq.committee.algebra import TINY, class_means, kernel_ridge, whiten, within_class_directions

_MOST_WHITENED_DIRECTIONS = 128


@part
class WhitenedKernel:
    """Kernel ridge, in a space where the directions that vary within classes count less."""

    references: np.ndarray
    directions: np.ndarray
    lengths: np.ndarray
    gain: float
    tail: float
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.kernel(rows) @ self.coefficients

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        """Return the rational quadratic kernel to each reference row."""
        whitened = whiten(rows, self.directions)
        scale = self.gain / self.tail
        base = (whitened * (-2 * scale)) @ self.references.T
        base += scale * self.lengths + 1
        base += scale * np.einsum("ij,ij->i", whitened, rows)[:, None]
        return power_decay(base, self.tail)


def fit_whitened_kernel(
    rows: np.ndarray,
    y: np.ndarray,
    learned: np.ndarray,
    shrinkage: float,
    sharpness: float,
    tail: float,
    penalty: float,
) -> WhitenedKernel:
    """Fit kernel ridge. The smaller ``tail`` is, the further the kernel is from a Gaussian."""
    residuals = rows[learned] - class_means(rows, y, learned)[y[learned]]
    in_rows = shrinkage * np.square(rows).sum() / len(rows) + TINY
    directions = within_class_directions(residuals, in_rows, _MOST_WHITENED_DIRECTIONS)
    lengths = np.square(rows).sum(axis=1) - np.square(rows @ directions).sum(axis=1)
    gain = sharpness / (2 * float(lengths.mean()) + TINY)
    member = WhitenedKernel(rows, directions, lengths, gain, tail, np.empty(0))
    return replace(member, coefficients=kernel_ridge(member.kernel(rows), y, learned, penalty))
