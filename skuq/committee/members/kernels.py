"""Kernel ridge regression, on whitened distances or on the sum of the columns' differences."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve
from scipy.spatial.distance import cdist, pdist, squareform

from skuq._utils.parts import part
from skuq._utils.scales import whiten, whitening_directions
from skuq._utils.targets import class_means, explained_variance
from skuq.committee.members.discriminant import TINY
from skuq.committee.priors import Tables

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
        # Only rounding takes it below 1. A power would take several times as long.
        np.log(base.clip(1, out=base), out=base)
        base *= -self.tail
        return np.exp(base, out=base)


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
    directions = whitening_directions(residuals, in_rows, _MOST_WHITENED_DIRECTIONS)
    lengths = np.square(rows).sum(axis=1) - np.square(rows @ directions).sum(axis=1)
    gain = sharpness / (2 * float(lengths.mean()) + TINY)
    member = WhitenedKernel(rows, directions, lengths, gain, tail, np.empty(0))
    return replace(member, coefficients=kernel_ridge(member.kernel(rows), y, learned, penalty))


@part
class LaplaceKernel:
    """Kernel ridge on a weighted sum of the columns' differences, much as a forest sees rows."""

    references: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        distances = cdist(rows * self.gains, self.references * self.gains, "cityblock")
        return np.exp(np.negative(distances, out=distances), out=distances) @ self.coefficients


def fit_laplace_kernel(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> LaplaceKernel:
    """Fit kernel ridge. Fewer classes show less of a column's worth, so the floor is higher."""
    gains = explained_variance(rows, y, learned) + Tables.laplace_floor / y.max() ** 2
    distances = squareform(pdist(rows * gains, "cityblock"))
    scale = 1 / (distances.mean() + TINY)
    coefficients = kernel_ridge(np.exp(-scale * distances), y, learned, Tables.laplace_penalty)
    return LaplaceKernel(rows, gains * scale, coefficients)


def kernel_ridge(
    kernel: np.ndarray, y: np.ndarray, learned: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the dual coefficients. The rows of a smaller class are each held to more firmly."""
    labels, n_classes = y[learned], y.max() + 1
    counts = np.bincount(labels)
    penalties = penalty * counts[labels] / math.exp(np.log(counts).mean())
    coefficients = np.zeros((len(y), n_classes))
    gram = kernel[learned][:, learned]
    gram.flat[:: len(gram) + 1] += penalties
    # Unlike SciPy's, NumPy's Cholesky factors let other threads run meanwhile.
    factor, targets = np.linalg.cholesky(gram).T, np.eye(n_classes)[labels] - 1 / n_classes
    coefficients[learned] = cho_solve((factor, False), targets, check_finite=False)
    return coefficients
