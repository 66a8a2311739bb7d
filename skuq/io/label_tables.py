"""Give images the labels that tables hold for them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.names import fold, listed
from skuq._utils.notes import note
from skuq.io.cells import read_cells
from skuq.io.header import is_blank
from skuq.io.reading import ReadOptions, Rows, unify_labels
from skuq.io.tables import take_groups, take_labels
from skuq.preprocessing.kinds import has_identifiers_name

_USUAL_TARGETS = ("label", "class", "target", "category")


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


def read_label_tables(
    tables: Sequence[Path], images: Sequence[Path], wanted: Sequence[Path], options: ReadOptions
) -> tuple[Rows, list[Path]]:
    """Return those of the wanted images that have a label, and the tables that name images."""
    index, used = _Index(images), []
    known: dict[Path, tuple[str, object]] = {}
    problems = []
    for table in tables:
        try:
            rows, files = _read_one(table, index, options)
        except ValueError as error:
            problems.append(error)
            continue
        if files is None:
            continue
        used.append(table)
        groups = [None] * len(files) if rows.groups is None else rows.groups
        for (line, cell), label, group in zip(files.items(), rows.labels, groups, strict=True):
            found = index.find(cell, table)
            if len(found) > 1:
                raise ValueError(
                    f"{table}, line {line}: {cell!r} could be {found[0]} or {found[1]}."
                )
            if found and known.setdefault(found[0], (label, group))[0] != label:
                raise ValueError(f"{table}, line {line}: {found[0]} already has another label.")
        if absent := [cell for cell in files if not index.find(cell, table)]:
            note(
                f"{len(absent)} row(s) of {table} name no image and are left out: "
                f"{listed(absent, 3)}."
            )
    if (
        problems
        and not used
        and (options.target or (len(tables) == 1 and tables[0].suffix != ".txt"))
    ):
        raise problems[0]
    paths = [each for each in wanted if each in known]
    if used and (unlabelled := [each for each in wanted if each not in known]):
        note(f"{len(unlabelled)} image(s) have no label and are left out: {unlabelled[0]}")
    subjects = np.array([known[each][1] for each in paths], dtype=object) if options.group else None
    return Rows(
        paths, unify_labels([known[each][0] for each in paths]), subjects, target=options.target
    ), used


def _read_one(table: Path, index: _Index, options: ReadOptions) -> tuple[Rows, pd.Series | None]:
    """Return a table's rows, and its column of file names if it has one."""
    cells = read_cells(table, [options.target] if options.target else [], options)
    rows = Rows(cells[~is_blank(cells)])
    candidates = [name for name in cells if fold(name) != fold(options.target)]
    matches = {
        name: len({cell for cell in map(str, rows.X[name]) if index.find(cell, table)})
        for name in candidates
    }
    if not any(matches.values()):
        return rows, None
    files = max(matches, key=lambda name: matches[name])
    if index.find(files, table) and not options.no_header:
        raise ValueError(
            f"The first row of {table} names an image. If it has no header, pass --no-header."
        )
    if options.target is None:
        others = [name for name in cells if name != files and not has_identifiers_name(name)]
        others = [name for name in others if fold(name) in _USUAL_TARGETS] or others
        if len(others) != 1:
            raise ValueError(f"Name the column of {table} that holds the labels with --target.")
        options = replace(options, target=others[0])
    take_labels(rows, options)
    take_groups(rows, options)
    return rows, rows.X[files]
