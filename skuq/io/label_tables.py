"""Give images the labels that tables hold for them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.names import fold, fold_label, has_identifiers_name, listed
from skuq._utils.notes import note
from skuq.io.header import NoColumnError, Table
from skuq.io.matching import ImageIndex
from skuq.io.reading import ReadOptions, Rows
from skuq.io.table_files import format_of, read_cells
from skuq.io.table_rows import data_rows, take_groups, take_labels

_USUAL_TARGETS = ("label", "class", "target", "category")
# Such a file may as well be a README or a licence.
_ANY_TEXT = (".txt", ".dat", ".data")


class _Label(NamedTuple):
    cells: tuple[object, ...]
    group: object
    place: str


def read_label_tables(
    tables: Sequence[Path], images: Sequence[Path], wanted: Sequence[Path], options: ReadOptions
) -> tuple[Rows, list[Path]]:
    """Return the wanted images with their labels, and the tables that name images."""
    index, problems = ImageIndex(images), []
    known: dict[Path, _Label] = {}
    used: dict[Path, Rows] = {}
    for path in tables:
        try:
            table = read_cells(path, options.targets, options)
        except ValueError as error:
            if format_of(path) not in _ANY_TEXT and not isinstance(error, NoColumnError):
                raise
            problems.append(error)
            continue
        if rows := _add_labels(known, table, path, index, options):
            used[path] = rows
    if not used:
        if problems and options.target:
            raise problems[0]
        return Rows([]), []
    for problem in problems:
        note(f"No labels are taken from one file. {problem}")
    paths = [each for each in wanted if each in known or options.keeps_pool]
    if unlabelled := [each for each in wanted if each not in known and not options.keeps_pool]:
        note(f"{len(unlabelled)} image(s) have no label and are left out: {unlabelled[0]}")
    first = next(iter(used.values()))
    none = _Label((None,) * len(first.targets), None, "")
    labels = [known.get(each, none) for each in paths]
    lines = pd.Index([each.place for each in labels], name=first.X.index.name)
    cells = pd.DataFrame([[*each.cells] for each in labels], lines, first.targets, dtype=object)
    subjects = np.array([each.group for each in labels], dtype=object) if options.group else None
    rows = replace(first, X=paths, groups=subjects, target_cells=cells)
    return rows, list(used)


def _add_labels(
    known: dict[Path, _Label], read: Table, table: Path, index: ImageIndex, options: ReadOptions
) -> Rows | None:
    """Enter a table's labels in ``known``. Return its rows, unless it labels no image."""
    cells = read.cells
    others = [name for name in cells if fold(name) not in map(fold, options.targets)]
    # A bare list of files, such as a split's, holds no labels.
    if cells.shape[1] == 1 or (files := index.naming_column(cells[others], table)) is None:
        return None
    found = {cell: index.find(cell, table) for cell in set(map(str, cells[files]))}
    # A README may mention an image. A list of labels has one on most of its lines.
    if sum(map(bool, found.values())) < len(read.uneven):
        return None
    if index.find(files, table) and not options.no_header:
        raise ValueError(
            f"The first row of {table} names an image. If it has no header, pass --no-header."
        )
    rows = data_rows(read, table, options)
    target = options.target or _target(cells, files, table)
    take_labels(rows, table, replace(options, target=target))
    rows = rows.only(rows.is_labelled)
    take_groups(rows, table, options)
    assert rows.target_cells is not None
    groups = [None] * len(rows.X) if rows.groups is None else rows.groups
    absent = []
    for (line, cell), label, group in zip(
        rows.X[files].items(), rows.target_cells.itertuples(index=False), groups, strict=True
    ):
        images, entry = found[str(cell)], _Label(label, group, f"{line} of {table}")
        if not images:
            absent.append(cell)
        elif len(images) > 1:
            raise ValueError(f"{table}, line {line}: {cell!r} could be {images[0]} or {images[1]}.")
        elif _folded(known.setdefault(images[0], entry)) != _folded(entry):
            raise ValueError(f"{table}, line {line}: {images[0]} already has another label.")
    if absent:
        note(
            f"{len(absent)} row(s) of {table} name no image and are left out: {listed(absent, 3)}."
        )
    return rows


def _folded(label: _Label) -> list[str]:
    return list(map(fold_label, label.cells))


def _target(cells: pd.DataFrame, files: str, table: Path) -> str:
    others = [name for name in cells if name != files and not has_identifiers_name(name)]
    others = [name for name in others if fold(name) in _USUAL_TARGETS] or others
    if len(others) != 1:
        raise ValueError(f"Name the column of {table} that holds the labels with --target.")
    return str(others[0])
