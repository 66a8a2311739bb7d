"""Decide what a column is: numbers, dates, categories, free text, or the rows' names."""

import re

import numpy as np
import pandas as pd

from skuq._utils.names import words_of
from skuq._utils.notes import note
from skuq.preprocessing.tables.cells import Cells
from skuq.preprocessing.tables.dates import looks_like_dates
from skuq.preprocessing.tables.numbers import Readings, units_of
from skuq.preprocessing.tables.plain import PlainColumns

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|uuid|guid|identifier)$|^id[\W_]|^(#|index|idx|row|key|no\.?|nr\.?|unnamed: 0)$"
    r"|^(row|sample|record|case|serial|patient|subject|customer|user)[\W_]?(id|no\.?|nr|number|#)$"
)
# Scripts without spaces have about two characters to a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
_WORDS_IN_FREE_TEXT = 4
# A few values make a category; so few cells are no proof of anything.
_FEW = 10
_DISTINCT_SHARE_OF_AN_IDENTIFIER = 0.9
_DIGITS_IN_A_CODE = 8
# Distinct whole numbers count up if they nearly fill their range; many may leave wider gaps.
_RANGE_OF_A_COUNTER, _MANY, _RANGE_OF_A_LONG_COUNTER = 1.1, 30, 1.5
# Words among numbers are slips if they are rare, or are a few spellings among many numbers.
_MOST_SLIPS, _LARGEST_SHARE_OF_SLIPS, _MOST_SPELLINGS_OF_A_SLIP = 2, 0.1, 3


def has_identifiers_name(name: object) -> bool:
    return bool(_IDENTIFIER_NAME.search(words_of(name)))


def kind_of(cells: Cells, may_be_identifier: bool = True) -> tuple[str, str]:
    """Return a filled column's kind and, for numbers, their unit."""
    unit = _only_unit(cells)
    readings = Readings(cells, unit)
    words = cells.share(readings.is_word)
    if words > 0.5 and cells.share(looks_like_dates(cells)) > 0.5:
        return "date", ""
    is_text = words > 0.5 and _is_free_text(cells, _WORDS_IN_FREE_TEXT)
    is_number = words <= 0.5 and _are_slips(cells, readings.is_word)
    if may_be_identifier and not unit and _is_identifier(cells, readings, is_number, is_text):
        return "identifier", ""
    if isinstance(cells.column.dtype, pd.CategoricalDtype) and not is_text:
        return "category", ""
    if words <= 0.5 and not is_number:
        note(f"Column {cells.name!r} mixes numbers and codes, and is read as categories.")
    return ("number", unit) if is_number else ("text" if is_text else "category", "")


def is_short_text(cells: Cells) -> bool:
    """Tell whether a column that looks like names could be phrases, if it is all there is."""
    return _is_free_text(cells, fewest_words=2)


def usual_unit(cells: Cells) -> tuple[str, np.ndarray]:
    """Return the unit that most cells have, if any, and mark the distinct cells with another."""
    written = units_of(cells)
    if not any(written) or cells.share(written) <= 0.5:
        return "", np.zeros(len(written), dtype=bool)
    units = np.array([unit.strip().lower() for unit in written])
    usual = max(sorted(set(units.tolist()) - {""}), key=lambda unit: cells.share(units == unit))
    return usual, (units != usual) & (units != "")


def _only_unit(cells: Cells) -> str:
    unit, is_other = usual_unit(cells)
    if not is_other.any():
        return unit
    if len(is_other) > _FEW and all(each[:1] in ("", " ") for each in units_of(cells)):
        cells.refuse(
            is_other, f"is not in {unit!r}, as most are. Convert it, or train with --categorical."
        )
    return ""


def _are_slips(cells: Cells, is_word: np.ndarray) -> bool:
    """Tell whether the words among a column's numbers are mistakes, and not codes."""
    n_cells = cells.counts[is_word].sum()
    are_rare = n_cells <= _MOST_SLIPS or cells.share(is_word) <= _LARGEST_SHARE_OF_SLIPS
    return bool(
        are_rare or (is_word.sum() <= _MOST_SPELLINGS_OF_A_SLIP and (~is_word).sum() > _FEW)
    )


def _is_free_text(cells: Cells, fewest_words: int) -> bool:
    is_varied = len(cells.texts) > min(cells.counts.sum() / 2, _FEW)
    return is_varied and bool(
        np.mean([len(_WORD.findall(text)) for text in cells.texts]) >= fewest_words
    )


def _is_identifier(cells: Cells, readings: Readings, is_number: bool, is_text: bool) -> bool:
    """Recognise a column that names rows, which would leak a sorted file's labels."""
    numbers, n_filled = readings.by_mark["."], cells.counts.sum()
    is_whole = is_number and all(text.isdecimal() for text in cells.texts)
    if has_identifiers_name(cells.name):
        return is_whole or not is_number or bool(readings.is_word.any())
    if n_filled < _FEW or len(cells.texts) < _DISTINCT_SHARE_OF_AN_IDENTIFIER * n_filled:
        return False
    if not is_number:
        return not is_text
    if not is_whole or len(cells.texts) < n_filled:
        return False
    widest = _RANGE_OF_A_LONG_COUNTER if n_filled >= _MANY else _RANGE_OF_A_COUNTER
    lengths = set(map(len, cells.texts))
    is_code = len(lengths) == 1 and lengths.pop() >= _DIGITS_IN_A_CODE
    return is_code or bool(np.ptp(numbers) < widest * n_filled)


def measurements(plain: PlainColumns) -> set[object]:
    """Return the labels of the columns that are surely neither empty nor identifiers."""
    values = plain.values
    n_filled = (~np.isnan(values)).sum(axis=0)
    low = np.fmin.reduce(values, axis=0, initial=np.inf)
    high = np.fmax.reduce(values, axis=0, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        has_fractions, span = (values > np.floor(values)).any(axis=0), high - low
    could_count = (n_filled - 1 <= span) & (span < _RANGE_OF_A_LONG_COUNTER * n_filled)
    could_be_codes = could_count | (low >= 10 ** (_DIGITS_IN_A_CODE - 1))
    is_sure = ((n_filled > 0) & ~could_be_codes).tolist()
    return {
        label
        for label, place in plain.places.items()
        if has_fractions[place] or (is_sure[place] and not has_identifiers_name(label))
    }


def names_rows(cells: Cells) -> bool:
    """Tell whether a column that is not in use is an identifier."""
    if not cells.texts:
        return False
    readings = Readings(cells)
    is_number = cells.share(readings.is_word) <= 0.5
    return _is_identifier(cells, readings, is_number, _is_free_text(cells, _WORDS_IN_FREE_TEXT))
