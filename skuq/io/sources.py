"""Read whatever the command line calls DATA: a name, a table, an .npz or a folder."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from skuq._utils.names import fold
from skuq.datasets.paper import SOURCES, fetch_images
from skuq.io.arrays import read_npz
from skuq.io.folders import conform_array, read_folder
from skuq.io.reading import MOST_CLASSES, ReadOptions, Rows, check_limit
from skuq.io.tables import column_kinds, read_table

BUNDLED = {
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
    "breast-cancer": datasets.load_breast_cancer,
}
# Labels such as 1.5 may be grades, unless there are many of them with few rows each.
_MOST_GRADES, _FEWEST_ROWS_PER_GRADE = 10, 5
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")

# What further rows must look like: a table's kinds of column, or an array's row shape.
Layout = Mapping[str, str] | tuple[int, ...]


def layout_of(X: np.ndarray | pd.DataFrame) -> Layout:
    return column_kinds(X) if isinstance(X, pd.DataFrame) else X.shape[1:]


def read_training(source: str, options: ReadOptions) -> Rows:
    """Read the rows to learn from."""
    rows = _read_split(source, "train", options, labelled=True, like=None)
    assert rows is not None
    if options.group is not None and rows.groups is None:
        raise ValueError(f"--group names a column, but {source} is not a table.")
    classes = pd.unique(rows.labels)
    check_limit(f"classes in {source}", len(classes), MOST_CLASSES)
    if len(classes) < 2:
        raise ValueError(f"{source} needs at least 2 classes, but holds {classes.tolist()}.")
    numbers = pd.to_numeric(pd.Series(classes).astype(str).str.replace(",", "."), errors="coerce")
    is_fractional = numbers.notna().all() and (numbers % 1).any()
    are_many = len(classes) > max(_MOST_GRADES, len(rows.X) / _FEWEST_ROWS_PER_GRADE)
    if is_fractional and (rows.labels.dtype.kind == "f" or are_many):
        raise ValueError(
            f"The labels of {source} are measurements, such as {classes[0]}, not classes."
        )
    if pd.isna(classes).any():
        raise ValueError(f"The labels of {source} hold NaN.")
    return rows


def read_own_test(source: str, options: ReadOptions, like: Layout) -> Rows | None:
    """Read the test split that comes with the training rows, if there is one."""
    return _read_split(source, "test", options, labelled=True, like=like)


def read_further(source: str, options: ReadOptions, like: Layout, labelled: bool) -> Rows:
    """Read rows to evaluate or predict: a source's test split, or else all of it."""
    rows = _read_split(source, "test", options, labelled, like)
    rows = rows or _read_split(source, "train", options, labelled, like)
    assert rows is not None
    return rows


def match_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Spell labels as the classes are spelled; other labels stay as they are."""
    known = {fold(name): name for name in classes.tolist()}
    matched = [known.get(fold(label), label) for label in labels.tolist()]
    is_uniform = classes.dtype.kind in "biuf" and set(matched) <= set(known.values())
    return np.array(matched, dtype=classes.dtype if is_uniform else object)


def _read_split(
    source: str, split: str, options: ReadOptions, labelled: bool, like: Layout | None
) -> Rows | None:
    path = Path(source).expanduser()
    is_named = source in SOURCES or source in BUNDLED
    if not is_named and not path.exists():
        raise FileNotFoundError(
            f"{source} is no file or folder, nor one of {', '.join([*BUNDLED, *SOURCES])}."
        )
    if not is_named and path.is_file() and path.suffix.lower() in _TABLE_SUFFIXES:
        if isinstance(like, tuple) or options.features:
            raise ValueError(f"{source} is a table, but images or an .npz are needed here.")
        return read_table(path, options, labelled, like) if split == "train" else None
    if isinstance(like, Mapping):
        raise ValueError(f"{source} is not a CSV or TSV file, as the training data is.")

    rows: Rows | None
    if source in SOURCES:
        rows = Rows(*fetch_images(source, split, data_home=options.data_home))
    elif source in BUNDLED:
        rows = Rows(*BUNDLED[source](return_X_y=True)) if split == "train" else None
    elif path.is_dir():
        if like is not None and len(like) == 1 and not options.features:
            raise ValueError(f"{source} is a folder of images, but the training data is a table.")
        folder = _split_folder(path, split)
        return read_folder(folder, options, labelled, like) if folder else None
    elif path.suffix.lower() == ".npz":
        rows = read_npz(path, split, labelled)
    else:
        raise ValueError(f"Cannot read {source}: pass a .csv, .tsv or .npz file, or a folder.")
    if rows and like is not None and rows.X.shape[1:] != like and not options.features:
        if rows.X.dtype != np.uint8 or rows.X.ndim == 2 or len(like) == 1:
            raise ValueError(f"{source} has rows of shape {rows.X.shape[1:]}, not {like}.")
        rows.notes.append(f"{source} is converted from {rows.X.shape[1:]} to {like}.")
        rows.X = conform_array(rows.X, like)
    return rows


def _split_folder(folder: Path, split: str) -> Path | None:
    """Take ``train`` and ``test`` for splits, not classes, if ``train`` has folders of its own."""
    inside = {path.name.casefold(): path for path in folder.iterdir() if path.is_dir()}
    if "train" in inside and any(path.is_dir() for path in inside["train"].glob("[!.]*")):
        return inside.get(split)
    return folder if split == "train" else None
