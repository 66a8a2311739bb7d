"""Give images the labels that tables hold for them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from skuq._utils.names import fold, fold_label, listed
from skuq._utils.notes import note
from skuq.io.cells import read_cells
from skuq.io.header import is_blank
from skuq.io.reading import ReadOptions, Rows
from skuq.io.tables import take_groups, take_labels
from skuq.preprocessing.tables.kinds import has_identifiers_name

_USUAL_TARGETS = ("label", "class", "target", "category")
_CHARACTERS_TO_SEARCH = 2**16
_CELL = re.compile(r"[^,;|\s\"]+(?: [^,;|\s\"]+)*")


class _Index:
    """Find an image by any end of its path, with or without its suffix."""

    def __init__(self, images: Sequence[Path]) -> None:
        self.by_name = defaultdict(list)
        for image in images:
            for name in {fold(image.name), fold(image.stem)}:
                self.by_name[name].append(image)

    def find(self, cell: object, table: Path) -> list[Path]:
        *folders, name = (fold(part) for part in str(cell).replace("\\", "/").split("/"))
        found = self.by_name.get(name, [])
        # Among namesakes, take those in the written folders, beside the table, or named like it.
        for hint in [*reversed(folders), fold(table.parent.name), *fold(table.stem).split("_")]:
            if len(found) > 1:
                found = [each for each in found if hint in map(fold, each.parts)] or found
        return found


class _Label(NamedTuple):
    cell: object
    group: object
    place: str


def read_label_tables(
    tables: Sequence[Path], images: Sequence[Path], wanted: Sequence[Path], options: ReadOptions
) -> tuple[Rows, list[Path]]:
    """Return those of the wanted images that have a label, and the tables that name images."""
    index, problems = _Index(images), []
    known: dict[Path, _Label] = {}
    used: dict[Path, pd.Series] = {}
    for table in tables:
        try:
            cells = read_cells(table, [options.target] if options.target else [], options)
        except ValueError as error:
            if _lists_labels(table, index, options):
                raise
            problems.append(error)
            continue
        if (
            target := _add_labels(known, cells[~is_blank(cells)], table, index, options)
        ) is not None:
            used[table] = target
    if not used:
        if problems and (options.target or (len(tables) == 1 and tables[0].suffix != ".txt")):
            raise problems[0]
        return Rows([]), []
    paths = [each for each in wanted if each in known]
    if unlabelled := [each for each in wanted if each not in known]:
        note(f"{len(unlabelled)} image(s) have no label and are left out: {unlabelled[0]}")
    labels = pd.DataFrame([known[each] for each in paths], columns=_Label._fields, dtype=object)
    first = next(iter(used.values()))
    cells = (
        labels["cell"].set_axis(labels["place"]).rename_axis(first.index.name).rename(first.name)
    )
    cells.attrs["separator"] = first.attrs["separator"]
    subjects = labels["group"].to_numpy() if options.group else None
    return Rows(paths, groups=subjects, target=str(first.name), target_cells=cells), list(used)


def _lists_labels(table: Path, index: _Index, options: ReadOptions) -> bool:
    """Tell whether a file that cannot be read names images, and has more to say of them."""
    with table.open(encoding=options.encoding, errors="replace") as file:
        lines = file.read(_CHARACTERS_TO_SEARCH).replace("\0", "").splitlines()
    rows = [_CELL.findall(line) for line in lines]
    # A README may mention an image. A list of labels has one on most of its lines.
    n_naming = sum(len(row) > 1 and any(index.find(cell, table) for cell in row) for row in rows)
    return n_naming >= max(1, sum(map(bool, rows)) / 2)


def _add_labels(
    known: dict[Path, _Label], cells: pd.DataFrame, table: Path, index: _Index, options: ReadOptions
) -> pd.Series | None:
    """Enter a table's labels in ``known``. Return its target, unless it labels no image."""
    found = {
        name: {cell: index.find(cell, table) for cell in set(map(str, cells[name]))}
        for name in cells
        if fold(name) != fold(options.target)
    }
    matches = {name: sum(map(bool, images.values())) for name, images in found.items()}
    # A bare list of files, such as a split's, holds no labels.
    if not any(matches.values()) or cells.shape[1] == 1:
        return None
    files = max(matches, key=lambda name: matches[name])
    if index.find(files, table) and not options.no_header:
        raise ValueError(
            f"The first row of {table} names an image. If it has no header, pass --no-header."
        )
    rows = Rows(cells)
    take_labels(rows, replace(options, target=options.target or _target(cells, files, table)))
    take_groups(rows, options)
    assert rows.target_cells is not None
    groups = [None] * len(rows.X) if rows.groups is None else rows.groups
    absent = []
    for (line, cell), label, group in zip(
        rows.X[files].items(), rows.target_cells, groups, strict=True
    ):
        images, entry = found[files][str(cell)], _Label(label, group, f"{line} of {table}")
        if not images:
            absent.append(cell)
        elif len(images) > 1:
            raise ValueError(f"{table}, line {line}: {cell!r} could be {images[0]} or {images[1]}.")
        elif fold_label(known.setdefault(images[0], entry).cell) != fold_label(label):
            raise ValueError(f"{table}, line {line}: {images[0]} already has another label.")
    if absent:
        note(
            f"{len(absent)} row(s) of {table} name no image and are left out: {listed(absent, 3)}."
        )
    return rows.target_cells


def _target(cells: pd.DataFrame, files: str, table: Path) -> str:
    others = [name for name in cells if name != files and not has_identifiers_name(name)]
    others = [name for name in others if fold(name) in _USUAL_TARGETS] or others
    if len(others) != 1:
        raise ValueError(f"Name the column of {table} that holds the labels with --target.")
    return str(others[0])
