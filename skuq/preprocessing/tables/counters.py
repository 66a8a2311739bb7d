"""Tell a column that only counts a file's rows from a measurement.

In a file that is sorted by its target, a counter gives the target away, and tells nothing of later
rows. The functions here take ``values`` with a row for each of the table's columns.
"""

import re

import numpy as np
from scipy import special, stats

from skuq._utils.names import words_of

_MEASUREMENT = re.compile(
    r"(^|[\W_])(age|amount|area|cost|count|depth|diameter|distance|dose|duration|frequency|height"
    r"|income|length|level|mass|pressure|price|rank|rate|salary|score|size|speed|temp|temperature"
    r"|volume|weight|width)s?($|[\W_\d])"
)
_TIME = re.compile(
    r"(^|[\W_])(date|datetime|day|elapsed|hour|hr|minute|month|time|timestamp|week|year)s?"
    r"($|[\W_\d])"
)
_FEWEST_ROWS, _MOST_ROWS_OF_A_SCALE = 10, 100
# A counter may step back now and then, and repeat a few of its numbers.
_SHARE_OF_STEPS_BACK, _NEARLY_ALL = 0.1, 0.9
_CHANCE_OF_AN_ORDER, _CHANCE_OF_A_TREND, _PARTS_OF_A_FILE = 1e-4, 0.01, 4
# In a sorted file, the target changes less than a quarter as often as in a shuffled one.
_CHANGES_IF_SORTED = 0.25
MEASUREMENT, COUNTER, EITHER = "measurement", "counter", "either"


def are_whole(values: np.ndarray) -> np.ndarray:
    return ~(values > np.floor(values)).any(axis=1)


def follow_the_rows(values: np.ndarray) -> np.ndarray:
    """Mark the columns that rise or fall along the file, more than chance would have it."""
    steps = np.diff(values, axis=1)
    up, down = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    moves, back = up + down, np.minimum(up, down)
    # About the chance of such an order within each of two classes, which a column may separate.
    log_chance = moves * np.log1p(back) - 2 * special.gammaln(moves / 2 + 1)
    is_no_chance = log_chance < np.log(_CHANCE_OF_AN_ORDER / max(len(values), 1))
    is_even = (steps == steps[:, :1]).all(axis=1) & (moves >= _FEWEST_ROWS - 1)
    return (back <= _SHARE_OF_STEPS_BACK * moves) & (is_no_chance | is_even)


def count_the_rows(values: np.ndarray) -> np.ndarray:
    """Mark the columns that hold each number once, from 0 or 1 to the number of rows."""
    if values.shape[1] < _FEWEST_ROWS:
        return np.zeros(len(values), dtype=bool)
    found = np.isin(values.min(axis=1), (0, 1)) & (np.ptp(values, axis=1) == values.shape[1] - 1)
    found[found] = (np.diff(np.sort(values[found], axis=1), axis=1) == 1).all(axis=1)
    return found


def is_time(name: str) -> bool:
    return bool(_TIME.search(words_of(name)))


def judge(name: str, column: np.ndarray, is_date: bool, is_ordered: bool, y: np.ndarray) -> str:
    """Say what a column is that follows or counts the rows. ``y`` is from target_codes."""
    is_count, is_filled = count_the_rows(column[None])[0], ~np.isnan(column)
    column, y = column[is_filled], y[is_filled]
    is_distinct = len(np.unique(column)) >= _NEARLY_ALL * len(column)
    is_measured = bool(_MEASUREMENT.search(words_of(name)))
    is_a_time = is_date or is_time(name)
    if is_a_time and (_classes_return(y[y >= 0]) or (not is_distinct and _starts_again(column))):
        return MEASUREMENT
    if is_ordered and _is_sorted(y[y >= 0]) and (is_distinct or not is_measured):
        return EITHER
    if is_measured or is_a_time or not is_distinct:
        return MEASUREMENT
    if is_count and not _has_a_trend(y[np.argsort(column)]):
        return COUNTER
    if not is_ordered:
        return EITHER if len(column) > _MOST_ROWS_OF_A_SCALE else MEASUREMENT
    # A counter's gaps are alike throughout, while measurements crowd around their usual size.
    spread = stats.kstest((column - column.min()) / np.ptp(column), "uniform")
    return MEASUREMENT if spread.pvalue < _CHANCE_OF_A_TREND else EITHER


def gives_away(column: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether the target changes with a counter, as it does in a sorted file."""
    # Equal values would otherwise keep the order of the file.
    shuffled = np.random.RandomState(0).permutation(len(y))
    return _has_a_trend(y[shuffled][np.argsort(column[shuffled], kind="stable")])


def chance_of_agreeing(y: np.ndarray) -> float:
    """Return the chance that two different rows have the same target."""
    counts = np.bincount(y)
    return float(counts @ (counts - 1) / max(len(y) * (len(y) - 1), 1))


def _is_sorted(y: np.ndarray) -> bool:
    needed = len(np.unique(y)) - 1
    by_chance = (len(y) - 1) * (1 - chance_of_agreeing(y))
    return bool(np.count_nonzero(np.diff(y)) - needed < _CHANGES_IF_SORTED * (by_chance - needed))


def _classes_return(y: np.ndarray) -> bool:
    """Tell a log, whose classes come and go, from a sorted file with a few rows out of place."""
    lasting = y[1:][np.diff(y) == 0]
    return bool(np.count_nonzero(np.diff(lasting)) >= len(np.unique(lasting)) > 0)


def _starts_again(column: np.ndarray) -> bool:
    """Tell whether a column keeps falling back over its range, as the hour of the day does."""
    steps = np.diff(column)
    back = -np.sign(np.sign(steps).sum()) * steps
    return bool(np.count_nonzero(back > np.ptp(column) / 2) > 1)


def _has_a_trend(y: np.ndarray) -> bool:
    if len(y := y[y >= 0]) < 2:
        return False
    parts = np.arange(len(y)) * _PARTS_OF_A_FILE // len(y)
    counts = stats.contingency.crosstab(parts, y).count
    return bool(stats.chi2_contingency(counts).pvalue < _CHANCE_OF_A_TREND)
