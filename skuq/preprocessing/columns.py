"""Settle how a table's columns are read, and read them so."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.names import case_matters, fold, listed, merged_spellings
from skuq._utils.notes import note
from skuq.preprocessing.cells import Cells
from skuq.preprocessing.dates import date_order, days
from skuq.preprocessing.kinds import is_short_text, kind_of, usual_unit
from skuq.preprocessing.numbers import Readings

# How a column is written: any of "mark", "unit", "order", "exact", "truths" and "known".
Style = dict[str, Any]

_TRUTHS = {"1": "true", "0": "false"}
_ADVICE = "Correct or empty the cell, or train with --categorical."


def find_columns(X: pd.DataFrame, names: Iterable[Any]) -> list[Any]:
    """Return X's own labels for these names; case and stray spaces make no difference."""
    if not isinstance(X, pd.DataFrame):
        raise TypeError(f"A DataFrame like the training table is needed, got a {type(X).__name__}.")
    if X.columns.has_duplicates:
        raise ValueError(
            f"X has more than one column named {X.columns[X.columns.duplicated()][0]!r}."
        )
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    exact, folded = ({key(name): name for name in X} for key in (str, fold)) if names else ({}, {})
    if missing := [name for name in names if fold(name) not in folded]:
        raise ValueError(f"{X.attrs.get('source', 'X')} has no column {listed(missing, 10)}.")
    return [exact[name] if name in exact else folded[fold(name)] for name in names]


def settle_columns(
    X: pd.DataFrame,
    given: Mapping[Any, str],
    keep: Collection[Any],
    decimal: str | None,
    dates: str | None,
) -> tuple[dict[str, str], pd.DataFrame, dict[str, Style]]:
    """Return the kinds of the columns to learn from, the columns as read, and their styles."""
    kinds: dict[str, str] = {}
    styles: dict[str, Style] = {}
    identifiers, empty = [], []
    for label, column in X.items():
        name = str(label)
        if label not in given and _holds_fractions(column):
            kinds[name], styles[name] = "number", {}
            continue
        cells = Cells(column)
        if not cells.texts:
            empty.append(name)
            continue
        kind, unit = (given[label], "") if label in given else kind_of(cells, label not in keep)
        if kind == "identifier":
            identifiers.append(cells)
        else:
            kinds[name] = kind
            styles[name] = {"unit": unit} if unit else {}
            if kind == "category":
                styles[name] = _category_style(cells)
    for cells in [cells for cells in identifiers if not kinds and is_short_text(cells)]:
        kinds[cells.name], styles[cells.name] = "text", {}
        identifiers.remove(cells)
    for cells in identifiers:
        note(f"Column {cells.name!r} looks like an identifier and is left out (see --keep).")
    if empty:
        note(f"Left out as empty: column {listed(empty)}.")
    if not kinds:
        raise ValueError(f"{X.attrs.get('source', 'X')} has no column to learn from.")
    return kinds, *read_columns(X, kinds, styles, decimal, dates)


def _holds_fractions(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return False
    return bool((column.to_numpy(dtype=float, na_value=np.nan) % 1 > 0).any())


def _category_style(cells: Cells) -> Style:
    if case_matters(cells.texts):
        return {"exact": True}
    if merged := merged_spellings(cells.texts):
        note(f"In column {cells.name!r}, spellings such as {listed(merged[0])} are one value.")
    return {"truths": set(map(fold, cells.texts)) <= set(_TRUTHS.values())}


def read_columns(
    X: pd.DataFrame,
    kinds: Mapping[str, str],
    styles: Mapping[str, Style],
    decimal: str | None,
    dates: str | None,
) -> tuple[pd.DataFrame, dict[str, Style]]:
    """Return floats for numbers and dates and text for the rest, and the styles that this took."""
    columns = dict(zip(kinds, (X[label] for label in find_columns(X, kinds)), strict=True))
    styles = {name: dict(styles.get(name, {})) for name in kinds}
    written = {
        name: Readings(Cells(column), styles[name].get("unit", ""))
        for name, column in columns.items()
        if kinds[name] == "number" and column.dtype.kind not in "biuf"
    }
    file_marks = {mark for readings in written.values() for mark in readings.proven}
    # The target's column, which is no longer in X, may have shown the mark.
    file_marks.update(X.attrs.get("marks", ()))
    found = {}
    for name, column in columns.items():
        style = styles[name]
        if name in written:
            evidence = style.get("mark"), file_marks, X.attrs.get("separator", "")
            style["mark"] = decimal or written[name].mark(*evidence)
            found[name] = written[name].numbers(style["mark"], _ADVICE)
        elif kinds[name] == "number":
            found[name] = column.to_numpy(dtype=float, na_value=np.nan)
        elif kinds[name] == "date":
            cells = Cells(column)
            style["order"] = dates or date_order(cells, style.get("order"))
            found[name] = days(cells, style["order"])
        else:
            cells = Cells(column, style.get("known", ()))
            found[name] = _texts(cells, style if kinds[name] == "category" else {"exact": True})
    return pd.DataFrame(found), styles


def proven_marks(X: pd.DataFrame) -> set[str]:
    """Return the decimal marks that the table's columns of numbers can only be read with."""
    columns = (Readings(cells, usual_unit(cells)[0]) for cells in (Cells(X[name]) for name in X))
    return {mark for each in columns if not each.is_word.any() for mark in each.proven}


def _texts(cells: Cells, style: Style) -> np.ndarray:
    texts = cells.texts if style.get("exact") else [fold(text) for text in cells.texts]
    if style.get("truths"):
        texts = [_TRUTHS.get(text, text) for text in texts]
    return cells.spread(texts, "")
