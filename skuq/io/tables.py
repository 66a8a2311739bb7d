"""Take the labels and the groups out of a table's cells."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing, missing_labels
from skuq._utils.names import fold
from skuq._utils.notes import note
from skuq.io.cells import read_cells
from skuq.io.header import is_blank
from skuq.io.reading import Columns, ReadOptions, Rows
from skuq.io.totals import count_totals
from skuq.preprocessing.tables.columns import find_columns


def read_table(
    path: Path, options: ReadOptions, labelled: bool, like: Columns | None = None
) -> Rows:
    """Return a table's cells as X, for :class:`~skuq.preprocessing.TableEncoder` to read."""
    if labelled and options.target is None and not options.no_header:
        raise ValueError(
            f"Name the column of {path} that holds the labels with --target. If it has no header, "
            "pass --no-header."
        )
    target: Collection[str] = [options.target] if labelled and options.target else []
    cells = read_cells(path, [*target, *(like.used if like else ())], options)
    # A row of missing values has nothing to predict from. With labels, it gets a note below.
    blank = is_blank(cells) if labelled else is_blank(cells, is_missing)
    if n_totals := count_totals(cells[~blank]):
        totals = np.flatnonzero(~blank)[-n_totals:]
        blank[totals] = True
        note(
            f"The totals of {path}, from {cells.index.name} {cells.index[totals[0]]} on, are "
            "left out."
        )
    rows = Rows(cells[~blank], blanks=(cells.index[blank] - cells.attrs["header"]).tolist())
    if labelled:
        take_labels(rows, options)
    if like is None:
        take_groups(rows, options)
        rows.X = rows.X.drop(columns=find_columns(rows.X, options.drop))
    elif options.no_header and not labelled:
        rows.X = _named_by_place(rows.X, like)
    return rows


def take_labels(rows: Rows, options: ReadOptions) -> None:
    """Move the target's column, by default the last, out of X."""
    (name,) = find_columns(rows.X, [options.target or rows.X.columns[-1]])
    labels = rows.X[name]
    if (unlabelled := missing_labels(labels)).any():
        note(
            f"{unlabelled.sum()} row(s) of {rows.X.attrs['source']} have no label and are left "
            "out; "
            f"the first is on {labels.index.name} {labels.index[unlabelled][0]}."
        )
    rows.X = rows.X[~unlabelled].drop(columns=name)
    rows.target_cells, rows.target = labels[~unlabelled], name


def take_groups(rows: Rows, options: ReadOptions) -> None:
    """Move the column of ``--group``, if there is one, out of X."""
    if options.group is None:
        return
    if fold(options.group) == fold(rows.target):
        raise ValueError("--group and --target name the same column.")
    (name,) = find_columns(rows.X, [options.group])
    rows.X, rows.groups = rows.X.drop(columns=name), rows.X[name].map(fold).to_numpy(dtype=object)


def _named_by_place(cells: pd.DataFrame, like: Columns) -> pd.DataFrame:
    """Name the columns of a file without a header, which may or may not hold the labels."""
    if cells.shape[1] == len(like.given):
        return cells.set_axis(list(like.given), axis=1)
    if cells.shape[1] > len(like.given) and set(like.given) <= set(cells):
        return cells
    raise ValueError(
        f"{cells.attrs['source']} has {cells.shape[1]} columns and no header, and the model was "
        f"fitted on {len(like.given)}."
    )
