"""Find a table's header in a grid of cells, and the rows under it."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.names import fold, listed, tidy
from skuq._utils.notes import note

ROWS_TO_SEARCH = 50
_MOST_NAMES_SHOWN = 12
_NUMBER = re.compile(r"-?\d+[.,]\d+")

Row = Sequence[Any]


def is_blank(table: pd.DataFrame, is_empty: Callable[[str], bool] = operator.not_) -> np.ndarray:
    """Mark the rows without a filled cell."""
    if table.shape[1] == 0:
        return np.ones(len(table), dtype=bool)
    # The first cell settles it for nearly every row.
    blank = np.array(
        [is_empty(_text(cell)) for cell in table.iloc[:, 0].to_numpy(object)], dtype=bool
    )
    rows = table[blank].to_numpy().tolist()
    blank[blank] = [all(is_empty(_text(cell)) for cell in row) for row in rows]
    return blank


def _text(cell: Any) -> str:
    return tidy(cell) if isinstance(cell, str) or pd.isna(cell) is not True else ""


def filled_width(row: Row) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if _text(cell)), 0)


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """Return the best row's score and place. A title is too narrow; R leaves out one name."""
    folded = set(map(fold, wanted))
    usual = Counter(filter(None, map(filled_width, rows))).most_common(1) or [(0, 0)]
    wide_enough = max(usual[0][0] - 1, 2)
    scores = []
    for row in rows:
        n_found = len(folded.intersection(map(fold, row))) if folded else 0
        scores.append((n_found, min(filled_width(row), wide_enough)))
        if scores[-1] == (len(folded), wide_enough):
            break
    return max(scores), scores.index(max(scores))


def under_header(
    path: Path, grid: pd.DataFrame, wanted: Collection[str], no_header: bool, may_be_from_r: bool
) -> tuple[pd.DataFrame, int]:
    """Return the rows under the header's names, by line number, and the header's own line."""
    grid = grid.set_axis(range(1, len(grid) + 1))
    blank = is_blank(grid)
    is_empty_line = blank & grid.iloc[:, 1:2].isna().all(axis=1).to_numpy()
    grid, filled = grid[~is_empty_line], grid[~blank]
    rows = filled[:ROWS_TO_SEARCH].to_numpy().tolist()
    if not rows:
        raise ValueError(f"{path} is empty.")
    if no_header:
        header_line, names = 0, [str(place + 1) for place in range(max(map(filled_width, rows)))]
    else:
        (n_found, _), place = find_header(rows, wanted)
        header_line, names = filled.index[place], _names(path, rows, place, n_found > 0, wanted)
        if place:
            note(f"The header of {path} is on line {header_line}; what is above it is left out.")
        grid, filled = (each.loc[header_line + 1 :] for each in (grid, filled))
        if copies := _copies_of(rows[place], filled):
            grid, filled = grid.drop(index=copies), filled.drop(index=copies)
        if may_be_from_r and len(filled) and _has_row_names(filled, rows[place]):
            names.insert(0, "Unnamed: 0")
    _check_widths(path, filled, len(names))
    last = filled.index[-1] if len(filled) else 0
    return grid.loc[:last].iloc[:, : len(names)].set_axis(names, axis=1), header_line


def _copies_of(header: Row, grid: pd.DataFrame) -> list[int]:
    """Return the lines that repeat the header, as where files were joined."""
    last = filled_width(header) - 1
    cells, written, name = grid.iloc[:, last].to_numpy(object), header[last], _text(header[last])
    is_alike = [cell == written or (isinstance(cell, str) and name in cell) for cell in cells]
    alike = grid.loc[np.array(is_alike, dtype=bool)]
    rows = zip(alike.index, alike.to_numpy().tolist(), strict=True)
    return [
        line for line, row in rows if all(map(operator.eq, map(_text, row), map(_text, header)))
    ]


def _has_row_names(body: pd.DataFrame, header: Row) -> bool:
    """Recognise R's tables, whose every row has one cell more than the header: a distinct name."""
    n_names = pd.Series(header).count()
    if n_names >= body.shape[1]:
        return False
    return not is_blank(body.iloc[:, [n_names]]).any() and body.iloc[:, 0].is_unique


def _check_widths(path: Path, body: pd.DataFrame, n_names: int) -> None:
    is_uneven = body.iloc[:, n_names - 1].isna()
    is_long = body.iloc[:, n_names:].notna().any(axis=1)
    is_uneven[is_long] |= ~is_blank(body[is_long].iloc[:, n_names:])
    if is_uneven.any():
        line = is_uneven.idxmax()
        raise ValueError(
            f"{path}, line {line}: {body.loc[line].count()} cells under a header of {n_names}. "
            "Complete or remove the line, or quote cells that contain the separator."
        )


def _names(
    path: Path, rows: Sequence[Row], place: int, is_found: bool, wanted: Collection[str]
) -> list[str]:
    names = [_text(cell) for cell in rows[place][: filled_width(rows[place])]]
    # A row of data can hold a label that is spelled like a wanted column.
    is_under_a_full_row = place > 0 and filled_width(rows[place - 1]) >= len(names)
    is_data = is_under_a_full_row and any(map(_NUMBER.fullmatch, names))
    if wanted and (not is_found or is_data):
        first = map(_text, rows[0][: filled_width(rows[0])]) if is_found else names
        raise ValueError(
            f"{path} has no column {next(iter(wanted))!r}; its first row holds "
            f"{listed(first, _MOST_NAMES_SHOWN)}. If it has no header, pass --no-header."
        )
    if twice := [name for name, count in Counter(map(fold, names)).items() if name and count > 1]:
        raise ValueError(f"{path} has more than one column named {twice[0]!r}.")
    return [name or f"Unnamed: {position}" for position, name in enumerate(names)]
