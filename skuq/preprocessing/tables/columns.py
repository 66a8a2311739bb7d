"""Settle how a table's columns are read, and read them so."""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.cells import distinct_cells, find_columns, texts_of
from skuq._utils.dates import read_dates
from skuq._utils.missing import is_missing, missing_labels
from skuq._utils.names import (
    NAMES_AN_IDENTIFIER,
    case_matters,
    fold,
    fold_label,
    has_identifiers_name,
    is_personal,
    listed,
    merged_spellings,
    words_of,
)
from skuq._utils.notes import note, option
from skuq._utils.numbers import Numbers, Style
from skuq.preprocessing.tables import counters, identifiers
from skuq.preprocessing.tables.kinds import is_free_text, kind_of
from skuq.preprocessing.tables.photos import paths_in

_TRUTHS = {"1": "true", "0": "false"}


class Settled(NamedTuple):
    """The columns in use as they were read, their kinds and styles, and what makes groups."""

    table: pd.DataFrame
    kinds: dict[str, str]
    styles: dict[str, Style]
    group_columns: list[str]


def settle_columns(
    X: pd.DataFrame,
    y: Any,
    given: Mapping[str, str],
    keep: Collection[str],
    decimal: str | None,
    dates: str | None,
    unasked: Collection[str] = (),
) -> Settled:
    """Decide what each column is, and leave out those that are empty or that name rows.

    Text in the columns ``unasked`` that looks like an identifier is one, without a question.
    """
    told, codes = {*given, *keep}, identifiers.target_codes(y, len(X))
    if noted := [name for name in identifiers.bookkeeping(X.columns.tolist()) if name not in told]:
        note(f"Left out as a labelling tool's records: {listed(noted, 9)} (see {option('keep')}).")
        X = X.drop(columns=noted)
    numbers = Numbers(X)
    kinds, styles = _kinds(numbers, given)
    for name in (name for name in kinds if name not in told and has_identifiers_name(name)):
        cells = texts_of(X[name], key=fold)
        if identifiers.is_a_category(name, cells, codes) and not is_personal(name, cells):
            way_out = option("group", name, in_python="it to fit as groups, and drop it")
            note(f"Column {name!r} is read as categories. If new rows have others, pass {way_out}.")
            kinds[name], told = "category", told | {name}
    named = _text_identifiers(numbers, kinds, told)
    if named.keys() == kinds.keys():
        # What looks like names may be short phrases, if it is all there is.
        kinds |= {name: "text" for name, cells in named.items() if is_free_text(cells, 2)}
        named = {name: cells for name, cells in named.items() if not is_free_text(cells, 2)}
    for name, cells in named.items():
        if name not in unasked and not is_personal(name, cells):
            identifiers.check_not_measured(name, texts_of(X[name]))
    kinds = {name: kind for name, kind in kinds.items() if name not in named}
    for name in (name for name, kind in kinds.items() if kind == "category"):
        styles[name] = _category_style(X[name])
    table, styles = read_columns(X, kinds, styles, decimal, dates, numbers)
    # As floats, numbers of many digits would fall together.
    named |= {name: texts_of(X[name]) for name in _numeric_identifiers(table, kinds, told, codes)}
    for name in named:
        note(f"Column {name!r} looks like an identifier and is left out (see {option('keep')}).")
    if not (kinds := {name: kind for name, kind in kinds.items() if name not in named}):
        raise ValueError("The table has no column to learn from.")
    groups = [name for name, cells in named.items() if identifiers.makes_groups(name, cells, codes)]
    table = table.drop(columns=list(named), errors="ignore") if named else table
    groups = groups or _subjects_in_use(table, kinds, told, codes)
    return Settled(table, kinds, {name: styles[name] for name in kinds}, groups)


def _kinds(numbers: Numbers, given: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Style]]:
    kinds, styles, empty = {}, {}, []
    is_empty, dtypes = np.asarray(numbers.is_empty.all(axis=1)), numbers.table.dtypes.tolist()
    for place, name in enumerate(numbers.table.columns.tolist()):
        if is_empty[place]:
            empty.append(name)
        elif name in given:
            kinds[name] = given[name]
        elif numbers.is_plain[place] and not isinstance(dtypes[place], pd.CategoricalDtype):
            kinds[name] = "number"
        else:
            kinds[name], unit = kind_of(numbers, place)
            styles[name] = {"unit": unit} if unit else {}
    if empty:
        note(f"Left out as empty: column {listed(empty)}.")
    return kinds, styles


def _category_style(column: pd.Series) -> Style:
    # Where "none" is an answer, an empty cell must not pass for it.
    values = distinct_cells(column)[1]
    answers = {fold(value) for value in values[~missing_labels(values)]}
    style = {"known": sorted(filter(is_missing, answers))}
    texts = list(filter(None, dict.fromkeys(texts_of(column))))
    if case_matters(texts):
        return style | {"exact": True}
    if merged := merged_spellings(texts, fold_label):
        note(f"In column {column.name!r}, spellings such as {listed(merged[0])} are one value.")
    return style | {"stops": True, "truths": set(map(fold, texts)) <= set(_TRUTHS.values())}


def _text_identifiers(
    numbers: Numbers, kinds: Mapping[str, str], told: Collection[str]
) -> dict[str, np.ndarray]:
    """Return the cells of the identifiers that are not plain numbers."""
    found = {}
    for place, name in enumerate(numbers.table.columns.tolist()):
        kind = kinds.get(name)
        if kind is None or name in told or (kind == "number" and numbers.is_plain[place]):
            continue
        cells = texts_of(numbers.table[name], key=fold)
        if (
            NAMES_AN_IDENTIFIER.search(words_of(name))
            or (kind != "date" and is_personal(name, cells))
            or (kind == "category" and identifiers.is_identifier(name, cells))
        ):
            found[name] = cells
        elif kind == "category" and 0 < numbers.is_word(place, "").sum() <= sum(cells != "") / 2:
            note(f"Column {name!r} mixes numbers and codes, and is read as categories.")
    return found


def _numeric_identifiers(
    table: pd.DataFrame, kinds: Mapping[str, str], told: Collection[str], y: np.ndarray
) -> list[str]:
    """Return the numbers that name or count rows, and ask about those that may."""
    names = [name for name in kinds if kinds[name] in ("number", "date") and name not in told]
    is_date = np.array([kinds[name] == "date" for name in names], dtype=bool)
    values = table[names].to_numpy(float).T
    named, counting, doubtful = identifiers.numeric_identifiers(names, values, is_date, y)
    if len(kinds) - len(named) == 1:
        # Nobody gives a model nothing but a counter to learn from.
        counting, doubtful = [], []
    if doubtful:
        raise ValueError(identifiers.question_about(doubtful[0], table[doubtful[0]]))
    return [*named, *counting]


def find_counters(X: pd.DataFrame, y: Any) -> dict[Any, bool]:
    """Return the columns that name or may count rows, and whether each gives the target away."""
    X = X.select_dtypes(["number", "datetime", "datetimetz"], "timedelta")
    if X.empty:
        return {}
    names, codes = X.columns.astype(str).tolist(), identifiers.target_codes(y, len(X))
    is_date = np.array([dtype.kind == "M" for dtype in X.dtypes])
    values = np.empty(X.shape[::-1])
    values[~is_date] = X.loc[:, ~is_date].to_numpy(float, na_value=np.nan).T
    for place in np.flatnonzero(is_date).tolist():
        values[place] = read_dates(X.iloc[:, place], None, None)[0]
    found = map(names.index, chain(*identifiers.numeric_identifiers(names, values, is_date, codes)))
    return {X.columns[place]: counters.gives_away(values[place], codes) for place in found}


def _subjects_in_use(
    table: pd.DataFrame, kinds: Mapping[str, str], told: Collection[str], y: np.ndarray
) -> list[str]:
    """Return columns that may name subjects. They could be real, so they are learned from too."""
    categories, numbers = (
        [name for name in kinds if kinds[name] == kind and name not in told]
        for kind in ("category", "number")
    )
    if named := [name for name in categories if identifiers.names_subjects(name, table[name])]:
        return named
    # Categories have no order, so they are numbered at random.
    at_random = np.append(np.random.RandomState(0).permutation(len(table)), np.nan)
    codes = [at_random[pd.factorize(table[name].replace("", np.nan))[0]] for name in categories]
    values = np.vstack([table[numbers].to_numpy(float).T, *codes])
    return identifiers.unnamed_subjects([*numbers, *categories], values, y)


def read_columns(
    X: pd.DataFrame,
    kinds: Mapping[str, str],
    styles: Mapping[str, Style],
    decimal: str | None,
    dates: str | None,
    numbers: Numbers | None = None,
) -> tuple[pd.DataFrame, dict[str, Style]]:
    """Return floats for numbers and dates and text for the rest, and the styles that this took.

    ``numbers`` saves reading X a second time.
    """
    labels = dict(zip(kinds, find_columns(X, kinds), strict=True))
    styles = {name: dict(styles.get(name, ())) for name in kinds}
    names = [name for name in kinds if kinds[name] == "number"]
    wanted = [labels[name] for name in names]
    numbers = numbers or Numbers(X[wanted])
    values = numbers.read(
        numbers.table.columns.get_indexer(wanted),
        [styles[name] for name in names],
        decimal,
        f"Correct or empty the cell, or train with {option('categorical')}.",
    )
    table, others = pd.DataFrame(values, columns=names, copy=False), {}
    for name in (name for name in kinds if kinds[name] != "number"):
        column, style = X[labels[name]], styles[name]
        if kinds[name] == "date":
            others[name], style["order"] = read_dates(column, dates, style.get("order"))
            continue
        if kinds[name] == "photo":
            others[name] = paths_in(column)
            continue
        is_folded = kinds[name] == "category" and not style.get("exact")
        key = fold_label if style.get("stops") else fold if is_folded else str
        others[name] = texts_of(column, style.get("known", ()), key)
        for digit, truth in _TRUTHS.items() if style.get("truths") else ():
            others[name][others[name] == digit] = truth
    if others:
        table = pd.concat([table, pd.DataFrame(others)], axis=1)[list(kinds)]
    return table, styles


def naming_columns(X: pd.DataFrame) -> list[str]:
    """Return those of a table's columns that would name its rows for a reader."""
    numbers = Numbers(X)
    values = np.where(np.isnan(numbers.point), numbers.comma, numbers.point)
    is_whole, is_ordered = counters.are_whole(values), counters.follow_the_rows(values)
    names, found = X.columns.tolist(), []
    for place in np.flatnonzero(~numbers.is_plain | identifiers.suspects(names, values)):
        name = names[place]
        if numbers.is_plain[place]:
            is_counter = is_ordered[place] and len(set(values[place])) == len(X)
            is_named = is_counter or identifiers.is_identifier(name, values[place])
            found += [name] * bool(is_whole[place] and is_named)
        else:
            cells = texts_of(X[name], key=fold)
            found += [name] * (not is_free_text(cells) and identifiers.is_identifier(name, cells))
    return found
