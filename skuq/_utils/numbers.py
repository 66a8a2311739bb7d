"""Read numbers as people write them: with a decimal point or comma, a currency, % or a unit."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from skuq._utils.cells import CellError, UnsettledError
from skuq._utils.missing import is_missing
from skuq._utils.names import tidy
from skuq._utils.notes import option
from skuq._utils.threads import side_by_side

# How a column is written: any of "mark", "unit", "order", "exact", "stops", "truths" and "known".
Style = dict[str, Any]

# In place of a decimal mark: not even 1.234 is taken for a decimal unless the table shows it.
ASK = "ask"
_GRAMMAR = r"^-?(([1-9]\d{0,2}([G]\d{3})+|\d+)([M]\d*)?|[M]\d+)([eE][+-]?\d{1,3})?$"
_PLAIN_SIGNS = str.maketrans("−－．，０１２３４５６７８９", "--.,0123456789")  # noqa: RUF001
_CURRENCY = re.compile(r" ?[$€£¥] ?")
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([ '’]\d{3})+(?!\d)")
# The e3 of 1e3 is no unit, nor is the th of 9th, though the m3 of 1m3 is.
_WITH_UNIT = re.compile(
    r"([-+]?[\d.,'’ ]*\d(?:[eE][-+]?\d+)?)(?![eE][-+]?\d|(?:st|nd|rd|th)\b)"
    r"( ?(?:°|[^\W\d_])[^\s\d]{0,11}(?:\^?[23])?)"
)
_TRUTHS = {"true": 1.0, "false": 0.0}


def _parse(texts: pa.Array) -> np.ndarray:
    """Return each text's finite number or NaN: under a decimal point, and under a comma."""
    found = np.full((2, len(texts)), np.nan)

    def read(place: int) -> None:
        mark, group = ".,"[place], ",."[place]
        grammar = _GRAMMAR.replace("M", mark).replace("G", group)
        is_number = compute.match_substring_regex(texts, grammar)
        digits = compute.replace_substring(texts.filter(is_number), group, "")
        digits = digits if mark == "." else compute.replace_substring(digits, mark, ".")
        found[place, np.asarray(is_number)] = digits.cast(pa.float64())

    side_by_side(read, range(2), len(texts))
    found[np.isinf(found)] = np.nan
    return found


def _strip(text: str) -> tuple[str, int, str]:
    """Return a tidy cell's signed digits, their divisor, and its unit with any space before it."""
    text, unit = text.translate(_PLAIN_SIGNS), ""
    if match := _WITH_UNIT.fullmatch(text):
        text, unit = match.groups()
    text = _CURRENCY.sub("", text).removeprefix("+")
    if text.endswith("-"):
        text = "-" + text[:-1]
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if match := _SPACED_THOUSANDS.match(text):
        text = re.sub("[ '’]", "", match[0]) + text[match.end() :]
    return text.removesuffix("%").rstrip(), 100 if text.endswith("%") else 1, unit.lower()


def _as_texts(cells: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Return the cells as text, and mark those that are numbers already, as in a workbook."""
    try:
        texts = pa.array(cells, pa.large_string(), from_pandas=True).fill_null("")
        return texts, np.zeros(len(cells), dtype=bool)
    except (pa.ArrowException, UnicodeError):
        kinds = set(map(type, cells)) - {bool}
        real = {kind for kind in kinds if issubclass(kind, Real | Decimal)} - {np.timedelta64}
        encoded = [
            b"0" if type(cell) in real else str(cell).encode(errors="backslashreplace")
            for cell in cells
        ]
        return pa.array(encoded, pa.large_string()), np.array([type(c) in real for c in cells])


class Numbers:
    """All of a table's cells as numbers, under both decimal marks and without their units."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.is_written = np.array([dtype.kind not in "iuf" for dtype in table.dtypes], dtype=bool)
        # Columns come first in these arrays.
        self.by_mark = np.empty((2, *table.shape[::-1]))
        numeric = table.take(np.flatnonzero(~self.is_written), axis=1)
        self.by_mark[:, ~self.is_written] = numeric.to_numpy(float, na_value=np.nan).T
        self.point, self.comma = self.by_mark
        self.is_empty = np.zeros(self.point.shape, dtype=bool)
        self.is_empty[~self.is_written] = np.isnan(self.point[~self.is_written])
        self._unit_codes, self._units = np.zeros(self.point.shape, np.int32), np.array([""])
        if self.is_written.any():
            self._read_written(table.take(np.flatnonzero(self.is_written), axis=1))
        self.by_mark[np.isinf(self.by_mark)] = np.nan
        self._is_no_number = np.isnan(self.point) & np.isnan(self.comma) & ~self.is_empty
        # For each column, whether it holds nothing but numbers, and whether they have no unit.
        self.are_numbers = ~self._is_no_number.any(axis=1)
        self.is_plain = self.are_numbers & ~self._unit_codes.any(axis=1)

    def _read_written(self, written: pd.DataFrame) -> None:
        cells, shape = written.to_numpy(object).ravel("F"), written.shape[::-1]
        texts, is_real = _as_texts(cells)
        found = _parse(texts)
        # Only the distinct cells that are not bare digits are looked at one by one.
        is_left = np.isnan(found).all(axis=0)
        left = texts.filter(is_left).dictionary_encode()
        distinct, codes = ["", *map(tidy, left.dictionary.to_pylist())], np.zeros(len(cells), int)
        codes[is_left] = np.asarray(left.indices) + 1
        digits, divisors, units = zip(*map(_strip, distinct), strict=True)
        found[:, is_left] = (_parse(pa.array(digits)) / divisors)[:, codes[is_left]]
        found[:, is_real] = cells[is_real].astype(float)
        is_empty = np.array([False, *map(is_missing, distinct[1:])])[codes]
        self._units, unit_codes = np.unique(units, return_inverse=True)
        self.by_mark[:, self.is_written] = found.reshape(2, *shape)
        self.is_empty[self.is_written] = (is_empty | is_real & np.isnan(found[0])).reshape(shape)
        self._unit_codes[self.is_written] = unit_codes[codes].reshape(shape)

    def units(self, place: int) -> np.ndarray:
        """Return what follows the number in each cell of a column, with its space if it has one."""
        return self._units[self._unit_codes[place]]

    def usual_unit(self, place: int) -> str:
        """Return the unit that most cells of a column have, if any."""
        units = np.strings.strip(self.units(place)[~self.is_empty[place]])
        names, counts = np.unique(units[units != ""], return_counts=True)
        return str(names[counts.argmax()]) if counts.sum() > len(units) / 2 else ""

    def in_other_unit(self, place: int, unit: str) -> np.ndarray:
        return ~np.isin(np.strings.strip(self._units), ["", unit])[self._unit_codes[place]]

    def is_word(self, place: int, unit: str) -> np.ndarray:
        """Mark the filled cells of a column that are no number in this unit."""
        return self._is_no_number[place] | self.in_other_unit(place, unit)

    def proven_marks(self, positions: Any) -> list[str]:
        """Return for each column the mark that most of its cells can only be read with, or ""."""
        lacks = np.isnan(self.by_mark[:, positions])
        points, commas = (lacks[::-1] & ~lacks).sum(axis=2)
        return np.where(commas > points, ",", np.where(points > 0, ".", "")).tolist()

    def read(
        self,
        positions: Sequence[int],
        styles: Sequence[Style],
        decimal: str | None,
        advice: str,
        elsewhere: Collection[str] = (),
    ) -> np.ndarray:
        """Return these columns' numbers, and enter each one's decimal mark in its style.

        ``elsewhere`` holds the marks that the file's other columns prove.
        """
        point, comma = self.point[positions], self.comma[positions]
        proven, is_doubtful = self.proven_marks(positions), (point < comma) | (point > comma)
        in_table, has_doubts = {*proven, *elsewhere} - {""}, is_doubtful.any(axis=1)
        for row in np.flatnonzero(self.is_written[positions]).tolist():
            style, doubts = styles[row], is_doubtful[row]
            mark = proven[row] or _likely_mark(decimal, style.get("mark"), in_table)
            if not mark and has_doubts[row]:
                as_point, as_comma = point[row, doubts], comma[row, doubts]
                if style.get("mark") or decimal == ASK or (abs(as_point) > abs(as_comma)).any():
                    raise UnsettledError(
                        self.table.iloc[:, positions[row]],
                        doubts,
                        f"could be {as_point[0]:g} or {as_comma[0]:g}. Pass "
                        f"{option('decimal', '.')} or {option('decimal', ',')}",
                    )
                mark = "."
            style["mark"] = mark or style.get("mark")
        has_comma = np.array([style.get("mark") == "," for style in styles], dtype=bool)
        point[has_comma] = comma[has_comma]
        is_unread = np.isnan(point) & ~self.is_empty[positions]
        for row in np.flatnonzero(is_unread.any(axis=1) | ~self.is_plain[positions]).tolist():
            self._check(positions[row], point[row], styles[row].get("unit", ""), advice)
        return point.T

    def _check(self, place: int, values: np.ndarray, unit: str, advice: str) -> None:
        """Enter true and false as 1 and 0, and refuse what else is no number."""
        column, in_other_unit = self.table.iloc[:, place], self.in_other_unit(place, unit)
        is_unread = (np.isnan(values) & ~self.is_empty[place]) | in_other_unit
        values[is_unread] = [_TRUTHS.get(tidy(cell).lower(), np.nan) for cell in column[is_unread]]
        if not (is_unread := is_unread & np.isnan(values)).any():
            return
        text, problem = tidy(column[is_unread].iloc[0]), "is not a number like the rest"
        if re.match("[<>≤≥]", text):
            problem = "is a limit, and not a number"
        elif re.fullmatch("[-+−]?(inf|infinity|∞)", text, re.IGNORECASE):
            problem = "is not a finite number"
        elif unit and in_other_unit[is_unread][0]:
            problem = f"is not in {unit!r}, as the rest are"
        raise CellError(column, is_unread, f"{problem}. {advice}")


def _likely_mark(told: str | None, settled: str | None, in_table: set[str]) -> str | None:
    """Take the mark that was told, or else the one on which training and the table agree."""
    if told not in (None, ASK):
        return told
    if settled:
        return settled if settled in in_table or not in_table else None
    return next(iter(in_table)) if len(in_table) == 1 else None
