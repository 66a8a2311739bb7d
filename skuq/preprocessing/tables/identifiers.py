"""Find the columns that name rows, or what the rows belong to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skuq._utils.groups import group_numbers
from skuq._utils.names import (
    NAMES_A_ROW,
    NAMES_A_SUBJECT,
    NAMES_AN_IDENTIFIER,
    fold,
    has_identifiers_name,
    words_of,
)
from skuq._utils.notes import option
from skuq._utils.targets import are_measurements
from skuq.preprocessing.tables import counters

_NEARLY_ALL = 0.9
# In a few rows, a real category's values may all differ.
_ROWS_FOR_CODES, _ROWS_FOR_ALL_DISTINCT, _ROWS_FOR_NEARLY_DISTINCT = 10, 20, 30
# Without a name to go by, subjects are many and have few rows each. Categories are the reverse.
_FEWEST_GROUPS, _MANY_GROUPS, _MOST_ROWS_OF_A_SUBJECT = 5, 15, 10
# With fewer groups than this, no row could be accepted at the usual rate.
_ENOUGH_GROUPS, _FEWEST_ROWS_OF_A_CATEGORY = 32, 4
_CHANCE_OF_SUBJECTS = 1e-6
_NAMED = "named"
_DIGITS, _HASH = re.compile(r"\d+"), re.compile(r"[\da-f-]{8,}")
_TWO_NUMBERS = re.compile(r"\d{1,3}([.,]\d+)?( ?[/x×] ?\d{1,3}([.,]\d+)?){1,2}( ?[a-z]+)?")
# What a labelling tool exports beside the labels. Under these names alone, a column may be real.
_ANNOTATOR = {"annotator", "annotator_id", "annotation_id"}
_BESIDE_AN_ANNOTATOR = {"agreement", "created_at", "lead_time", "updated_at"}


def target_codes(y: Any, n_rows: int) -> np.ndarray:
    """Number the classes, or a measurement's thirds. A row without a label gets -1.

    Without a target, all rows are alike. Of several, the first stands for all.
    """
    if y is None or np.shape(y)[:1] != (n_rows,) or np.ndim(y) > 2:
        return np.zeros(n_rows, dtype=int)
    target = pd.DataFrame(np.asarray(y).reshape(n_rows, -1))[0].dropna().infer_objects()
    if target.dtype.kind in "iuf" and are_measurements(target.to_numpy(float)):
        target = np.ceil(3 * target.rank(pct=True))
    codes = np.full(n_rows, -1 if len(target) else 0)
    codes[target.index] = pd.factorize(target)[0]
    return codes


def is_identifier(name: str, cells: np.ndarray, is_ordered: bool = False) -> bool:
    """Recognise a column of whole numbers or of short text by its name, or by its codes."""
    words, is_text = words_of(name), cells.dtype.kind != "f"
    cells = cells[cells != "" if is_text else ~np.isnan(cells)]
    distinct = pd.unique(cells)
    are_all_distinct = len(distinct) == len(cells)
    is_distinct = len(distinct) >= _NEARLY_ALL * len(cells)
    enough = _ROWS_FOR_ALL_DISTINCT if are_all_distinct else _ROWS_FOR_NEARLY_DISTINCT
    if NAMES_AN_IDENTIFIER.search(words):
        return True
    if NAMES_A_SUBJECT.match(words) and len(distinct) >= _FEWEST_GROUPS:
        return not is_text or is_distinct or all(map(_DIGITS.search, distinct))
    if not is_text:
        counts_up = is_ordered or (len(cells) > 2 and (np.diff(cells) == 1).all())
        return bool(
            NAMES_A_ROW.match(words) and (counts_up or (is_distinct and len(cells) >= enough))
        )
    if is_distinct and (len(cells) >= enough or NAMES_A_ROW.match(words)):
        return True
    fewest = _ROWS_FOR_CODES if are_all_distinct else _MANY_GROUPS
    are_many = len(distinct) >= max(fewest, len(cells) / _MOST_ROWS_OF_A_SUBJECT)
    return are_many and _are_codes(distinct)


def bookkeeping(names: Sequence[str]) -> list[str]:
    """Return the columns that say who labelled a row and when, which no new row has."""
    own = _ANNOTATOR | _BESIDE_AN_ANNOTATOR
    return [n for n in names if fold(n) in own] if _ANNOTATOR & set(map(fold, names)) else []


def is_a_category(name: str, cells: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether an identifier names a few kinds, such as stores, whose rows' targets differ."""
    values, words = pd.factorize(cells)[0], words_of(name)
    n_values = values.max() + 1
    fewest_rows = n_values * max(_FEWEST_ROWS_OF_A_CATEGORY, n_values / 2)
    if not 1 < n_values < _ENOUGH_GROUPS or len(cells) < fewest_rows:
        return False
    if NAMES_A_SUBJECT.match(words) or not NAMES_AN_IDENTIFIER.search(words) or y.max() < 1:
        return False
    counts = stats.contingency.crosstab(values[y >= 0], y[y >= 0]).count
    n_agreeing, n_pairs = (np.sum(each * (each - 1)) for each in (counts, counts.sum(axis=1)))
    return bool(n_agreeing < n_pairs * (1 + counters.chance_of_agreeing(y[y >= 0])) / 2)


def check_not_measured(name: str, cells: np.ndarray) -> None:
    """Ask about text that only its cells make an identifier, if those could say more."""
    cells, words = cells[cells != ""], words_of(name)
    if has_identifiers_name(name) or NAMES_A_SUBJECT.match(words):
        return
    distinct = pd.unique(cells)
    if all(_TWO_NUMBERS.fullmatch(fold(each)) for each in distinct):
        raise ValueError(
            f"Column {name!r} holds several numbers in a cell, such as {cells[0]!r}. Give each a "
            f"column of its own, or pass {option('drop', [name])}."
        )
    fewest_rows = 2 if len(distinct) < _ENOUGH_GROUPS else _FEWEST_ROWS_OF_A_CATEGORY
    if len(cells) >= fewest_rows * len(distinct) and not _HASH.fullmatch(fold(cells[0])):
        raise ValueError(
            f"Column {name!r} holds {len(distinct):,} codes that repeat, such as {cells[0]!r}. If "
            f"they are categories, pass {option('keep', [name])}. {_if_groups(name)}"
        )


def _if_groups(name: str) -> str:
    way_out = option("group", name, in_python="it to fit as groups, and drop it")
    return f"If it says which rows belong together, pass {way_out}."


def _are_codes(texts: Sequence[str]) -> bool:
    """Tell whether texts are hashes, or differ in nothing but one number, as P7 and P280 do."""
    if all(_HASH.fullmatch(text) for text in texts):
        return True
    parts = {(*_DIGITS.split(text),) for text in texts}
    numbers = zip(*map(_DIGITS.findall, texts), strict=False)
    return len(parts) == 1 and any(len(set(each)) == len(texts) for each in numbers)


def suspects(names: Sequence[str], values: np.ndarray, is_date: Any = False) -> np.ndarray:
    """Mark the columns of numbers, the rows of ``values``, that may be identifiers or counters."""
    is_whole, is_ordered = counters.are_whole(values), counters.follow_the_rows(values)
    found = (is_ordered & (is_whole | is_date)) | counters.count_the_rows(values)
    for place in np.flatnonzero(~found & (is_whole | is_ordered)).tolist():
        words = words_of(names[place])
        if is_whole[place]:
            patterns = NAMES_AN_IDENTIFIER, NAMES_A_ROW, NAMES_A_SUBJECT
            found[place] = any(pattern.search(words) for pattern in patterns)
        else:
            found[place] = counters.is_time(words)
    return found


def numeric_identifiers(
    names: Sequence[str], values: np.ndarray, is_date: np.ndarray, y: np.ndarray
) -> tuple[list[str], ...]:
    """Return the numbers or dates that are named as identifiers, that count rows, and that may."""
    verdicts = _verdicts(names, values, is_date, y)
    if (y < 0).any():
        # Unlabelled rows, in an order of their own, may hide that of the labelled ones.
        verdicts = _verdicts(names, values[:, y >= 0], is_date, y[y >= 0], True) | verdicts
    return tuple(
        [name for name in verdicts if verdicts[name] == verdict]
        for verdict in (_NAMED, counters.COUNTER, counters.EITHER)
    )


def _verdicts(
    names: Sequence[str],
    values: np.ndarray,
    is_date: np.ndarray,
    y: np.ndarray,
    is_a_part: bool = False,
) -> dict[str, str]:
    """Judge the columns that may be no measurement. Of a part, only its order tells anything."""
    is_whole, is_ordered = counters.are_whole(values) & ~is_date, counters.follow_the_rows(values)
    is_count, verdicts = counters.count_the_rows(values), {}
    is_judged = suspects(names, values, is_date) & (is_ordered | (not is_a_part))
    for place in np.flatnonzero(is_judged).tolist():
        name, column = names[place], values[place]
        if is_whole[place] and is_identifier(name, column, is_ordered[place]):
            verdicts[name] = _NAMED
        elif is_ordered[place] or is_count[place]:
            verdicts[name] = counters.judge(name, column, is_date[place], is_ordered[place], y)
    return {name: each for name, each in verdicts.items() if each != counters.MEASUREMENT}


def question_about(name: str, column: pd.Series) -> str:
    """Ask whether a column counts rows, and name the way out for each answer."""
    question = (
        f"Column {name!r} may only count the rows, and a model that learns from a counter fails "
        f"on later rows. If it is a counter, pass {option('drop', [name])}. If it is a "
        f"measurement, pass {option('keep', [name])}."
    )
    if column.nunique() >= _NEARLY_ALL * column.count():
        return question
    return f"{question} {_if_groups(name)}"


def repeat_like_subjects(values: np.ndarray) -> np.ndarray:
    """Mark the columns that hold many whole numbers, each a few times."""
    found, n_rows = counters.are_whole(values), values.shape[1]
    n_distinct = 1 + (np.diff(np.sort(values[found], axis=1), axis=1) > 0).sum(axis=1)
    fewest = max(_MANY_GROUPS, n_rows / _MOST_ROWS_OF_A_SUBJECT)
    found[found] = (fewest <= n_distinct) & (n_distinct <= n_rows * 2 / 3)
    return found


def unnamed_subjects(names: Sequence[str], values: np.ndarray, y: np.ndarray) -> list[str]:
    """Return the column, if any, whose equal values share a target and whose near values do not."""
    values, y = values[:, y >= 0], y[y >= 0]
    positions, chance = np.flatnonzero(repeat_like_subjects(values)), counters.chance_of_agreeing(y)
    if len(positions) == 0:
        return []
    # Equal values would otherwise keep the order of a file that is sorted by its target.
    shuffled = np.random.RandomState(0).permutation(len(y))
    values, y = values[positions][:, shuffled], y[shuffled]
    order = np.argsort(values, axis=1, kind="stable")
    steps, agree = np.diff(np.take_along_axis(values, order, 1)), np.diff(y[order]) == 0
    n_equal, n_near = (steps == 0).sum(axis=1), (steps > 0).sum(axis=1)
    equal, near = (agree & (steps == 0)).sum(axis=1), (agree & (steps > 0)).sum(axis=1)
    # Equal values must agree more often than both chance and near values explain.
    by_chance = stats.binom.sf(equal - 1, n_equal, np.maximum(chance, (near + 1) / (n_near + 1)))
    found = (equal >= _NEARLY_ALL * n_equal) & (by_chance < _CHANCE_OF_SUBJECTS / len(positions))
    return [names[positions[np.argmax(found * n_near)]]] if found.any() else []


def names_subjects(name: str, cells: np.ndarray) -> bool:
    """Tell whether a category holds many names, under a subject's name."""
    return bool(NAMES_A_SUBJECT.match(words_of(name))) and len(set(cells)) >= _ROWS_FOR_CODES


def makes_groups(name: str, cells: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether an identifier repeats, and is neither a code of a few kinds nor the target's."""
    words, groups = words_of(name), group_numbers(cells, len(cells))
    # A pool from another file may count its rows from 1 again.
    groups, y = groups[y >= 0], y[y >= 0]
    n_groups = len(set(groups))
    if n_groups == len(groups) or words.startswith("unnamed"):
        return False
    if n_groups == len(set(y)) == len(set(zip(groups, y, strict=True))):
        return False
    return n_groups >= (2 if NAMES_A_SUBJECT.match(words) else _FEWEST_GROUPS)


def join_groups(columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray | None, list[str]]:
    """Number the groups of rows that share a value in any column, and name the columns used.

    The finest comes first. One that would leave hardly any groups is passed over.
    """
    numbered = {name: group_numbers(cells, len(cells)) for name, cells in columns.items()}
    groups, used = None, []
    for name in sorted(numbered, key=lambda name: -len(set(numbered[name]))):
        joined = numbered[name]
        if groups is not None:
            size = 2 * len(joined)
            ends = groups, pd.factorize(joined)[0] + len(joined)
            links = coo_array((np.ones(len(joined)), ends), shape=(size, size))
            joined = connected_components(links, directed=False)[1][groups]
        if groups is None or len(set(joined)) >= _FEWEST_GROUPS:
            groups = pd.factorize(joined)[0]
            used.append(name)
    return groups, used
