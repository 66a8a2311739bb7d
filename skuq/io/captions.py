"""Recognise the rows of a table that are no data: blanks, a second header, totals and averages."""

import re

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing
from skuq._utils.names import fold, tidy
from skuq._utils.numbers import Numbers

_CAPTION = re.compile(r"((grand|sub)[ -]?)?(totals?|totale|sum|summe|gesamt|average|mean) ?:?")
_MOST_CAPTIONS, _COLUMNS_TO_CHECK = 3, 20
# A spreadsheet shows its totals rounded.
_TOLERANCE = 0.01
_FEWEST_ROWS_TO_COMPARE, _MOST_ROWS_TO_COMPARE, _NEARLY_ALL = 10, 1000, 0.9


def is_blank(table: pd.DataFrame) -> np.ndarray:
    """Mark the rows that hold nothing but missing values."""
    # The first cell settles it for nearly every row, and no missing value ends in a digit.
    texts = map(str, table.iloc[:, 0].tolist())
    blank = np.array([not text[-1:].isdigit() and is_missing(tidy(text)) for text in texts], bool)
    blank[blank] = [all(map(is_missing, map(tidy, row))) for row in table[blank].to_numpy()]
    return blank


def _folded(cells: pd.Series) -> list[str]:
    return ["" if is_missing(text) else text for text in map(fold, cells.tolist())]


def count_subheadings(table: pd.DataFrame) -> int:
    """Return how many of the first rows go on with the header, as a row of units does."""
    top = table.iloc[:_MOST_ROWS_TO_COMPARE, :_COLUMNS_TO_CHECK]
    most = min(_MOST_CAPTIONS, len(top) - _FEWEST_ROWS_TO_COMPARE)
    counts = range(most, 0, -1)
    return next(
        (n for n in counts if all(_is_heading(top.iloc[row], top.iloc[n:]) for row in range(n))), 0
    )


def _is_heading(row: pd.Series, below: pd.DataFrame) -> bool:
    """Tell whether a row has only words that are foreign to their numbers and categories."""
    own, numbers, n_foreign = Numbers(row.to_frame().T), Numbers(below), 0
    for place in np.flatnonzero(~np.isnan(own.by_mark).all(axis=(0, 2))).tolist():
        # A format such as 10s reads as a number with a unit, which its column then lacks.
        if own.usual_unit(place) == numbers.usual_unit(place) or not own.usual_unit(place):
            return False
    for place, text in enumerate(_folded(row)):
        cells = pd.Series(_folded(below.iloc[:, place]))
        if text and (cells == text).any():
            return False
        is_ordinary = ~numbers.is_word(place, "") | cells.duplicated(keep=False)
        n_foreign += bool(text) and is_ordinary[cells != ""].mean() >= _NEARLY_ALL
    return n_foreign >= 2


def count_totals(table: pd.DataFrame) -> int:
    """Return how many of the last rows sum up the others."""
    for count in range(min(_MOST_CAPTIONS, len(table) - 1), 0, -1):
        if all(_sums_up(table.iloc[:-count], table.iloc[row]) for row in range(-count, 0)):
            return count
    return 0


def _sums_up(above: pd.DataFrame, row: pd.Series) -> bool:
    """Tell a caption from a category of that name, as in a total or a partial eclipse."""
    filled = ((place, text) for place, text in enumerate(map(fold, row)) if not is_missing(text))
    place, caption = next(filled, (0, ""))
    if len(row) == 1 or not _CAPTION.fullmatch(caption):
        return False
    if caption in (texts := set(_folded(above.iloc[:, place])) - {""}):
        return False
    if all(re.search(r"\d", text) for text in texts):
        return True
    beside = slice(place + 1, place + _COLUMNS_TO_CHECK)
    terms, own = Numbers(above.iloc[:, beside]), Numbers(row.iloc[beside].to_frame().T)
    verdicts = [
        any(map(_is_sum_or_mean, terms.by_mark[:, other], own.by_mark[:, other, 0]))
        for other in np.flatnonzero(~own.is_empty[:, 0])
    ]
    return sum(verdicts) > len(verdicts) / 2 or not verdicts


def _is_sum_or_mean(terms: np.ndarray, value: float) -> bool:
    terms = terms[~np.isnan(terms)]
    if len(terms) < 2 or not terms.any():
        return False
    # A row that merely repeats the others is no average.
    summaries = [terms.sum(), terms.mean() if np.ptp(terms) else np.nan]
    return bool(np.isclose(value, summaries, _TOLERANCE).any())
