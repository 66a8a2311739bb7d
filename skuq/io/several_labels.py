"""Read several labels for a row: a list in a cell, or a column of yes and no for each label."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing
from skuq._utils.names import fold, fold_label, tidy
from skuq.io.reading import unify_labels

_ANSWERS = dict.fromkeys(["1", "true", "yes", "y", "x"], 1.0)
_ANSWERS |= dict.fromkeys(["0", "-1", "false", "no", "n"], 0.0)


def as_one_cell(cell: Any) -> Any:
    """Write a list from JSON Lines or Parquet as a CSV file would hold it."""
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell


def yes_or_no(cells: pd.DataFrame) -> pd.DataFrame | None:
    """Return 1, 0 and NaN for an empty cell, if the columns hold nothing else."""
    texts = cells.astype(object).map(fold_label, na_action="ignore").fillna("")
    if not all(text in _ANSWERS or is_missing(text) for text in set(texts.to_numpy().ravel())):
        return None
    marks = texts.map(lambda text: _ANSWERS.get(text, np.nan)).astype(float)
    if not (marks == 0).any(axis=None):
        # Where people only tick, an empty cell beside a tick says no.
        marks[marks.notna().any(axis=1)] = marks.fillna(0)
    return marks


def listed_labels(column: pd.Series, are_lists: bool = False) -> pd.DataFrame | None:
    """Return a column of 1 and 0 for each label, if the cells are lists. An empty cell is NaN."""
    cells = column.dropna().map(tidy)
    lists = {cell: _bracketed(cell) for cell in set(cells)}
    separator = _separator([cell for cell, items in lists.items() if items is None])
    if not (are_lists or separator) and all(items is None for items in lists.values()):
        return None
    split = (cell.split(separator or ";") if lists[cell] is None else lists[cell] for cell in cells)
    rows = [[item for item in row or () if not is_missing(tidy(item))] for row in split]
    items = unify_labels([item for row in rows for item in row])
    names, codes = np.unique(items, return_inverse=True)
    marks = np.full((len(column), len(names)), np.nan)
    marks[filled := np.flatnonzero(column.notna())] = 0
    marks[np.repeat(filled, list(map(len, rows))), codes] = 1
    return pd.DataFrame(marks, column.index, names)


def as_classes(marks: pd.DataFrame) -> pd.Series | None:
    """Return each row's class or None, if exactly one label holds in every row that has any."""
    is_known = marks.notna().any(axis=1).to_numpy()
    if (marks[is_known].sum(axis=1) != 1).any() or marks[is_known].isna().any(axis=None):
        return None
    classes = marks.columns.to_numpy(object)[marks.fillna(0).to_numpy().argmax(axis=1)]
    return pd.Series(np.where(is_known, classes, np.array(None)), marks.index, object)


def _bracketed(cell: str) -> list[Any] | None:
    """Read a list as JSON or Python writes it. A labelling tool puts it under one key."""
    for read in (json.loads, ast.literal_eval) if cell.startswith(("[", "{")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = read(cell)
            if isinstance(found, dict) and len(found) == 1:
                (found,) = found.values()
            return list(found) if isinstance(found, list | set) else None
    return None


def _separator(cells: Iterable[str]) -> str:
    """Return the sign between labels. A class's own name may hold one, most often a comma."""
    for sign in ";|,":
        lists = {frozenset(map(fold, cell.split(sign))) - {""} for cell in cells}
        alone = {item for items in lists if len(items) == 1 for item in items}
        longer = [items for items in lists if len(items) > 1]
        do_recur = sum(map(len, lists)) > len(frozenset().union(*lists))
        if longer and do_recur and (sign != "," or any(items <= alone for items in longer)):
            return sign
    return ""
