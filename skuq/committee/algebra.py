"""What the closed-form members share.

A member's ``fit_`` function gets all the reference rows, their labels, and which of them it may
learn from. Only scales come from the others. Every class counts alike, whatever its size.
"""

import math

import numpy as np
from scipy import sparse

TINY = 1e-12


def class_means(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> np.ndarray:
    weights = learned / np.bincount(y, learned)[y]
    return sparse.csc_array((weights, y, np.arange(len(y) + 1)), (y.max() + 1, len(y))) @ rows


def class_relevance(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the share of each column's variance that lies between the classes."""
    return means.var(axis=0) / variances.clip(TINY)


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
    coefficients[learned] = solve_positive(gram, np.eye(n_classes)[labels] - 1 / n_classes)
    return coefficients


def solve_positive(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solve by Cholesky's factors. Unlike SciPy's, torch's let other threads run meanwhile."""
    import torch

    factor = torch.linalg.cholesky(torch.from_numpy(matrix))
    return torch.cholesky_solve(torch.from_numpy(targets), factor).numpy()


def whiten(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Multiply by the inverse of the shrunk covariance."""
    return rows - (rows @ directions) @ directions.T


def within_class_directions(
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
