"""Bring a table's columns to one scale, which wild cells such as a mistyped 99999 do not set."""

import numpy as np

_FEWEST_COLUMNS_OF_ONE_KIND = 16
# Such columns are at least this share of all, and their ranges differ by at most this factor.
_SHARE_OF_ONE_KIND, _RANGES_OF_ONE_KIND = 0.5, 3
# Relative to the mean, a smaller spread is rounding.
_ROUNDING = 1e-12

# A cell is wild if it lies this many times as far from the median as all the ordinary ones.
_GAP = 10
_LARGEST_WILD_SHARE = 0.1
# More wild targets than this are a kind of row that the model must learn.
_LARGEST_SHARE_OF_WILD_TARGETS = 0.02
_FEWEST_DEVIATING_CELLS = 5
# Wild cells are no errors if they mark more than this share of a class, or targets this many
# times as far out as all others.
_SHARE_OF_A_MARKED_CLASS, _GAP_OF_MARKED_TARGETS = 0.5, 2


def column_scaling(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardise each column, unless the columns are pixels or counts on one scale.

    A pixel that is rarely lit has a tiny deviation in a few rows, and dividing by it turns
    noise into the largest feature. Such columns share their minimum and, mostly, their range.
    """
    X = X.astype(np.float64, copy=False)
    mean, std, low = X.mean(axis=0), X.std(axis=0), X.min(axis=0)
    extent = X.max(axis=0) - low
    varies = (extent > _ROUNDING * np.abs(mean)) & (std > 0)
    # A constant column teaches nothing, and its unit is unknown: it is ignored.
    gain = np.divide(1, std, out=np.zeros(len(std)), where=varies)
    on_floor = low == _lower_median(low)
    lit = on_floor & varies
    many = lit.sum() >= max(_FEWEST_COLUMNS_OF_ONE_KIND, _SHARE_OF_ONE_KIND * varies.sum())
    if many and _lower_median(extent[lit]) >= extent[lit].max() / _RANGES_OF_ONE_KIND:
        gain[on_floor] = np.square(std[lit]).mean() ** -0.5
    return mean, gain


def distance_scaling(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale columns for a distance. Models ignore a constant one, but a change in it is news."""
    centre, gain = column_scaling(X)
    return centre, np.where(gain == 0, 1 / np.abs(centre).clip(1), gain)


def _lower_median(values: np.ndarray) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def tame_wild_cells(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a table with the median in place of its wild cells; without any, the same array.

    ``y`` holds class numbers, or a regressor's floats.
    """
    if X.ndim != 2 or len(X) < _FEWEST_DEVIATING_CELLS:
        return X
    median = np.median(X, axis=0).astype(np.float64)
    deviations = np.abs(X - median)
    is_wild = deviations > _ordinary_limit(deviations)
    for column in np.flatnonzero(is_wild.any(axis=0)):
        if _marks_the_target(is_wild[:, column], y):
            is_wild[:, column] = False
    return np.where(is_wild, median, X) if is_wild.any() else X


def tame_wild_targets(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Draw a few wild targets in to the farthest ordinary one, unless wild cells explain them."""
    if len(y) < _FEWEST_DEVIATING_CELLS:
        return y
    median = np.median(y)
    deviations = np.abs(y - median)
    limit = _ordinary_limit(deviations[:, None])[0]
    is_wild = deviations > limit
    if not 0 < is_wild.sum() <= max(1, _LARGEST_SHARE_OF_WILD_TARGETS * len(y)):
        return y
    if X.ndim == 2:
        cells = np.abs(X - np.median(X, axis=0))
        if (cells > _ordinary_limit(cells))[is_wild].any(axis=1).all():
            return y
    return np.where(is_wild, median + np.sign(y - median) * limit, y)


def _ordinary_limit(deviations: np.ndarray) -> np.ndarray:
    """Return each column's largest deviation inside its first wide gap, or else infinity."""
    farthest_first = np.sort(deviations, axis=0)[::-1]
    n_deviating = np.count_nonzero(deviations, axis=0)
    most_wild = np.maximum(1, (_LARGEST_WILD_SHARE * n_deviating).astype(int))
    most_wild[n_deviating < _FEWEST_DEVIATING_CELLS] = 0
    outer, inner = farthest_first[: most_wild.max()], farthest_first[1 : most_wild.max() + 1]
    is_gap = (outer > _GAP * inner) & (np.arange(len(outer))[:, None] < most_wild)
    return np.where(is_gap, inner, np.inf).min(axis=0, initial=np.inf)


def _marks_the_target(rows: np.ndarray, y: np.ndarray) -> bool:
    if y.dtype.kind == "f":
        deviations = np.abs(y - np.median(y))
        return bool(deviations[rows].min() > _GAP_OF_MARKED_TARGETS * deviations[~rows].max())
    counts = np.bincount(y)
    return bool((np.bincount(y, rows) > _SHARE_OF_A_MARKED_CLASS * counts).any())


def whiten(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Multiply by the inverse of the shrunk covariance."""
    return rows - (rows @ directions) @ directions.T


def whitening_directions(residuals: np.ndarray, shrinkage: float, most: int | None) -> np.ndarray:
    """Return D, for which I - D D' inverts I + R' R / shrinkage, on its leading directions."""
    leading = slice(-most if most else None, None)
    if residuals.shape[1] <= len(residuals):
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        values, vectors = values[leading].clip(0), vectors[:, leading]
        return vectors * np.sqrt(values / (values + shrinkage))
    values, vectors = np.linalg.eigh(residuals @ residuals.T)
    return residuals.T @ (vectors[:, leading] / np.sqrt(values[leading].clip(0) + shrinkage))
