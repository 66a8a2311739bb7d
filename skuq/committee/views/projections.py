"""How each Gaussian process sees the columns. They are fitted on the rows that it learns from."""

from dataclasses import replace

import numpy as np

from skuq._utils.parts import part
from skuq._utils.targets import explained_variance, varying
from skuq.committee.warps import Warp, fit_warp

# In deviations, a value beyond this grows only as its logarithm.
_SQUASHED_FROM = 3
# The squashing is smooth, except for plain columns, in which a straight line must stay straight.
_PLAIN_UP_TO = 2.5
# In its range. It keeps a rare category from becoming the largest column.
_SMALLEST_SPREAD_OF_A_FLAG = 0.3
# Relative to the largest component, a smaller one is rounding.
_SMALLEST_COMPONENT = 1e-6
# Of more columns than the first, the second are chosen.
_MOST_COLUMNS, _CHOSEN_COLUMNS = 128, 32
_MOST_COMPONENTS, _COMPONENTS_PER_ROW = 40, 0.7


@part
class Projection:
    """Some columns, maybe straightened, then standardised and squashed, and maybe rotated."""

    columns: np.ndarray
    warp: Warp | None
    centre: np.ndarray
    gain: np.ndarray
    straight_up_to: float = 0
    axes: np.ndarray | None = None
    origin: np.ndarray | None = None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rows = X[:, self.columns].astype(float, copy=False)
        scaled = ((self.warp(rows) if self.warp else rows) - self.centre) * self.gain
        inner = scaled.clip(-self.straight_up_to, self.straight_up_to)
        knee = _SQUASHED_FROM - self.straight_up_to
        squashed = inner + knee * np.arcsinh((scaled - inner) / knee)
        return squashed if self.axes is None else (squashed - self.origin) @ self.axes


def _standardise(X: np.ndarray, columns: np.ndarray, straighten: bool) -> Projection:
    varies = varying(X[:, columns])
    if not varies.any():
        return Projection(columns[:1], None, np.zeros(1), np.zeros(1))
    rows = X[:, columns[varies]].astype(float)
    warp = fit_warp(rows) if straighten else None
    rows = warp(rows) if warp else rows
    low, high = rows.min(axis=0), rows.max(axis=0)
    is_flag = ((rows == low) | (rows == high)).all(axis=0)
    spread = np.maximum(rows.std(axis=0), is_flag * (high - low) * _SMALLEST_SPREAD_OF_A_FLAG)
    return Projection(columns[varies], warp, rows.mean(axis=0), 1 / spread)


def is_too_wide(X: np.ndarray) -> bool:
    """Tell whether there are too many columns to give each a weight of its own."""
    return X.shape[1] > _MOST_COLUMNS


def _chosen(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Take every column or, of too many, those that correlate best with the target."""
    if is_too_wide(X):
        return np.argsort(-explained_variance(X, y), kind="stable")[:_CHOSEN_COLUMNS]
    return np.arange(X.shape[1])


def fit_plain(X: np.ndarray, y: np.ndarray) -> Projection:
    return replace(_standardise(X, _chosen(X, y), straighten=False), straight_up_to=_PLAIN_UP_TO)


def fit_straightened(X: np.ndarray, y: np.ndarray) -> Projection:
    return _standardise(X, _chosen(X, y), straighten=True)


def fit_all(X: np.ndarray, y: np.ndarray) -> Projection:
    return _standardise(X, np.arange(X.shape[1]), straighten=False)


def fit_components(X: np.ndarray, y: np.ndarray) -> Projection:
    """Take the principal components, half whitened, so that a faint one can count."""
    projection = fit_all(X, y)
    rows = projection(X)
    origin = rows.mean(axis=0)
    _, sizes, axes = np.linalg.svd(rows - origin, full_matrices=False)
    most = min(_MOST_COMPONENTS, max(1, int(_COMPONENTS_PER_ROW * len(X))))
    sizes = sizes[:most][sizes[:most] > _SMALLEST_COMPONENT * sizes[0]]
    if not len(sizes):
        return projection
    scaled_axes = axes[: len(sizes)].T * np.sqrt(len(X) / (sizes * sizes.mean()))
    return replace(projection, axes=scaled_axes, origin=origin)
