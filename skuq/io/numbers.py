"""Read numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

_MISSING = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
    "none",
    "missing",
    "?",
    "-",
    "–",
    "—",
    ".",
}
_GRAMMAR = (
    r"[+-]?(?=[.,]?\d)([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
)
_NUMBER = {
    ".": re.compile(_GRAMMAR.format(group=",", mark="."), re.ASCII),
    ",": re.compile(_GRAMMAR.format(group=".", mark=","), re.ASCII),
}
_CURRENCY = re.compile(r" ?[$€£¥] ?")
_GROUP_MARKS = re.compile(r"[^\d+\-eE#]")


def is_missing(text: str) -> bool:
    """Tell whether a cell of a numeric column stands for no value."""
    return text.casefold() in _MISSING


def parse_number(text: str, mark: str) -> float | None:
    """Return the finite number that ``text`` is under this decimal mark, or None."""
    text = _CURRENCY.sub("", text.replace("−", "-"))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    bare = text.removesuffix("%").rstrip()
    if not _NUMBER[mark].fullmatch(bare):
        return None
    value = float(_GROUP_MARKS.sub("", bare.replace(mark, "#")).replace("#", "."))
    if not math.isfinite(value):
        return None
    return value if bare == text else value / 100


class Readings:
    """A column's distinct cells under both decimal marks."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.filled = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        self.by_mark = {
            mark: {cell: parse_number(cell, mark) for cell in self.filled} for mark in _NUMBER
        }
        point, comma = self.by_mark["."], self.by_mark[","]
        self.words = {cell for cell in self.filled if point[cell] is None and comma[cell] is None}
        disputed = [cell for cell in self.filled if point[cell] != comma[cell]]
        self.ambiguous = [cell for cell in disputed if None not in (point[cell], comma[cell])]
        # The marks that some cell can only be read with.
        self.proven_marks = {
            "." if comma[cell] is None else ","
            for cell in disputed
            if None in (point[cell], comma[cell])
        }
