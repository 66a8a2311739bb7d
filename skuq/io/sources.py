"""Read whatever the command line calls DATA: a name, a table, an .npz or a folder."""

import os
from dataclasses import replace
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.images import is_picture
from skuq._utils.names import fold, fold_label, has_identifiers_name, listed
from skuq._utils.notes import note
from skuq.datasets.paper import SOURCES, fetch_images
from skuq.io.arrays import read_npz
from skuq.io.folders import Folder
from skuq.io.matching import ImageIndex
from skuq.io.pictures import conform_array
from skuq.io.reading import (
    CLASSIFICATION,
    MOST_CLASSES,
    MOST_IMAGE_FILES,
    NOVELTY,
    REGRESSION,
    Columns,
    ReadOptions,
    Rows,
    check_limit,
)
from skuq.io.table_files import is_table
from skuq.io.table_rows import read_table, take_groups
from skuq.io.targets import settle_target

BUNDLED = ("digits", "wine", "breast-cancer")
_GOOD = {"good", "normal", "ok", "pass", "healthy"}

# What further rows must look like: a table's columns, or an array's row shape.
Layout = Columns | tuple[int, ...]


def is_folder(source: str) -> bool:
    path = Path(source).expanduser()
    return source not in (*SOURCES, *BUNDLED) and path.is_dir() and not is_table(path)


def _folder_of_images(cells: pd.DataFrame, path: Path, options: ReadOptions) -> Path | None:
    """Return where the images are that a table names, if they are there or all that it has."""
    dropped = set(map(fold, options.drop))
    first = {name: str(cell) for name, cell in cells.iloc[0].items()}
    first = {name: first[name] for name in first if not (dropped and fold(name) in dropped)}
    if not (files := [name for name, cell in first.items() if is_picture(cell)]):
        return None
    # isfile, unlike Path's method, takes a text that is too long for a name.
    if os.path.isfile(image := path.parent / first[files[0]]):  # noqa: PTH113
        if image.resolve().is_relative_to(path.parent.resolve()):
            return path.parent
        images = (path.parent / str(cell) for cell in cells[files[0]] if is_picture(str(cell)))
        return Path(os.path.commonpath([each.resolve().parent for each in images]))
    near = (each for pattern in ("*", "*/*") for each in path.parent.glob(pattern))
    is_below = ImageIndex(list(islice(near, MOST_IMAGE_FILES))).find(first[files[0]], path)
    others = (name for name in first if name not in files and fold(name) != fold(options.group))
    return path.parent if is_below or all(map(has_identifiers_name, others)) else None


def read_training(source: str, options: ReadOptions) -> Rows:
    """Read the rows of a study, which have one target."""
    rows = settled(read_unsettled(source, options), source, options)
    if rows.y_names and rows.task == CLASSIFICATION:
        raise ValueError(
            f"The rows of {source} have several labels, and a study scores one. Name one column "
            "with --target, or pass --task classification to make a class of each combination."
        )
    if names := [] if rows.beside is None else list(filterfalse(has_identifiers_name, rows.beside)):
        note(f"A study learns from the images alone, and not from {listed(names)}.")
    return rows


def read_good(source: str, options: ReadOptions) -> Rows:
    """Read rows that are all meant to be good ones, and so need no labels."""
    rows = read_unsettled(source, replace(options, keeps_pool=True, may_lack_labels=True))
    labels = pd.DataFrame(rows.y if rows.target_cells is None else rows.target_cells)
    kinds = sorted(set(map(fold_label, labels.stack().dropna())))
    is_partly = bool(kinds) and not rows.is_labelled.all()
    may_be_days = rows.files and not (rows.targets or is_partly or _GOOD.intersection(kinds))
    if len(kinds := kinds + ["no label"] * is_partly) > 1 and not may_be_days:
        raise ValueError(
            f"--task novelty learns from good examples alone, and {source} holds {listed(kinds)}. "
            "Pass only the good ones, or leave out --task to learn all of these as classes."
        )
    if len(kinds) > 1:
        note(f"The images in all the subfolders of {source} are taken for good: {listed(kinds)}.")
    _take_groups(rows, source, options)
    return replace(rows, y=np.full(len(rows.X), None), target_cells=None, task=NOVELTY)


def read_unsettled(source: str, options: ReadOptions) -> Rows:
    """Read the rows to learn from, with their labels as they are written."""
    rows = _read_source(source, "train", options, labelled=True, like=None)
    if rows is None:
        raise ValueError(f"{source} holds no labelled images to learn from.")
    return rows


def settled(rows: Rows, source: str, options: ReadOptions) -> Rows:
    """Take out the groups, read the labels as classes or numbers, and check that they differ."""
    _take_groups(rows, source, options)
    _settle(rows, source, options, is_training=True)
    values = pd.unique(rows.labels[rows.is_labelled].ravel())
    if rows.task == CLASSIFICATION:
        check_limit(f"classes in {source}", len(values), MOST_CLASSES)
    if len(values) < 2:
        kind = "classes" if rows.task == CLASSIFICATION else "different values of its target"
        more = " Label more rows: skuq suggest chooses them."
        if rows.is_labelled.all():
            more = " If those are all good examples, pass --task novelty."
        raise ValueError(f"{source} needs at least 2 {kind}, but holds {values.tolist()}.{more}")
    return rows


def _take_groups(rows: Rows, source: str, options: ReadOptions) -> None:
    if isinstance(rows.X, pd.DataFrame):
        take_groups(rows, Path(source), options)
    if options.group is not None and rows.groups is None:
        raise ValueError(f"--group names a column, but {source} is not a table.")


def read_own_test(source: str, options: ReadOptions, like: Layout) -> Rows | None:
    """Read the test split that comes with the training rows, if there is one."""
    return _read_split(source, "test", options, labelled=True, like=like)


def read_further(
    source: str, options: ReadOptions, like: Layout, labelled: bool, split: str = "test"
) -> Rows:
    """Read more rows like a model's own: a source's test split, or else all of it."""
    rows = _read_split(source, split, options, labelled, like)
    rows = rows or _read_split(source, "train", options, labelled, like)
    if rows is None:
        raise ValueError(f"{source} holds no labelled images.")
    return rows


def read_to_predict(source: str, options: ReadOptions, like: Layout) -> Rows:
    """Read every row of a table or image of a folder; of arrays, the test split if there is one."""
    lists_images = is_table(Path(source).expanduser()) and not isinstance(like, Columns)
    if not (is_folder(source) or lists_images):
        return read_further(source, options, like, labelled=False)
    rows = _read_split(source, "all", options, False, like)
    assert rows is not None
    return rows


def match_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Spell labels as the classes are spelled; other labels stay as they are."""
    exact = {str(name): name for name in classes.tolist()}
    known = {fold_label(name): name for name in classes.tolist()}
    matched = [
        exact.get(str(label), known.get(fold_label(label), label)) for label in labels.tolist()
    ]
    is_uniform = classes.dtype.kind in "biuf" and set(matched) <= set(known.values())
    return np.array(matched, dtype=classes.dtype if is_uniform else object)


def _read_split(
    source: str, split: str, options: ReadOptions, labelled: bool, like: Layout | None
) -> Rows | None:
    rows = _read_source(source, split, options, labelled, like)
    if rows is not None and labelled:
        _settle(rows, source, options, is_training=False)
    return rows


def _settle(rows: Rows, source: str, options: ReadOptions, is_training: bool) -> None:
    if rows.target_cells is not None or source.lower().endswith(".npz"):
        settle_target(rows, options, source, is_training)
    elif options.task == REGRESSION:
        raise ValueError(
            f"{source} holds classes. --task regression needs numbers in a table or an .npz."
        )


def _read_bundled(name: str) -> Rows:
    from sklearn import datasets

    return Rows(*getattr(datasets, f"load_{name.replace('-', '_')}")(return_X_y=True))


def _read_source(
    source: str, split: str, options: ReadOptions, labelled: bool, like: Layout | None
) -> Rows | None:
    path = Path(source).expanduser()
    is_named = source in SOURCES or source in BUNDLED
    if not is_named and not path.exists():
        raise FileNotFoundError(
            f"{source} is no file or folder, nor one of {', '.join([*BUNDLED, *SOURCES])}."
        )
    if not is_named and is_table(path):
        if split == "test" and isinstance(like, Columns):
            return None
        table = read_table(path, options, labelled, like if isinstance(like, Columns) else None)
        if isinstance(like, Columns):
            return table
        if (
            len(table.X)
            and not options.scores
            and (folder := _folder_of_images(table.X, path, options))
        ):
            return Folder(folder, table=path).read(split, options, labelled, like)
        if like is not None:
            raise ValueError(f"{source} is a table, but images or an .npz are needed here.")
        return table
    if isinstance(like, Columns):
        raise ValueError(f"{source} is not a table, as the training data is.")

    rows: Rows | None
    if is_folder(source):
        if like is not None and len(like) == 1 and not options.as_paths:
            raise ValueError(f"{source} is a folder of images, but the training data is a table.")
        return Folder(path).read(split, options, labelled, like)
    if source in SOURCES:
        rows = Rows(*fetch_images(source, split, data_home=options.data_home))
    elif source in BUNDLED:
        rows = _read_bundled(source) if split == "train" else None
    elif path.suffix.lower() == ".npz":
        rows = read_npz(path, split, labelled, options.may_lack_labels)
    else:
        raise ValueError(
            f"Cannot read {source}: pass a .csv, .tsv, .xlsx, .parquet, .jsonl or .npz file, or a "
            "folder."
        )
    if rows and like is not None and rows.X.shape[1:] != like and not options.as_paths:
        if rows.X.dtype != np.uint8 or rows.X.ndim == 2 or len(like) == 1:
            raise ValueError(f"{source} has rows of shape {rows.X.shape[1:]}, not {like}.")
        note(f"{source} is converted from {rows.X.shape[1:]} to {like}.")
        rows.X = conform_array(rows.X, like)
    return rows
