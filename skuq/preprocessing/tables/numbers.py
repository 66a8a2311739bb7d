"""Read numbers as people write them: with a decimal point or comma, a currency, % or a unit."""

import math
import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Real

import numpy as np

from skuq.preprocessing.tables.cells import Cells

_GRAMMAR = (
    r"[+-]?(?=[.,]?\d)([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
)
_NUMBER = {
    ".": re.compile(_GRAMMAR.format(group=",", mark="."), re.ASCII),
    ",": re.compile(_GRAMMAR.format(group=".", mark=","), re.ASCII),
}
_PLAIN_SIGNS = str.maketrans("−－．，０１２３４５６７８９", "--.,0123456789")  # noqa: RUF001
# Most cells are this plain, and need no grammar. A point before three digits may group them.
_PLAIN = re.compile(r"-?(?:\d{1,20}(?:\.(?:\d\d?|\d{4,}))?|0\.\d{3})", re.ASCII)
_CURRENCY = re.compile(r" ?[$€£¥] ?")
_GROUP_MARKS = re.compile(r"[^\d+\-eE#]")
# The e3 of 1e3 is no unit, though the m3 of 1m3 is.
_WITH_UNIT = re.compile(
    r"([-+−]?[\d.,'’ ]*\d)(?![eE][-+]?\d)( ?(?:°|[^\W\d_])[^\s\d]{0,11}(?:\^?[23])?)"
)
_LIMIT = re.compile(r"[<>≤≥]")
_INFINITY = re.compile(r"[-+−]?(inf|infinity|∞)", re.IGNORECASE)
UNDECIDED = "?"
_TRUTHS = {"true": 1.0, "false": 0.0}


def parse_number(text: str, mark: str) -> float:
    """Return the finite number that ``text`` is under this decimal mark, or NaN."""
    text = _CURRENCY.sub("", text.translate(_PLAIN_SIGNS))
    if text.endswith("-"):
        text = "-" + text[:-1]
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    bare = text.removesuffix("%").rstrip()
    if not _NUMBER[mark].fullmatch(bare):
        return math.nan
    value = float(_GROUP_MARKS.sub("", bare.replace(mark, "#")).replace("#", "."))
    if not math.isfinite(value):
        return math.nan
    return value if bare == text else value / 100


def _both_readings(value: object, text: str, unit: str) -> tuple[float, float]:
    """Return a cell's number under a decimal point, and under a decimal comma."""
    if (
        not isinstance(value, str)
        and isinstance(value, Real | Decimal)
        and not isinstance(value, bool)
    ):
        return float(value), float(value)
    if _PLAIN.fullmatch(text):
        return float(text), math.nan if "." in text else float(text)
    bare = text[: -len(unit)].rstrip() if unit and text.lower().endswith(unit) else text
    return parse_number(bare, "."), parse_number(bare, ",")


def units_of(cells: Cells) -> list[str]:
    """Return what follows the number in each cell, with its space if it has one."""
    return [match[2] if (match := _WITH_UNIT.fullmatch(text)) else "" for text in cells.texts]


def _problem(text: str, unit: str) -> str:
    if _LIMIT.match(text):
        return "is a limit, and not a number"
    if _INFINITY.fullmatch(text):
        return "is not a finite number"
    if unit and (match := _WITH_UNIT.fullmatch(text)) and match[2].strip().lower() != unit:
        return f"is not in {unit!r}, as the rest are"
    return "is not a number like the rest"


def likely_mark(
    doubtful: str, settled: str | None, file_marks: Collection[str], separator: str
) -> str | None:
    """Return the mark of a column that proves none, given the text of its ambiguous cells."""
    if settled and (settled in file_marks or not file_marks):
        return settled
    if len(file_marks) == 1 and not settled:
        return next(iter(file_marks))
    if not doubtful:
        return settled
    return "." if not settled and separator != ";" and "," not in doubtful else UNDECIDED


class Readings:
    """A column's distinct cells under both decimal marks, once ``unit`` is taken off."""

    def __init__(self, cells: Cells, unit: str = "") -> None:
        self.cells, self.unit = cells, unit
        both = [_both_readings(*cell, unit) for cell in zip(cells.values, cells.texts, strict=True)]
        point, comma = np.reshape(both, (-1, 2)).T
        self.by_mark = {".": point, ",": comma}
        self.is_word = np.isnan(point) & np.isnan(comma)
        self.is_ambiguous = (point < comma) | (point > comma)
        # The marks that some cell can only be read with.
        self.proven = {
            mark
            for mark, other in ((".", comma), (",", point))
            if (np.isnan(other) & ~self.is_word).any()
        }

    def mark(self, settled: str | None, file_marks: Collection[str], separator: str) -> str | None:
        """Take the mark that the column proves, or training settled, or the file proves."""
        if self.proven:
            # If both are proven, the cells in the rarer style will be named as errors.
            return min(
                sorted(self.proven), key=lambda mark: self.cells.share(np.isnan(self.by_mark[mark]))
            )
        doubtful = "".join(np.array(self.cells.texts, dtype=object)[self.is_ambiguous])
        if (mark := likely_mark(doubtful, settled, file_marks, separator)) != UNDECIDED:
            return mark
        point, comma = (values[self.is_ambiguous][0] for values in self.by_mark.values())
        self.cells.refuse(
            self.is_ambiguous, f"could be {point:g} or {comma:g}. Pass --decimal . or --decimal ,"
        )

    def numbers(self, mark: str | None, advice: str) -> np.ndarray:
        """Return each row's number. True and false are 1 and 0."""
        values = self.by_mark[mark or "."].copy()
        for code in np.flatnonzero(self.is_word):
            values[code] = _TRUTHS.get(self.cells.texts[code].lower(), np.nan)
        if (is_unread := np.isnan(values)).any():
            problem = _problem(self.cells.texts[np.argmax(is_unread)], self.unit)
            self.cells.refuse(is_unread, f"{problem}. {advice}")
        return self.cells.spread(values.tolist(), np.nan)
