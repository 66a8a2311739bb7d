"""Linear discriminants with a shrunk covariance."""

import math

import numpy as np

from skuq._utils.parts import part
from skuq.committee.algebra import (
    TINY,
    class_means,
    class_relevance,
    solve_positive,
    whiten,
    within_class_directions,
)

_SMALLEST_SEPARATION = 1e-3
# Scores are divided by this power of the classes' separation, so that one prior suits easy and
# hard problems.
_SEPARATION_POWER = 0.85


@part
class Linear:
    """Scores that are linear in the view."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.coefficients + self.intercepts


def _discriminant(
    rows: np.ndarray, y: np.ndarray, learned: np.ndarray, shrinkage: float, length_share: float
) -> Linear:
    means = class_means(rows, y, learned)
    residuals = rows[learned] - means[y[learned]]
    ridge = shrinkage * rows.var() + TINY
    if residuals.shape[1] <= len(residuals):
        identity = np.eye(residuals.shape[1])
        precision = solve_positive(residuals.T @ residuals / ridge + identity, identity)
        total, coefficients = np.vdot(precision, rows.T @ rows), precision @ means.T
    else:
        directions = within_class_directions(residuals, ridge, None)
        total = np.square(rows).sum() - np.square(rows @ directions).sum()
        coefficients = whiten(means, directions).T
    coefficients /= total / len(rows) + TINY
    lengths = np.einsum("ij,ji->i", means, coefficients)
    separation = lengths.mean() - means.mean(axis=0) @ coefficients.mean(axis=1)
    separation += _SMALLEST_SEPARATION
    gain = separation**-_SEPARATION_POWER
    return Linear(gain * coefficients, -gain * length_share * lengths / 2)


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
    varies = variances > TINY
    relevance = class_relevance(class_means(rows, y, learned), variances)
    gains = np.sqrt(varies * (relevance + floor) ** power / np.sqrt(variances.clip(TINY)))
    n_columns, n_classes = max(varies.sum(), 1), y.max() + 1
    # The mean variance is taken over all columns, so the constant ones are discounted.
    in_rows = shrinkage * math.sqrt(n_columns * n_classes) * len(varies) / n_columns
    fitted = _discriminant(rows * gains, y, learned, in_rows, 1)
    return Linear(fitted.coefficients * gains[:, None], fitted.intercepts)
