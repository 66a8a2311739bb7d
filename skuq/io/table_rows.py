"""Take the labels and the groups out of a table's cells."""

from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.cells import find_columns
from skuq._utils.missing import typed_as_missing
from skuq._utils.names import fold, near_names
from skuq._utils.notes import note
from skuq._utils.numbers import ASK
from skuq.io.captions import count_subheadings, count_totals, is_blank
from skuq.io.header import NoColumnError, Table
from skuq.io.reading import LABEL, Columns, ReadOptions, Rows
from skuq.io.row_keys import KEY
from skuq.io.several_labels import as_one_cell
from skuq.io.table_files import read_cells

# The columns that skuq writes beside those that hold its predictions.
_BESIDE_A_GUESS = {
    LABEL: {"probability", "uncertainty", "label_set", "novel", "novelty", "accept", "source"},
    "prediction": {"low", "high", "novel", "novelty"},
}


def read_table(
    path: Path, options: ReadOptions, labelled: bool, like: Columns | None = None
) -> Rows:
    """Return a table's cells as X, for :class:`~skuq.preprocessing.TableEncoder` to read."""
    if labelled and not (options.target or options.no_header or options.may_lack_labels):
        raise ValueError(
            f"Name the column of {path} that holds the labels with --target, or give them with "
            "--labels. If it has no header, pass --no-header. If all its rows are good ones, pass "
            "--task novelty."
        )
    wanted = [*(options.targets if labelled else ()), *(like.used if like else ())]
    try:
        table = read_cells(path, wanted, options)
    except NoColumnError:
        if not options.may_lack_labels:
            raise
        table = read_cells(path, [], options)
    rows = data_rows(table, path, options)
    if labelled:
        take_labels(rows, path, options)
    if like is not None:
        rows.X = (
            _named_by_place(rows.X, like, path) if options.no_header and not labelled else rows.X
        )
        find_columns(rows.X, like.used, str(path))
    return rows


def data_rows(table: Table, path: Path, options: ReadOptions) -> Rows:
    """Return the table without its blank rows, a second header and totals."""
    if table.uneven and not options.row_by_row:
        raise ValueError(f"{path}, {next(iter(table.uneven.values()))}")
    blank, lines = is_blank(table.cells), table.cells.index
    filled, positions = table.cells[~blank], np.flatnonzero(~blank)
    if n_rows := count_subheadings(filled) if table.header_line else 0:
        blank[positions[:n_rows]] = True
        last = f"{lines.name} {lines[positions[n_rows - 1]]}"
        note(f"The header of {path} goes on to {last}. Its further rows are left out.")
    if n_rows := count_totals(filled):
        blank[positions[-n_rows:]] = True
        note(
            f"The totals of {path}, from {lines.name} {lines[positions[-n_rows]]} on, are left out."
        )
    return Rows(
        table.cells[~blank],
        blanks=lines[blank].tolist(),
        header_line=table.header_line,
        uneven=table.uneven,
        decimal=told_decimal(table, options),
    )


def told_decimal(table: Table, options: ReadOptions) -> str | None:
    # Where semicolons separate, a point is often no decimal mark.
    return options.decimal or (ASK if table.separator == ";" else None)


def take_labels(rows: Rows, path: Path, options: ReadOptions) -> None:
    """Move the targets' columns out of X. A cell that holds no label becomes None."""
    wanted = options.targets or [LABEL if options.may_lack_labels else rows.X.columns[-1]]
    if options.may_lack_labels:
        present = set(map(fold, rows.X))
        absent = [name for name in wanted if fold(name) not in present]
        for name in (name for name in absent if options.target and near_names(name, rows.X)):
            note(f"{path} has no column {name!r} yet.{near_names(name, rows.X)}")
        rows.X = rows.X.assign(**dict.fromkeys(absent))
    labels = rows.X[find_columns(rows.X, wanted, str(path))].astype(object)
    labels = labels.apply(lambda cells: pd.Series(map(as_one_cell, cells), cells.index, object))
    refuse_guesses(rows.X, list(labels), path)
    rows.X = rows.X.drop(columns=labels.columns)
    is_empty = [typed_as_missing(labels[n], str(path), options.keeps_pool) for n in labels]
    rows.target_cells = labels.mask(np.transpose(is_empty), None)
    if (unlabelled := ~rows.is_labelled).any() and not options.keeps_pool:
        note(
            f"{unlabelled.sum()} row(s) of {path} have no label and are left out; "
            f"the first is on {labels.index.name} {labels.index[unlabelled][0]}."
        )
        rows.X, rows.target_cells = rows.X[~unlabelled], rows.target_cells[~unlabelled]


def refuse_guesses(cells: pd.DataFrame, targets: list[str], path: Path) -> None:
    """Refuse skuq's own predictions as labels, since a model would learn to believe itself."""
    names = set(map(fold, cells))
    # A file of rows to label has a probability too, but its label is for a person to fill in.
    for target in () if KEY in names else targets:
        if len(_BESIDE_A_GUESS.get(fold(target).partition("(")[0], set()) & names) > 1:
            raise ValueError(
                f"Column {target!r} of {path} holds skuq's own predictions, and only a person's "
                "answers are labels. Copy the answers that a person gave or checked into a new "
                "column, and name that with --target. skuq suggest writes a file to fill in."
            )


def take_groups(rows: Rows, path: Path, options: ReadOptions) -> None:
    """Move the column of ``--group``, if there is one, out of X."""
    if options.group is None:
        return
    if fold(options.group) in map(fold, rows.targets):
        raise ValueError("--group and --target name the same column.")
    (name,) = find_columns(rows.X, [options.group], str(path))
    rows.X, rows.groups = rows.X.drop(columns=name), rows.X[name].map(fold).to_numpy(dtype=object)


def _named_by_place(cells: pd.DataFrame, like: Columns, path: Path) -> pd.DataFrame:
    """Name the columns of a file without a header, which may or may not hold the labels."""
    if cells.shape[1] == len(like.given):
        return cells.set_axis(list(like.given), axis=1)
    if cells.shape[1] > len(like.given) and set(like.given) <= set(cells):
        return cells
    raise ValueError(
        f"{path} has {cells.shape[1]} columns and no header, and the model was "
        f"fitted on {len(like.given)}."
    )
