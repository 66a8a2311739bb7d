"""Where a row lies among the pool's rows. No label is used."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from skuq._utils.parts import part
from skuq._utils.targets import class_means
from skuq.committee import priors
from skuq.committee.members.discriminant import TINY
from skuq.committee.views.tables import unit_length

N_NEIGHBOURS = 7
# Beyond this share of a column's cells at either end, values are cut off.
_TAIL = 0.005
# Columns are of one kind if neither the widest, nor the wide ones over the narrow ones, pass this.
_RATIO_OF_ONE_KIND, _NARROW_AND_WIDE = 8, (0.15, 0.85)
# Components fade out by this power, and end at this multiple of the middle one.
_STEEPNESS_OF_THE_FADING, _LAST_COMPONENT, _MOST_COMPONENTS = 4, 1.8, 128
_SMALLEST_VARIANCE = 1e-6
_ROWS_AT_ONCE = 512


class Placed(NamedTuple):
    """Some rows in the pool's space."""

    points: np.ndarray
    # (rows, pool): each row's nearest rows of the pool, with weights that add up to 1.
    neighbours: sparse.csr_array


@part
class PoolScale:
    """Columns of one kind keep their sizes, since those say how much each varies. Others do not."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    is_of_one_kind: bool
    # An embedding's length says little.
    by_direction: bool

    def __call__(self, X: np.ndarray) -> np.ndarray:
        scaled = (X.clip(self.low, self.high) - self.centre) * self.gain
        return unit_length(scaled) if self.by_direction else scaled


def centre_of_the_classes(known: np.ndarray, y: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Estimate the mean of the classes' means, about which directions tell the classes apart.

    The labelled rows' estimate is noisy, and the pool's mean lies inside any class that dominates
    it. So this moves from the second to the first as far as they differ by more than that noise.
    """
    mean, sizes = pool.mean(axis=0, dtype=float), np.bincount(y)
    gap = class_means(known, y, np.ones(len(y), dtype=bool)).mean(axis=0) - mean
    noise = pool.var(axis=0, dtype=float).sum() * np.mean(1 / sizes) / len(sizes)
    return (
        mean + max(1 - noise / (gap @ gap + TINY), priors.Unlabelled.least_say_of_the_labels) * gap
    )


def fit_pool_scale(pool: np.ndarray, origin: np.ndarray | None) -> PoolScale:
    """With an ``origin``, only a row's direction from there counts."""
    ordered, n_cut = np.sort(pool, axis=0), int(_TAIL * len(pool))
    is_rare = ordered[n_cut] == ordered[-1 - n_cut]
    low, high = (np.where(is_rare, ordered[i], ordered[j]) for i, j in ((0, n_cut), (-1, ~n_cut)))
    cut, ranges = pool.clip(low, high), high.astype(float) - low
    varies, gain = ranges > 0, np.zeros(len(ranges))
    narrow, usual, wide = np.quantile(ranges[varies], np.insert(_NARROW_AND_WIDE, 1, 0.5))
    is_of_one_kind = max(ranges.max() / usual, wide / narrow) < _RATIO_OF_ONE_KIND
    if is_of_one_kind:
        gain[varies] = 1 / usual
    else:
        is_flag = ((cut == low) | (cut == high)).all(axis=0)
        gain[varies] = 1 / np.where(is_flag, ranges / 2, cut.std(axis=0, dtype=float))[varies]
    centre = cut.mean(axis=0, dtype=float) if origin is None else origin
    return PoolScale(low, high, centre, gain, bool(is_of_one_kind), origin is not None)


@part
class PoolSpace:
    """The pool's leading components, where noise counts least, and its rows' points there."""

    scale: PoolScale
    axes: np.ndarray
    points: np.ndarray

    def __call__(self, scaled: np.ndarray) -> Placed:
        """Place rows that have been through ``scale``."""
        points = _evened(scaled @ self.axes)
        return Placed(points, self._neighbours(points))

    def own_rows(self) -> Placed:
        """Place the pool itself. No row is its own neighbour."""
        return Placed(self.points, self._neighbours(self.points, are_own=True))

    def _neighbours(self, points: np.ndarray, are_own: bool = False) -> sparse.csr_array:
        found = np.empty((len(points), N_NEIGHBOURS), dtype=np.int32)
        # New rows are in float64, so that rounding in a batch does not choose their neighbours.
        known = self.points.astype(points.dtype)
        halves = np.einsum("ij,ij->i", known, known) / 2
        for start in range(0, len(points), _ROWS_AT_ONCE):
            nearness = points[start : start + _ROWS_AT_ONCE] @ known.T
            nearness -= halves
            rows = np.arange(len(nearness))
            if are_own:
                nearness[rows, start + rows] = -np.inf
            # A few passes of argmax are several times as fast as one partition.
            for nearest in found[start : start + _ROWS_AT_ONCE].T:
                nearest[:] = nearness.argmax(axis=1)
                nearness[rows, nearest] = -np.inf
        weights = np.full(found.size, 1 / N_NEIGHBOURS, dtype=np.float32)
        starts = np.arange(0, found.size + 1, N_NEIGHBOURS)
        return sparse.csr_array((weights, found.ravel(), starts), (len(points), len(self.points)))


def fit_pool_space(
    pool: np.ndarray, n_classes: int, origin: np.ndarray | None, seed: int
) -> PoolSpace:
    scale = fit_pool_scale(pool, origin)
    rows, middle = (
        scale(pool).astype(np.float32),
        priors.Unlabelled.components_per_class * n_classes + priors.Unlabelled.extra_components,
    )
    n_components = min(round(_LAST_COMPONENT * middle), _MOST_COMPONENTS, *rows.shape)
    _, sizes, axes = randomized_svd(rows, n_components, n_iter=3, random_state=seed)
    variances = np.square(sizes / sizes[0]).clip(_SMALLEST_VARIANCE)
    fading = 1 / (1 + (np.arange(n_components) / middle) ** _STEEPNESS_OF_THE_FADING)
    gains = fading * variances**-priors.Unlabelled.whitening
    gains *= np.sqrt(len(rows)) / np.linalg.norm(gains * sizes)
    axes = (axes.T * gains).astype(np.float32)
    return PoolSpace(scale, axes, _evened(rows @ axes))


def remoteness(known: np.ndarray, pool: np.ndarray) -> float:
    """Return the chance that a known row is farther from the pool than one of the pool's own.

    It is near a half if the pool holds rows like the known ones.
    """
    mean = pool.mean(axis=0)
    known, pool = unit_length(known - mean), unit_length(pool - mean)
    own = np.arange(0, len(pool), -(-len(pool) // _ROWS_AT_ONCE))
    cosines = pool[own] @ pool.T
    cosines[np.arange(len(own)), own] = -1
    return float(np.mean((known @ pool.T).max(axis=1)[:, None] < cosines.max(axis=1)))


def _evened(points: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(points, axis=1, keepdims=True).clip(_SMALLEST_VARIANCE)
    return points / lengths**priors.Unlabelled.evening
