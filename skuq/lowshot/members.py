"""The committee's closed-form members. Each maps a view of rows to one score per class.

A ``fit_`` function gets all the reference rows, their labels, and which of them it may learn
from. Only scales come from the others. Every class counts alike, whatever its size.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.distance import cdist, pdist, squareform

from skuq._utils.parts import part

_TINY = 1e-12
_SMALLEST_SEPARATION = 1e-3
# Scores are divided by this power of the classes' separation, so that one prior suits easy and
# hard problems.
_SEPARATION_POWER = 0.85
_MOST_WHITENED_DIRECTIONS = 128


@part
class Linear:
    """Scores that are linear in the view."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.coefficients + self.intercepts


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
        whitened = _whiten(rows, self.directions)
        scale = self.gain / self.tail
        base = (whitened * (-2 * scale)) @ self.references.T
        base += scale * self.lengths + 1
        base += scale * np.einsum("ij,ij->i", whitened, rows)[:, None]
        # On most processors, torch's logarithm and exponential are several times NumPy's speed.
        torch.from_numpy(base).clamp_(min=1).log_().mul_(-self.tail).exp_()
        return base


@part
class LaplaceKernel:
    """Kernel ridge on a weighted sum of the columns' differences, much as a forest sees rows."""

    references: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        distances = cdist(rows * self.gains, self.references * self.gains, "cityblock")
        torch.from_numpy(distances).neg_().exp_()
        return distances @ self.coefficients


Member = Linear | WhitenedKernel | LaplaceKernel


def _class_means(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> np.ndarray:
    members = (y == np.arange(y.max() + 1)[:, None]) & learned
    return members / members.sum(axis=1, keepdims=True) @ rows


def _relevance(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the share of each column's variance that lies between the classes."""
    return means.var(axis=0) / variances.clip(_TINY)


def _ridge(kernel: np.ndarray, y: np.ndarray, learned: np.ndarray, penalty: float) -> np.ndarray:
    """Return the dual coefficients. The rows of a smaller class are each held to more firmly."""
    labels, n_classes = y[learned], y.max() + 1
    counts = np.bincount(labels)
    penalties = penalty * counts[labels] / math.exp(np.log(counts).mean())
    coefficients = np.zeros((len(y), n_classes))
    coefficients[learned] = np.linalg.solve(
        kernel[np.ix_(learned, learned)] + np.diag(penalties),
        np.eye(n_classes)[labels] - 1 / n_classes,
    )
    return coefficients


def _whiten(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Multiply by the inverse of the shrunk covariance."""
    return rows - (rows @ directions) @ directions.T


def _within_class_directions(
    residuals: np.ndarray, shrinkage: float, most: int | None
) -> np.ndarray:
    """Return D, for which I - D D' inverts I + R' R / shrinkage, on its leading directions."""
    leading = slice(-most if most else None, None)
    if residuals.shape[1] <= len(residuals):
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        values, vectors = values[leading].clip(0), vectors[:, leading]
        return vectors * np.sqrt(values / (values + shrinkage))
    values, vectors = np.linalg.eigh(residuals @ residuals.T)
    return residuals.T @ (vectors[:, leading] / np.sqrt(values[leading].clip(0) + shrinkage))


def _discriminant(
    rows: np.ndarray, y: np.ndarray, learned: np.ndarray, shrinkage: float, length_share: float
) -> Linear:
    means = _class_means(rows, y, learned)
    residuals = rows[learned] - means[y[learned]]
    directions = _within_class_directions(residuals, shrinkage * rows.var() + _TINY, None)
    total = (np.square(rows).sum() - np.square(rows @ directions).sum()) / len(rows) + _TINY
    coefficients = _whiten(means, directions).T / total
    products = means @ coefficients
    separation = products.diagonal().mean() - products.mean() + _SMALLEST_SEPARATION
    gain = separation**-_SEPARATION_POWER
    return Linear(gain * coefficients, -gain * length_share * products.diagonal() / 2)


def fit_discriminant(
    rows: np.ndarray, y: np.ndarray, learned: np.ndarray, shrinkage: float, length_share: float
) -> Linear:
    """Fit a linear discriminant whose covariance is shrunk towards the identity.

    ``shrinkage`` is in rows per column. Noise lengthens a mean of few rows in many columns, so
    only ``length_share`` of its squared length counts against a class.
    """
    return _discriminant(rows, y, learned, shrinkage * rows.shape[1], length_share)


def fit_selective_discriminant(
    rows: np.ndarray,
    y: np.ndarray,
    learned: np.ndarray,
    shrinkage: float,
    floor: float,
    power: float,
) -> Linear:
    """Fit a shrunk discriminant in which a column counts by how far its class means differ."""
    variances = rows.var(axis=0)
    varies = variances > _TINY
    relevance = _relevance(_class_means(rows, y, learned), variances)
    gains = np.sqrt(varies * (relevance + floor) ** power / np.sqrt(variances.clip(_TINY)))
    n_columns, n_classes = max(varies.sum(), 1), y.max() + 1
    # The mean variance is taken over all columns, so the constant ones are discounted.
    in_rows = shrinkage * math.sqrt(n_columns * n_classes) * len(varies) / n_columns
    fitted = _discriminant(rows * gains, y, learned, in_rows, 1)
    return Linear(fitted.coefficients * gains[:, None], fitted.intercepts)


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
    residuals = rows[learned] - _class_means(rows, y, learned)[y[learned]]
    in_rows = shrinkage * np.square(rows).sum() / len(rows) + _TINY
    directions = _within_class_directions(residuals, in_rows, _MOST_WHITENED_DIRECTIONS)
    lengths = np.square(rows).sum(axis=1) - np.square(rows @ directions).sum(axis=1)
    gain = sharpness / (2 * float(lengths.mean()) + _TINY)
    member = WhitenedKernel(rows, directions, lengths, gain, tail, np.empty(0))
    return replace(member, coefficients=_ridge(member.kernel(rows), y, learned, penalty))


def fit_laplace_kernel(
    rows: np.ndarray,
    y: np.ndarray,
    learned: np.ndarray,
    floor: float,
    sharpness: float,
    penalty: float,
) -> LaplaceKernel:
    """Fit kernel ridge. Fewer classes show less of a column's worth, so the floor is higher."""
    relevance = _relevance(_class_means(rows, y, learned), rows.var(axis=0))
    gains = relevance + floor / y.max() ** 2
    distances = squareform(pdist(rows * gains, "cityblock"))
    scale = sharpness / (distances.mean() + _TINY)
    return LaplaceKernel(
        rows, gains * scale, _ridge(np.exp(-scale * distances), y, learned, penalty)
    )
