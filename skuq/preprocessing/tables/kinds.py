"""Decide how a column is written: as numbers, dates, categories or free text."""

import re

import numpy as np
import pandas as pd

from skuq._utils.cells import CellError, texts_of
from skuq._utils.dates import are_dates
from skuq._utils.notes import option
from skuq._utils.numbers import Numbers

# Scripts without spaces have about two characters to a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
_WORDS_IN_FREE_TEXT = 4
# A few values make a category.
_FEW = 10
# Words among numbers are slips if they are rare, or are a few spellings among many numbers.
_MOST_SLIPS, _LARGEST_SHARE_OF_SLIPS, _MOST_SPELLINGS_OF_A_SLIP = 2, 0.1, 3


def kind_of(numbers: Numbers, place: int) -> tuple[str, str]:
    """Return a filled column's kind and, for numbers, their unit."""
    column, is_filled = numbers.table.iloc[:, place], ~numbers.is_empty[place]
    texts = texts_of(column)[is_filled]
    unit = _only_unit(numbers, place, len(set(texts)))
    is_word = numbers.is_word(place, unit)[is_filled]
    if is_word.mean() > 0.5:
        if are_dates(column)[is_filled].mean() > 0.5:
            return "date", ""
        return "text" if is_free_text(texts) else "category", ""
    if isinstance(column.dtype, pd.CategoricalDtype) or not _are_slips(texts, is_word):
        return "category", ""
    return "number", unit


def is_free_text(texts: np.ndarray, fewest_words: int = _WORDS_IN_FREE_TEXT) -> bool:
    distinct = set(texts) - {""}
    is_varied = len(distinct) > min(np.sum(texts != "") / 2, _FEW)
    return is_varied and bool(np.mean([len(_WORD.findall(t)) for t in distinct]) >= fewest_words)


def _only_unit(numbers: Numbers, place: int, n_distinct: int) -> str:
    """Return a column's one unit. Endings such as those of 4a and 5b are none."""
    unit = numbers.usual_unit(place)
    if not unit or not (is_other := numbers.in_other_unit(place, unit)).any():
        return unit
    if n_distinct > _FEW and all(each[:1] in ("", " ") for each in set(numbers.units(place))):
        column = numbers.table.iloc[:, place]
        way_out = option("categorical", [column.name])
        problem = f"is not in {unit!r}, as most are. Convert it, or train with {way_out}."
        raise CellError(column, is_other, problem)
    return ""


def _are_slips(texts: np.ndarray, is_word: np.ndarray) -> bool:
    """Tell whether the words among a column's numbers are mistakes, and not codes."""
    if is_word.sum() <= _MOST_SLIPS or is_word.mean() <= _LARGEST_SHARE_OF_SLIPS:
        return True
    n_spellings, n_numbers = len(set(texts[is_word])), len(set(texts[~is_word]))
    return n_spellings <= _MOST_SPELLINGS_OF_A_SLIP and n_numbers > _FEW
