"""Give images the labels, groups and further cells that tables hold for them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.images import is_picture
from skuq._utils.names import fold, fold_label, has_identifiers_name, listed
from skuq._utils.notes import note
from skuq._utils.numbers import Numbers
from skuq.io.answers import named_lines
from skuq.io.header import NoColumnError, Table
from skuq.io.matching import NOT_FOUND, ImageIndex
from skuq.io.reading import LABEL, NOVELTY, ReadOptions, Rows
from skuq.io.row_keys import KEY
from skuq.io.several_labels import yes_or_no
from skuq.io.table_files import format_of, read_cells
from skuq.io.table_rows import data_rows, take_groups, take_labels

_USUAL_TARGETS = ("label", "labels", "class", "target", "category")
_OF_SKUQS_FILES = {KEY, "novelty", "uncertainty"}
_FEW_CLASSES = 10
# Such a file may as well be a README or a licence.
_ANY_TEXT = (".txt", ".dat", ".data")


def read_image_tables(
    tables: Sequence[Path],
    images: Sequence[Path],
    wanted: Sequence[Path],
    options: ReadOptions,
    labelled: bool,
    is_optional: bool = False,
) -> tuple[Rows, np.ndarray, list[Path]]:
    """Return the wanted images' rows, which of them a table has, and the tables that are used.

    A faulty table that ``is_optional`` is passed over.
    """
    index, problems, used = ImageIndex(images), [], {}
    for path in tables:
        try:
            is_named = labelled and not options.may_lack_labels
            table = read_cells(path, options.targets if is_named else (), options)
        except ValueError as error:
            may_be_other = format_of(path) in _ANY_TEXT or isinstance(error, NoColumnError)
            if not (may_be_other or is_optional):
                raise
            problems.append(error)
            continue
        try:
            if rows := _rows_of(table, path, index, options, labelled):
                used[path] = rows
        except ValueError as error:
            if not is_optional:
                raise
            note(f"Nothing is taken from one file. {error}")
    if not used:
        if problems and labelled and options.target:
            raise problems[0]
        return Rows(list(wanted)), np.zeros(len(wanted), dtype=bool), []
    for problem in problems:
        note(f"Nothing is taken from one file. {problem}")
    return *_joined(list(used.values()), wanted), list(used)


def _joined(parts: list[Rows], wanted: Sequence[Path]) -> tuple[Rows, np.ndarray]:
    """Give each image its first line that has a label, or else its first line."""
    first, images = parts[0], pd.Series([path for each in parts for path in each.paths or ()])
    cells = pd.concat([each.X for each in parts])
    labels = pd.DataFrame(index=cells.index)
    if first.targets:
        named = (each.target_cells for each in parts if each.target_cells is not None)
        labels = pd.concat([each.set_axis(first.targets, axis=1) for each in named])
    is_labelled = labels.notna().any(axis=1).to_numpy()
    said = labels.map(fold_label).reset_index(drop=True).set_axis(range(labels.shape[1]), axis=1)
    said = said.assign(image=images)[is_labelled].drop_duplicates()
    for place in said.index[said.duplicated("image")][:1]:
        line = f"{cells.index.name} {cells.index[place]}"
        raise ValueError(f"{images[place]} has a second label on {line}. Correct one of them.")
    images = images.iloc[np.argsort(~is_labelled, kind="stable")].drop_duplicates()
    places = np.append(images.index, NOT_FOUND)[pd.Index(images).get_indexer(wanted)]

    def of_wanted(table: pd.DataFrame, empty: str | None) -> pd.DataFrame:
        values = np.vstack([table.to_numpy(object, na_value=empty), [[empty] * table.shape[1]]])
        lines = pd.Index(np.append(table.index, "")[places], name=table.index.name)
        return pd.DataFrame(values[places], lines, table.columns, dtype=object)

    rows = Rows(list(wanted), beside=of_wanted(cells, ""), decimal=first.decimal)
    if first.targets:
        rows.target_cells = of_wanted(labels, None)
    if first.groups is not None:
        rows.groups = np.concatenate([*(each.groups for each in parts), [None]])[places]
    return rows, places != NOT_FOUND


def _rows_of(
    read: Table, table: Path, index: ImageIndex, options: ReadOptions, labelled: bool
) -> Rows | None:
    """Return a table's lines with their images as ``paths``, unless it is not about these."""
    cells, names = read.cells, set(map(fold, read.cells))
    others = [name for name in cells if fold(name) not in map(fold, options.targets)]
    # A bare list of files, such as a split's, holds no labels. skuq's own files hold no data.
    if (labelled and len(names) == 1) or (not labelled and names & _OF_SKUQS_FILES):
        return None
    if (files := index.naming_column(cells[others], table)) is None:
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
    if labelled:
        target, *further = options.targets or _targets(cells, files, table, options)
        named = replace(options, target=target, further_targets=tuple(further), keeps_pool=True)
        take_labels(rows, table, named)
    take_groups(rows, table, options)
    images = [found[str(cell)] for cell in rows.X[files]]
    for (line, cell), each in zip(rows.X[files].items(), images, strict=True):
        if len(each) > 1:
            raise ValueError(f"{table}, line {line}: {cell!r} could be {each[0]} or {each[1]}.")
    is_found = np.array(list(map(bool, images)), dtype=bool)
    if len(absent := rows.X[files][~is_found]):
        note(
            f"{len(absent)} row(s) of {table} name no image and are left out: {listed(absent, 3)}."
        )
    rows = replace(rows.only(is_found), paths=[each[0] for each in images if each])
    # Further columns of files, such as masks, are no cells to learn from.
    further = [
        n for n in rows.X if n != files and not any(map(is_picture, map(str, rows.X[n][:9])))
    ]
    rows.X = named_lines(rows.X[[] if names & _OF_SKUQS_FILES else further], str(table))
    if rows.target_cells is not None:
        rows.target_cells = named_lines(rows.target_cells, str(table))
    return rows


def _targets(cells: pd.DataFrame, files: str, table: Path, options: ReadOptions) -> list[str]:
    told = set(map(fold, [options.group or "", *options.drop]))
    others = [
        n for n in cells if n != files and not has_identifiers_name(n) and fold(n) not in told
    ]
    if len(usual := [name for name in others if fold(name) in _USUAL_TARGETS]) == 1:
        return usual
    are_labels = len(others) == 1 or (others and yes_or_no(cells[others]) is not None)
    if options.may_lack_labels and len(others) == 1 and Numbers(cells[others]).is_plain[0]:
        # Where the labels are yet to come, many numbers may as well be something to learn from.
        are_labels = cells[others[0]].nunique() <= _FEW_CLASSES
    if options.task == NOVELTY or (options.may_lack_labels and not others):
        return [LABEL]
    if not are_labels:
        none = f" If it has none yet, pass --target {LABEL}." * options.may_lack_labels
        raise ValueError(f"Name the column of {table} that holds the labels with --target.{none}")
    return others
