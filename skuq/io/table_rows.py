"""Take the labels and the groups out of a table's cells."""

from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.cells import find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import fold
from skuq._utils.notes import note
from skuq._utils.numbers import ASK
from skuq.io.captions import count_subheadings, count_totals, is_blank
from skuq.io.header import Table
from skuq.io.reading import Columns, ReadOptions, Rows
from skuq.io.table_files import read_cells


def read_table(
    path: Path, options: ReadOptions, labelled: bool, like: Columns | None = None
) -> Rows:
    """Return a table's cells as X, for :class:`~skuq.preprocessing.TableEncoder` to read."""
    if labelled and options.target is None and not options.no_header:
        raise ValueError(
            f"Name the column of {path} that holds the labels with --target. If it has no header, "
            "pass --no-header."
        )
    target = [options.target] if labelled and options.target else []
    table = read_cells(path, [*target, *(like.used if like else ())], options)
    rows = data_rows(table, path, options)
    if labelled:
        take_labels(rows, path, options)
    if like is None:
        take_groups(rows, path, options)
    else:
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
        # Where semicolons separate, a point is often no decimal mark.
        decimal=options.decimal or (ASK if table.separator == ";" else None),
    )


def take_labels(rows: Rows, path: Path, options: ReadOptions) -> None:
    """Move the target's column, by default the last, out of X."""
    (name,) = find_columns(rows.X, [options.target or rows.X.columns[-1]], str(path))
    labels = rows.X[name]
    if (unlabelled := missing_labels(labels)).any():
        note(
            f"{unlabelled.sum()} row(s) of {path} have no label and are left out; "
            f"the first is on {labels.index.name} {labels.index[unlabelled][0]}."
        )
    rows.X = rows.X[~unlabelled].drop(columns=name)
    rows.target_cells, rows.target = labels[~unlabelled], name


def take_groups(rows: Rows, path: Path, options: ReadOptions) -> None:
    """Move the column of ``--group``, if there is one, out of X."""
    if options.group is None:
        return
    if fold(options.group) == fold(rows.target):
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
