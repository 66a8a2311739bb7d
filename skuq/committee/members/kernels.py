"""Kernel ridge regression, on whitened distances or on the sum of the columns' differences."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.utils import gen_batches

from skuq._utils.parts import part
from skuq._utils.scales import whiten, whitening_directions
from skuq._utils.targets import class_means, explained_variance
from skuq.committee.members.discriminant import TINY
from skuq.committee.priors import Tables

_MOST_WHITENED_DIRECTIONS = 128
_DIFFERENCES_IN_CACHE = 2**16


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
        whitened = whiten(rows, self.directions)
        lengths = np.einsum("ij,ij->i", whitened, rows)
        products = whitened @ self.references.T
        kernel = _rational_quadratic(products, lengths, self.lengths, self.gain, self.tail)
        return kernel @ self.coefficients


def _rational_quadratic(
    products: np.ndarray, lengths: np.ndarray, others: np.ndarray, gain: float, tail: float
) -> np.ndarray:
    """Turn two sets of rows' products into their kernel, in place, given their squared lengths."""
    scale, base = gain / tail, products
    base *= -2 * scale
    base += scale * others + 1
    base += scale * lengths[:, None]
    # Only rounding takes it below 1. A power would take several times as long.
    np.log(base.clip(1, out=base), out=base)
    base *= -tail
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
    own, squares = rows[learned], np.einsum("ij,ij->i", rows, rows)
    residuals = own - class_means(rows, y, learned)[y[learned]]
    in_rows = shrinkage * squares.mean() + TINY
    directions = whitening_directions(residuals, in_rows, _MOST_WHITENED_DIRECTIONS)
    along = rows @ directions
    lengths, along = squares - np.square(along).sum(axis=1), along[learned]
    gain = sharpness / (2 * float(lengths.mean()) + TINY)
    products = own @ own.T
    products -= along @ along.T
    gram = _rational_quadratic(products, lengths[learned], lengths[learned], gain, tail)
    coefficients = kernel_ridge(gram, y, learned, penalty)
    return WhitenedKernel(rows, directions, lengths, gain, tail, coefficients)


@part
class LaplaceKernel:
    """Kernel ridge on a weighted sum of the columns' differences, much as a forest sees rows."""

    references: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        distances = cdist(rows * self.gains, self.references * self.gains, "cityblock")
        return np.exp(np.negative(distances, out=distances), out=distances) @ self.coefficients

    @staticmethod
    def together(models: Sequence["LaplaceKernel"], rows: np.ndarray) -> np.ndarray:
        """Stack the scores of models that share their references, and so their differences."""
        columns = np.ascontiguousarray(models[0].references.T)
        gains = -np.stack([each.gains for each in models])
        kernels = np.empty((len(rows), len(models), columns.shape[1]))
        for some in gen_batches(len(rows), max(1, _DIFFERENCES_IN_CACHE // columns.size)):
            differences = rows[some, :, None] - columns
            np.matmul(gains, np.abs(differences, out=differences), out=kernels[some])
        coefficients = np.stack([each.coefficients for each in models])
        return np.exp(kernels, out=kernels).swapaxes(0, 1) @ coefficients


def fit_laplace_kernel(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> LaplaceKernel:
    """Fit kernel ridge. Fewer classes show less of a column's worth, so the floor is higher."""
    gains = explained_variance(rows, y, learned) + Tables.laplace_floor / y.max() ** 2
    # A column's differences between all pairs add up to a weighted sum of its sorted values.
    total = np.arange(1 - len(rows), len(rows), 2) @ np.sort(rows, axis=0) @ gains
    gains /= 2 * total / len(rows) ** 2 + TINY
    distances = pdist(rows[learned] * gains, "cityblock")
    gram = squareform(np.exp(np.negative(distances, out=distances), out=distances))
    np.fill_diagonal(gram, 1)
    return LaplaceKernel(rows, gains, kernel_ridge(gram, y, learned, Tables.laplace_penalty))


def kernel_ridge(
    gram: np.ndarray, y: np.ndarray, learned: np.ndarray, penalty: float
) -> np.ndarray:
    """Return all rows' dual coefficients, given the learned rows' kernel, which is overwritten.

    The rows of a smaller class are each held to more firmly.
    """
    labels, n_classes = y[learned], y.max() + 1
    counts = np.bincount(labels)
    penalties = penalty * counts[labels] / math.exp(np.log(counts).mean())
    coefficients = np.zeros((len(y), n_classes))
    gram.flat[:: len(gram) + 1] += penalties
    # Unlike SciPy's, NumPy's Cholesky factors let other threads run meanwhile.
    factor, targets = np.linalg.cholesky(gram).T, np.eye(n_classes)[labels] - 1 / n_classes
    coefficients[learned] = cho_solve((factor, False), targets, check_finite=False)
    return coefficients
