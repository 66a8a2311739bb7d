"""Read whatever the command line calls DATA: a name, a table, an .npz or a folder."""

from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.images import is_picture
from skuq._utils.names import fold, fold_label, has_identifiers_name
from skuq._utils.notes import note
from skuq.datasets.paper import SOURCES, fetch_images
from skuq.io.arrays import read_npz
from skuq.io.folders import Folder
from skuq.io.pictures import conform_array
from skuq.io.reading import (
    CLASSIFICATION,
    MOST_CLASSES,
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
_MOST_COLUMNS_IN_A_LIST = 4

# What further rows must look like: a table's columns, or an array's row shape.
Layout = Columns | tuple[int, ...]


def is_folder(source: str) -> bool:
    path = Path(source).expanduser()
    return source not in (*SOURCES, *BUNDLED) and path.is_dir() and not is_table(path)


def _lists_images(cells: pd.DataFrame, group: str | None) -> bool:
    """Tell whether a table holds nothing to learn from but the names of image files."""
    files = [
        name
        for name in cells.columns[:_MOST_COLUMNS_IN_A_LIST]
        if is_picture(str(cells[name].iloc[0]))
    ]
    others = [name for name in cells.columns.tolist() if group and fold(name) == fold(group)]
    return bool(files) and all(
        name in files or has_identifiers_name(name) or name in others for name in cells
    )


def read_training(source: str, options: ReadOptions) -> Rows:
    """Read the rows to learn from."""
    return settled(read_unsettled(source, options), source, options)


def read_unsettled(source: str, options: ReadOptions) -> Rows:
    """Read the rows to learn from, with their labels as they are written."""
    rows = _read_source(source, "train", options, labelled=True, like=None)
    if rows is None:
        raise ValueError(f"{source} holds no labelled images to learn from.")
    return rows


def settled(rows: Rows, source: str, options: ReadOptions) -> Rows:
    """Take out the groups, read the labels as classes or numbers, and check that they differ."""
    if isinstance(rows.X, pd.DataFrame):
        take_groups(rows, Path(source), options)
    if options.group is not None and rows.groups is None:
        raise ValueError(f"--group names a column, but {source} is not a table.")
    _settle(rows, source, options, is_training=True)
    values = pd.unique(rows.labels[rows.is_labelled].ravel())
    if rows.task == CLASSIFICATION:
        check_limit(f"classes in {source}", len(values), MOST_CLASSES)
    if len(values) < 2:
        kind = "classes" if rows.task == CLASSIFICATION else "different values of its target"
        more = "" if rows.is_labelled.all() else " Label more rows: skuq suggest chooses them."
        raise ValueError(f"{source} needs at least 2 {kind}, but holds {values.tolist()}.{more}")
    return rows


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
    if not is_folder(source):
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
        if (
            labelled
            and len(table.X)
            and not isinstance(like, Columns)
            and _lists_images(table.X, options.group)
        ):
            return Folder(path.parent, table=path).read(split, options, labelled, like)
        if like is not None and not isinstance(like, Columns):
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
