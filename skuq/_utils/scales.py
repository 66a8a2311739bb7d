"""The centre and the gain that bring a table's columns to one scale."""

import numpy as np

_FEWEST_COLUMNS_OF_ONE_KIND = 16
# Such columns are at least this share of all, and their ranges differ by at most this factor.
_SHARE_OF_ONE_KIND, _RANGES_OF_ONE_KIND = 0.5, 3
# Relative to the mean, a smaller spread is rounding.
_ROUNDING = 1e-12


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
