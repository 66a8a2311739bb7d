"""Recognise the totals and averages that a spreadsheet has under its rows."""

import re

import numpy as np
import pandas as pd

from skuq._utils.names import fold
from skuq.preprocessing.tables.cells import Cells
from skuq.preprocessing.tables.kinds import usual_unit
from skuq.preprocessing.tables.numbers import Readings

_CAPTION = re.compile(r"((grand|sub)[ -]?)?(totals?|totale|sum|summe|gesamt|average|mean) ?:?")
_MOST_TOTALS, _COLUMNS_TO_CHECK = 3, 20
# A spreadsheet shows its totals rounded.
_TOLERANCE = 0.01


def count_totals(table: pd.DataFrame) -> int:
    """Return how many of the last rows sum up the others."""
    captions = [_caption(row) for row in table.iloc[-_MOST_TOTALS:].to_numpy().tolist()]
    for count in range(min(len(captions), len(table) - 1), 0, -1):
        places = captions[-count:]
        if all(
            place is not None and _sums_up(table.iloc[:-count], table.iloc[row], place)
            for row, place in enumerate(places, start=-count)
        ):
            return count
    return 0


def _caption(row: list[object]) -> int | None:
    """Return the place of the row's first filled cell, if that is a word such as Total."""
    texts = ("" if pd.isna(cell) is True else fold(cell) for cell in row)
    place, text = next(((place, text) for place, text in enumerate(texts) if text), (0, ""))
    return place if _CAPTION.fullmatch(text) else None


def _sums_up(above: pd.DataFrame, row: pd.Series, place: int) -> bool:
    """Tell a caption from a category of that name, as in a total or a partial eclipse."""
    texts = Cells(above.iloc[:, place]).texts
    if len(row) == 1 or fold(row.iloc[place]) in map(fold, texts):
        return False
    if all(re.search(r"\d", text) for text in texts):
        return True
    verdicts = []
    for other in range(place + 1, min(len(row), place + _COLUMNS_TO_CHECK)):
        cells = Cells(pd.Series([*above.iloc[:, other], row.iloc[other]], dtype=object))
        if cells.codes[-1] >= 0:
            verdicts.append(_is_sum_or_mean(cells))
    return sum(verdicts) > len(verdicts) / 2 or not verdicts


def _is_sum_or_mean(cells: Cells) -> bool:
    for values in Readings(cells, usual_unit(cells)[0]).by_mark.values():
        numbers = cells.spread(values.tolist(), np.nan)
        terms = numbers[:-1][~np.isnan(numbers[:-1])]
        if len(terms) < 2 or not terms.any():
            continue
        # A row that merely repeats the others is no average.
        summaries = [terms.sum(), terms.mean() if np.ptp(terms) else np.nan]
        if np.isclose(numbers[-1], summaries, _TOLERANCE).any():
            return True
    return False
