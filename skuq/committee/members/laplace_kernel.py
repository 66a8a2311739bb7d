"""Kernel ridge on the sum of the columns' differences."""

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from skuq._utils.decay import exponential_decay
from skuq._utils.parts import part
from skuq.committee.algebra import TINY, class_means, class_relevance, kernel_ridge


@part
class LaplaceKernel:
    """Kernel ridge on a weighted sum of the columns' differences, much as a forest sees rows."""

    references: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        distances = cdist(rows * self.gains, self.references * self.gains, "cityblock")
        return exponential_decay(distances) @ self.coefficients


def fit_laplace_kernel(
    rows: np.ndarray,
    y: np.ndarray,
    learned: np.ndarray,
    floor: float,
    sharpness: float,
    penalty: float,
) -> LaplaceKernel:
    """Fit kernel ridge. Fewer classes show less of a column's worth, so the floor is higher."""
    relevance = class_relevance(class_means(rows, y, learned), rows.var(axis=0))
    gains = relevance + floor / y.max() ** 2
    distances = squareform(pdist(rows * gains, "cityblock"))
    scale = sharpness / (distances.mean() + TINY)
    return LaplaceKernel(
        rows, gains * scale, kernel_ridge(np.exp(-scale * distances), y, learned, penalty)
    )
