"""Gather what a model learns from: labelled rows, unlabelled ones, and answers from other files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.cells import find_columns, texts_of
from skuq._utils.missing import missing_labels, typed_as_missing
from skuq._utils.names import fold, fold_label, has_identifiers_name, tidy
from skuq._utils.notes import note, option
from skuq._utils.numbers import Numbers, Style
from skuq.io.answers import Answers, named_lines, read_answers
from skuq.io.matching import NOT_FOUND, Located, locate
from skuq.io.reading import CLASSIFICATION, LABEL, Columns, ReadOptions, Rows, doubtful_labels
from skuq.io.row_keys import KEY
from skuq.io.sources import read_to_predict, read_unsettled, settled

_ROWS_THAT_SHOW_A_MARK = 1000


def read_with_pool(
    source: str,
    options: ReadOptions,
    unlabelled: Sequence[str] = (),
    label_files: Sequence[str] = (),
) -> Rows:
    """Return all rows in their files' order. One without a label has None or NaN as its y."""
    options = replace(options, keeps_pool=True, may_lack_labels=bool(label_files))
    rows = read_unsettled(source, options)
    n_own, optional = len(rows.X), {*map(fold, options.drop), fold(options.group or "")}
    if options.scores and isinstance(rows.X, pd.DataFrame):
        optional = set(map(fold, rows.X)) - set(map(fold, options.scores))
    for other in unlabelled:
        _append(rows, _read_unlabelled(other, rows, options, optional))
    answers, targets = [], rows.targets or options.targets or [LABEL]
    for file in label_files:
        if (found := read_answers(file, targets, options)).labels.empty:
            note(f"{file} holds no label yet.")
        else:
            answers.append(found)
    if answers:
        # Corrections wait, since they change the keys by which further files find their rows.
        located = [_with_new_rows(each, rows, n_own, source, optional) for each in answers]
        for each, places in zip(answers, located, strict=True):
            _correct(rows, each, places, source)
        positions = [each.positions for each in located]
        options = _enter(answers, np.concatenate(positions), rows, source, options)
    if not rows.is_labelled.any():
        raise ValueError(
            f"No row of {source} has a label. skuq suggest chooses the first ones to label, and "
            "--labels reads them back."
        )
    return settled(rows, source, options)


def _read_unlabelled(source: str, like: Rows, options: ReadOptions, optional: set[str]) -> Rows:
    options = replace(options, may_lack_labels=False)
    if not isinstance(like.X, pd.DataFrame):
        rows = read_to_predict(source, replace(options, group=None), like.X.shape[1:])
        if rows.X.shape[1:] != like.X.shape[1:] or (rows.files is None) != (like.files is None):
            raise ValueError(f"--unlabelled {source} does not hold rows like the labelled ones.")
        rows.files = rows.files and [Path(source, each).as_posix() for each in rows.files]
        return rows
    layout = Columns(_needed(like.X, optional), like.X.columns.tolist())
    read = read_to_predict(source, options, layout)
    cells = named_lines(read.X, source)
    for name in (name for name in cells if fold(name) in map(fold, like.targets)):
        if not missing_labels(cells[name]).all():
            note(f"The labels under {name!r} in {source} are not used, since it is --unlabelled.")
    folded = set(map(fold, cells))
    present = [name for name in like.X if fold(name) in folded]
    cells = cells[find_columns(cells, present)].set_axis(present, axis=1)
    return Rows(_in_step(cells, like, cells, read.decimal))


def _needed(table: pd.DataFrame, optional: set[str]) -> list[str]:
    """Return the columns without which another file's rows cannot join a table."""
    names = (name for name in table if fold(name) not in optional)
    return [n for n in names if not has_identifiers_name(n) and not missing_labels(table[n]).all()]


def _in_step(
    cells: pd.DataFrame, like: Rows, file: pd.DataFrame, decimal: str | None
) -> pd.DataFrame:
    """Read those numbers now that the table which they join would read otherwise."""
    tables = [each for each in (like.X, like.target_cells) if isinstance(each, pd.DataFrame)]
    marks = [mark for table in tables for mark in _decimal_marks(table)]
    has_comma = max(marks, key=marks.count, default=like.decimal) == ","
    numbers, cells = Numbers(cells), cells.astype(object)
    plain = np.flatnonzero(numbers.is_plain).tolist()
    styles: list[Style] = [{} for _ in plain]
    values = numbers.read(plain, styles, decimal, "Correct the cell.", _decimal_marks(file))
    is_misread = (values != numbers.by_mark[int(has_comma), plain].T) & ~np.isnan(values)
    cells.iloc[:, plain] = np.where(is_misread, values, cells.iloc[:, plain])
    return cells


def _decimal_marks(table: pd.DataFrame) -> list[str]:
    numbers = Numbers(table[:_ROWS_THAT_SHOW_A_MARK])
    return list(filter(None, numbers.proven_marks(numbers.are_numbers & numbers.is_written)))


def _append(rows: Rows, more: Rows) -> None:
    """Add rows that have no label."""
    none = np.full(len(more.X), None)
    if isinstance(rows.X, pd.DataFrame):
        further = more.X.reindex(columns=rows.X.columns, fill_value="")
        rows.X = pd.concat([rows.X, further]).rename_axis(rows.X.index.name)
    else:
        rows.X = np.concatenate([rows.X, more.X])
    if rows.files and rows.paths and more.files and more.paths:
        rows.files, rows.paths = rows.files + more.files, rows.paths + more.paths
    if rows.beside is not None:
        empty = pd.DataFrame(index=[""] * len(none))
        further = (empty if more.beside is None else more.beside).reindex(
            columns=rows.beside.columns
        )
        rows.beside = pd.concat([rows.beside, further]).rename_axis(rows.beside.index.name)
    if rows.groups is not None:
        rows.groups = np.append(rows.groups, none)
    if (cells := rows.target_cells) is None:
        rows.y = np.append(rows.labels.astype(object), none)
    else:
        empty = pd.DataFrame(dict.fromkeys(cells, none), [""] * len(none), dtype=object)
        rows.target_cells = pd.concat([cells, empty]).rename_axis(cells.index.name)


def _with_new_rows(
    answers: Answers, rows: Rows, n_own: int, source: str, optional: set[str]
) -> Located:
    """Find the answers' rows. One that no table has joins it, with the cells that it shows."""
    located = locate(answers, rows, n_own)
    if not (is_new := (found := located.positions) == NOT_FOUND).any():
        return located
    is_table = isinstance(rows.X, pd.DataFrame)
    shown = answers.shown(rows.X.columns)[is_new] if is_table else pd.DataFrame()
    needed = _needed(rows.X, optional) if is_table else []
    is_bare = np.ones(is_new.sum(), dtype=bool)
    if needed and set(needed) <= set(shown):
        cells = shown[[name for name in needed if name != located.identifier]]
        is_bare = (cells.apply(texts_of) == "").all(axis=1).to_numpy()
    first = f"{answers.word} {answers.cells.index[is_new][is_bare.argmax()]}"
    if is_bare.any():
        raise ValueError(
            f"The label on {first} is for no row of {source}, or for several. If that row is "
            "elsewhere, name the place with --unlabelled. If it is gone, empty the label."
        )
    note(
        f"{is_new.sum():,} labelled row(s) are not in {source}, and are learned from as they "
        f"stand; the first is on {first}."
    )
    found[is_new] = len(rows.X) + np.arange(is_new.sum())
    _append(rows, Rows(_in_step(shown, rows, answers.cells, answers.decimal)))
    return located


def _correct(rows: Rows, answers: Answers, located: Located, source: str) -> None:
    """Of a line and its row, the one that was changed after the other was written holds."""
    lines = [f"{answers.word} {line}" for line in answers.cells.index]
    if located.outdated:
        note(
            f"{len(located.outdated):,} labelled row(s) have changed in {source}, and are learned "
            f"from as they are there; the first is on {lines[located.outdated[0]]}."
        )
    if located.corrected:
        cells = _in_step(answers.shown(rows.X.columns), rows, answers.cells, answers.decimal)
        rows.X, (line, name) = rows.X.astype(object), located.corrected[0]
        note(
            f"{len(located.corrected):,} corrected cell(s) are learned from in place of those in "
            f"{source}; the first is under {name!r} on {lines[line]}."
        )
        places = rows.X.index.tolist()
        for line, name in located.corrected:
            row = located.positions[line]
            rows.X.iat[row, rows.X.columns.get_loc(name)] = cells[name].iat[line]
            # A message about the cell then names the file in which it was typed.
            places[row] = cells.index[line]
        rows.X.index = pd.Index(places, dtype=object, name=rows.X.index.name)


def _enter(
    answers: list[Answers], positions: np.ndarray, rows: Rows, source: str, options: ReadOptions
) -> ReadOptions:
    """Write the answers into the rows' targets. Return the options by which to read those."""
    given = pd.concat([_in_step(each.labels, rows, each.cells, each.decimal) for each in answers])
    word, is_settled = answers[0].word, fold(options.target) == LABEL or options.further_targets
    if rows.target_cells is None:
        labels = np.where(missing_labels(rows.labels), np.array(None), rows.labels.astype(object))
        if rows.files and _only_sort_the_images(labels, given.iloc[:, 0], positions):
            note(f"The subfolders of {source} are not taken for classes, as no label names one.")
            labels[:] = None
        elif rows.files and pd.notna(labels).any():
            options = replace(options, task=options.task or CLASSIFICATION)
        rows.target_cells = pd.DataFrame(dict.fromkeys(given, labels), dtype=object)
        rows.y = None
    elif isinstance(rows.X, pd.DataFrame) and not rows.is_labelled.any() and not is_settled:
        _check_no_other_target(rows, answers, given.iloc[:, 0], positions, source)
    cells, lines = rows.target_cells.to_numpy(object, copy=True), rows.target_cells.index.tolist()
    for column, (_, typed) in zip(cells.T, given.items(), strict=True):
        # Whether "none" is a class depends on all the other labels.
        is_label = ~typed_as_missing(np.append(column, typed), "--labels")[len(column) :]
        _check_spellings(column, typed[is_label], word, options)
        for position, (line, label) in zip(
            positions[is_label], typed[is_label].items(), strict=True
        ):
            if pd.notna(column[position]) and fold_label(column[position]) != fold_label(label):
                other = f"{word} {lines[position]}" if isinstance(lines[position], str) else source
                raise ValueError(
                    f"The label on {word} {line} is {tidy(label)!r}, but {other} gives that row "
                    f"{tidy(column[position])!r}. Correct or empty one of them."
                )
            column[position], lines[position] = label, line
    index = pd.Index(lines, dtype=object, name=rows.target_cells.index.name or word)
    rows.target_cells = pd.DataFrame(cells, index, rows.targets, dtype=object)
    return options


def _check_spellings(known: np.ndarray, typed: pd.Series, word: str, options: ReadOptions) -> None:
    pair = () if options.task else doubtful_labels([*known[pd.notna(known)], *typed])
    for label, other in zip(pair, pair[::-1], strict=True):
        if len(lines := typed.index[typed.map(tidy) == label]):
            raise ValueError(
                f"The label {label!r} on {word} {lines[0]} may mean {other!r}. Spell them alike "
                "or, if they are two classes, pass --task classification."
            )


def _only_sort_the_images(folders: np.ndarray, typed: pd.Series, positions: np.ndarray) -> bool:
    """Tell subfolders such as days or cameras from classes."""
    names = set(map(fold_label, folders[pd.notna(folders)]))
    return pd.notna(folders[positions]).any() and names.isdisjoint(map(fold_label, typed))


def _check_no_other_target(
    rows: Rows, answers: list[Answers], typed: pd.Series, positions: np.ndarray, source: str
) -> None:
    """A column of labels that nobody named would be learned from, and give the answer away."""
    labels, first = texts_of(typed, key=fold_label), answers[0]
    not_shown = set(rows.X) - set(first.shown(rows.X.columns))
    for name, column in rows.X.items():
        if (is_empty := missing_labels(column)).all() or not is_empty.any():
            continue
        own = texts_of(column, key=fold_label)
        agrees = (is_empty[positions] | (own[positions] == labels)).all()
        # skuq suggest shows every column but the target's.
        was_the_target = KEY in first.cells and not_shown == {name}
        if agrees and (was_the_target or not set(own[~is_empty]).isdisjoint(labels)):
            raise ValueError(
                f"Column {name!r} of {source} may hold labels. If it does, pass "
                f"{option('target', name)}. If it does not, pass --target {LABEL}."
            )
