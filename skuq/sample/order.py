"""Rows in time order, whose neighbours resemble each other more than later rows will.

Such rows are held out in stretches, and each run of dependent rows counts as one.
"""

import numpy as np
from scipy.stats import rankdata

from skuq._utils.targets import class_means, explained_variance

# Neighbours must correlate by this much, and by so many standard errors.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.2, 4
# However strong the dependence, there are so many runs. The error of a stretch is noisy enough.
_FEWEST_RUNS = 10
_MOST_COLUMNS, _MOST_SORT_KEYS = 256, 3


def find_runs(
    X: np.ndarray, y: np.ndarray, units: np.ndarray, time: np.ndarray | None, is_time: np.ndarray
) -> np.ndarray | None:
    """Return each row's run, numbered along time, or None if neighbours are independent.

    ``y`` holds class numbers or floats. Without a ``time``, the rows' order stands for it.
    ``is_time`` marks the columns of X that only tell the time.
    """
    order = np.arange(len(y)) if time is None else np.argsort(time, kind="stable")
    # Rows that belong together are held out together anyway, so the first speaks for them.
    firsts = order[np.sort(np.unique(units[order], return_index=True)[1])]
    columns = np.flatnonzero(~is_time)
    values = X.reshape(len(X), -1)[
        np.ix_(firsts, columns[:: 1 + len(columns) // _MOST_COLUMNS])
    ].astype(float)
    correlation = serial_correlation(values, y[firsts])
    if correlation < _LEAST_CORRELATION:
        return None
    # As many as the independent rows that an autoregression of this strength is worth.
    worth = len(firsts) * (1 - correlation) / (1 + correlation)
    n_runs = min(max(round(worth), _FEWEST_RUNS), len(firsts))
    of_unit = np.empty(units.max() + 1, dtype=int)
    of_unit[units[firsts]] = np.arange(len(firsts)) * n_runs // len(firsts)
    return of_unit[units]


def remark_on_runs(runs: np.ndarray) -> str:
    return (
        "The rows seem to be in time order, and neighbours resemble each other. So whole stretches "
        f"were held out, and the {len(runs):,} rows count as {runs.max() + 1:,}. If new rows are "
        "not later ones, but lie among these, shuffle the rows and leave out any date."
    )


def serial_correlation(X: np.ndarray, y: np.ndarray) -> float:
    """Return how alike consecutive rows are, or 0 if chance or a sorting could explain it.

    Rows are compared within their class, and within each value of what the file is sorted by.
    """
    is_measured = y.dtype.kind == "f"
    strata = np.zeros(len(y), dtype=int) if is_measured else y
    ranks = rankdata(np.column_stack([X, y]) if is_measured else X, axis=0)
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    for _ in range(_MOST_SORT_KEYS):
        order = np.argsort(strata, kind="stable")
        steps = np.diff(ranks[order], axis=0)[np.diff(strata[order]) == 0]
        is_key = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
        if not is_key.any():
            break
        strata = np.unique(
            np.column_stack([strata, ranks[:, is_key]]), axis=0, return_inverse=True
        )[1].ravel()
    order = np.argsort(strata := np.unique_inverse(strata)[1], kind="stable")
    is_a_pair = np.diff(strata[order]) == 0
    if is_a_pair.sum() < _STANDARD_ERRORS**2:
        return 0
    centred = (ranks - class_means(ranks, strata, np.ones(len(y), dtype=bool))[strata])[order]
    variances = np.square(centred).sum(axis=0) / is_a_pair.sum()
    squares = np.square(np.diff(centred, axis=0)[is_a_pair]).mean(axis=0)
    if not (varies := variances > 1e-9).any():
        return 0
    found = 1 - squares[varies] / (2 * variances[varies])
    # The columns that say most of the target count as much as all the others.
    telling = explained_variance(ranks, y)[varies] + 1e-12
    correlation = float(found.mean() + np.average(found, weights=telling)) / 2
    return correlation if correlation * np.sqrt(is_a_pair.sum()) > _STANDARD_ERRORS else 0
