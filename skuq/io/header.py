"""Find a table's header among a file's lines of cells, and the rows under it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.names import fold, listed, near_names, tidy
from skuq._utils.notes import note

ROWS_TO_SEARCH = 200
_MOST_NAMES_SHOWN, _SEVERAL_ROWS = 12, 5
_NUMBER = re.compile(r"-?\d+[.,]\d+")
_SPACES = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"

# Each line's cells, by its number. An empty cell is "".
Lines = dict[int, Any]
# How many of the wanted names a row has, whether it is as wide as the table, and its width.
Score = tuple[int, bool, int]


class NoColumnError(ValueError):
    """No row of a file names any of the wanted columns."""


@dataclass
class Table:
    """A file's cells under their names, indexed by line or row. A row of empty cells is kept."""

    cells: pd.DataFrame
    header_line: int = 0
    separator: str = ""
    # The lines with too many or too few cells, which are not in ``cells``, and what is wrong.
    uneven: dict[int, str] = field(default_factory=dict)


def filled_width(row: Sequence[Any]) -> int:
    width = len(row)
    while width and isinstance(row[width - 1], str) and not row[width - 1].strip(_SPACES):
        width -= 1
    return width


def find_header(rows: Sequence[list[Any]], wanted: Collection[str]) -> tuple[Score, int]:
    """Return the best row's score and place. A title is too narrow; R leaves out one name."""
    folded, counts = set(map(fold, wanted)), Counter(map(filled_width, rows))
    # The table is the widest that several rows are, even under a longer list of settings.
    usual = max(counts, key=lambda width: (min(counts[width], _SEVERAL_ROWS), width))
    wide_enough = max(usual - 1, 2)
    scores = []
    for row in rows:
        n_found = len(folded.intersection(map(fold, row))) if folded else 0
        width = min(filled_width(row), wide_enough)
        scores.append((n_found, width == wide_enough, width))
        if scores[-1][:2] == (len(folded), True):
            break
    return max(scores), scores.index(max(scores))


def under_header(
    path: Path,
    lines: Lines,
    wanted: Collection[str],
    no_header: bool,
    separator: str = "",
    may_be_from_r: bool = False,
) -> Table:
    """Return the rows under the header's names. Empty lines and repeated headers are dropped."""
    widths = {number: width for number, row in lines.items() if (width := filled_width(row))}
    first, word = list(islice(widths, ROWS_TO_SEARCH)), "line" if separator else "row"
    if not first:
        raise ValueError(f"{path} is empty.")
    header_line, header = 0, []
    names = [str(place + 1) for place in range(max(map(widths.__getitem__, first)) * no_header)]
    if not no_header:
        place, names = _names(path, [lines[number] for number in first], wanted)
        header_line, header = first[place], lines[first[place]]
        if place:
            note(f"The header of {path} is on {word} {header_line}; what is above it is left out.")
    end = max(widths)
    body = {
        number: row
        for number, row in lines.items()
        if header_line < number <= end and (number in widths or len(row) > 1)
        if no_header or not _repeats(header, len(names), row)
    }
    filled = [number for number in body if number in widths]
    # In R's tables, every row has one cell more than the header: a distinct name.
    is_from_r = may_be_from_r and not no_header and all(widths[n] > len(header) for n in filled)
    if is_from_r and 0 < len(filled) == len({body[number][0] for number in filled}):
        names.insert(0, "Unnamed: 0")
    uneven, width = {}, len(names)
    for number in [number for number, row in body.items() if len(row) != width]:
        if number in widths and not widths[number] <= width <= len(body[number]):
            uneven[number] = (
                f"{word} {number}: {len(body.pop(number))} cells under a header of {width}. "
                "Complete or remove the line, or quote cells that contain the separator."
            )
        else:
            body[number] = [*body[number], *[""] * width][:width]
    cells = np.fromiter(chain.from_iterable(body.values()), object, len(body) * width)
    index = pd.Index(body, dtype=int, name=word)
    table = pd.DataFrame(cells.reshape(-1, width), index, names, dtype=object, copy=False)
    return Table(table, header_line, separator, uneven)


def _repeats(header: list[Any], width: int, row: list[Any]) -> bool:
    """Tell whether a line is the header again, as where files were joined."""
    if row[width - 1 : width] != header[width - 1 : width]:
        return False
    return list(map(tidy, row[:width])) == list(map(tidy, header[:width]))


def _names(path: Path, rows: list[list[Any]], wanted: Collection[str]) -> tuple[int, list[str]]:
    """Return the header's place among the first filled rows, and its names."""
    (n_found, *_), place = find_header(rows, wanted)
    names = list(map(tidy, rows[place][: filled_width(rows[place])]))
    # A row of data can hold a label that is spelled like a wanted column.
    is_under_a_full_row = place > 0 and filled_width(rows[place - 1]) >= len(names)
    is_data = is_under_a_full_row and any(map(_NUMBER.fullmatch, names))
    if wanted and (not n_found or is_data):
        first = list(map(tidy, rows[0][: filled_width(rows[0])])) if n_found else names
        name, shown = next(iter(wanted)), listed(first, _MOST_NAMES_SHOWN)
        raise NoColumnError(
            f"{path} has no column {name!r}; its first row holds {shown}."
            + (near_names(name, first) or " If it has no header, pass --no-header.")
        )
    if twice := [name for name, count in Counter(map(fold, names)).items() if name and count > 1]:
        raise ValueError(f"{path} has more than one column named {twice[0]!r}.")
    return place, [name or f"Unnamed: {position}" for position, name in enumerate(names)]
