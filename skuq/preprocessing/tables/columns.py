"""Settle how a table's columns are read, and read them so."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.names import case_matters, fold, listed, merged_spellings
from skuq._utils.notes import note
from skuq.preprocessing.tables.cells import Cells
from skuq.preprocessing.tables.dates import date_order, days
from skuq.preprocessing.tables.kinds import is_short_text, kind_of, measurements, usual_unit
from skuq.preprocessing.tables.numbers import Readings, likely_mark
from skuq.preprocessing.tables.plain import PlainColumns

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
    exact = {str(label): label for label in X.columns.tolist()} if names else {}
    inexact = [name for name in names if name not in exact]
    folded = {fold(label): label for label in exact.values()} if inexact else {}
    if missing := [name for name in inexact if fold(name) not in folded]:
        raise ValueError(f"{X.attrs.get('source', 'X')} has no column {listed(missing, 10)}.")
    return [exact[name] if name in exact else folded[fold(name)] for name in names]


def settle_columns(
    X: pd.DataFrame,
    given: Mapping[Any, str],
    keep: Collection[Any],
    decimal: str | None,
    dates: str | None,
) -> tuple[dict[str, str], list[str], pd.DataFrame, dict[str, Style]]:
    """Return the kinds of the columns in use, the identifiers, the columns read, and styles."""
    kinds: dict[str, str] = {}
    styles: dict[str, Style] = {}
    identifiers, empty = [], []
    labels = X.columns.tolist()
    plain = PlainColumns(X, [label for label in labels if label not in given])
    numbers = measurements(plain)
    for label in labels:
        name = str(label)
        if label in numbers:
            kinds[name] = "number"
            continue
        cells = Cells(X[label])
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
    names = [cells.name for cells in identifiers]
    return kinds, names, *read_columns(X, kinds, styles, decimal, dates, plain)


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
    plain: PlainColumns | None = None,
) -> tuple[pd.DataFrame, dict[str, Style]]:
    """Return floats for numbers and dates and text for the rest, and the styles that this took."""
    labels = dict(zip(kinds, find_columns(X, kinds), strict=True))
    styles = {name: dict(styles.get(name, ())) for name in kinds}
    numbers = {name: label for name, label in labels.items() if kinds[name] == "number"}
    plain = plain or PlainColumns(X, list(numbers.values()))
    tables = [_read_numbers(X, numbers, styles, decimal, plain)]
    if len(numbers) == len(kinds):
        return tables[0], styles
    found = {}
    for name in (name for name in kinds if name not in numbers):
        style = styles[name]
        cells = Cells(X[labels[name]], style.get("known", ()))
        if kinds[name] == "date":
            style["order"] = dates or date_order(cells, style.get("order"))
            found[name] = days(cells, style["order"])
        else:
            found[name] = _texts(cells, style if kinds[name] == "category" else {"exact": True})
    return pd.concat([*tables, pd.DataFrame(found)], axis=1)[list(kinds)], styles


def _read_numbers(
    X: pd.DataFrame,
    labels: Mapping[str, Any],
    styles: Mapping[str, Style],
    decimal: str | None,
    plain: PlainColumns,
) -> pd.DataFrame:
    """Read the columns of numbers, and enter each one's decimal mark in its style."""

    def cell_by_cell(name: str) -> Readings:
        return Readings(Cells(X[labels[name]]), styles[name].get("unit", ""))

    written = {name: cell_by_cell(name) for name in labels if labels[name] not in plain.places}
    writings = {name: each for name in labels if (each := plain.writings.get(labels[name]))}
    file_marks = {mark for readings in written.values() for mark in readings.proven}
    file_marks.update(mark for mark, is_proven in set(writings.values()) if is_proven)
    # The target's column, which is no longer in X, may have shown the mark.
    file_marks.update(X.attrs.get("marks", ()))
    evidence = file_marks, X.attrs.get("separator", "")
    for name, (own, is_proven) in writings.items():
        style = styles[name]
        mark = decimal or (own if is_proven else likely_mark(own, style.get("mark"), *evidence))
        if own in ("", mark):
            style["mark"] = mark
        else:
            written[name] = cell_by_cell(name)
    values = np.empty((len(X), len(labels)))
    places = np.array([plain.places.get(label, -1) for label in labels.values()], dtype=int)
    values[:, places >= 0] = plain.values[:, places[places >= 0]]
    for place, name in enumerate(labels if written else ()):
        if name in written:
            style = styles[name]
            style["mark"] = decimal or written[name].mark(style.get("mark"), *evidence)
            values[:, place] = written[name].numbers(style["mark"], _ADVICE)
    return pd.DataFrame(values, columns=list(labels), copy=False)


def proven_marks(X: pd.DataFrame) -> set[str]:
    """Return the decimal marks that the table's columns of numbers can only be read with."""
    plain = PlainColumns(X, X.columns.tolist())
    others = (Cells(X[label]) for label in X if label not in plain.places)
    readings = (Readings(cells, usual_unit(cells)[0]) for cells in others)
    marks = {mark for each in readings if not each.is_word.any() for mark in each.proven}
    return marks | {mark for mark, is_proven in plain.writings.values() if is_proven}


def _texts(cells: Cells, style: Style) -> np.ndarray:
    texts = cells.texts if style.get("exact") else [fold(text) for text in cells.texts]
    if style.get("truths"):
        texts = [_TRUTHS.get(text, text) for text in texts]
    return cells.spread(texts, "")
