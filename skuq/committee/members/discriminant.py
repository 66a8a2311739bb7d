"""Linear discriminants with a shrunk covariance."""

import math

import numpy as np

from skuq._utils.parts import part
from skuq._utils.scales import whiten, whitening_directions
from skuq._utils.targets import class_means, explained_variance
from skuq.committee import priors

TINY = 1e-12
_SMALLEST_SEPARATION = 1e-3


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
        precision = np.linalg.inv(residuals.T @ residuals / ridge + np.eye(residuals.shape[1]))
        total, coefficients = np.vdot(precision, rows.T @ rows), precision @ means.T
    else:
        directions = whitening_directions(residuals, ridge, None)
        total = np.square(rows).sum() - np.square(rows @ directions).sum()
        coefficients = whiten(means, directions).T
    coefficients /= total / len(rows) + TINY
    lengths = np.einsum("ij,ji->i", means, coefficients)
    separation = lengths.mean() - means.mean(axis=0) @ coefficients.mean(axis=1)
    # Nearly in units of the classes' separation, one prior suits easy and hard problems.
    separation = (separation + _SMALLEST_SEPARATION) ** priors.Tables.separation_power
    return Linear(coefficients / separation, -length_share * lengths / (2 * separation))


def fit_discriminant(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> Linear:
    """Fit a linear discriminant whose covariance is shrunk towards the identity."""
    shrinkage = priors.Embeddings.discriminant_shrinkage * rows.shape[1]
    return _discriminant(rows, y, learned, shrinkage, priors.Embeddings.length_share)


def fit_selective_discriminant(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> Linear:
    """Fit a shrunk discriminant in which a column counts by how far its class means differ."""
    variances = rows.var(axis=0)
    varies = variances > TINY
    relevance = explained_variance(rows, y, learned) ** priors.Tables.relevance_power
    gains = np.sqrt(varies * relevance / np.sqrt(variances.clip(TINY)))
    n_columns, n_classes = max(varies.sum(), 1), y.max() + 1
    # The mean variance is taken over all columns, so the constant ones are discounted.
    in_rows = (
        priors.Tables.selective_shrinkage
        * math.sqrt(n_columns * n_classes)
        * len(varies)
        / n_columns
    )
    fitted = _discriminant(rows * gains, y, learned, in_rows, 1)
    return Linear(fitted.coefficients * gains[:, None], fitted.intercepts)
