"""Read a target as classes or as numbers, and ask where it could be either."""

import re

import numpy as np
import pandas as pd

from skuq._utils.cells import cells_of, texts_of
from skuq._utils.missing import check_labels, missing_labels
from skuq._utils.names import listed, words_of
from skuq._utils.notes import note
from skuq._utils.numbers import ASK, Numbers
from skuq.io.reading import (
    CLASSIFICATION,
    LABEL,
    MOST_CLASSES,
    REGRESSION,
    ReadOptions,
    Rows,
    check_limit,
    doubtful_labels,
    unify_labels,
)
from skuq.io.several_labels import as_classes, listed_labels, yes_or_no

# Class codes count from 0 or 1. A few may skip numbers; many must also be about equally common.
_FEW_CODES, _LARGEST_RATIO_OF_CLASS_SIZES = 10, 5
_SHORTEST_SCALE, _USUAL_RATINGS = 4, {1, 2, 3, 4, 5}
# Up to so many values may be levels of a dose or the like, if they repeat.
_MOST_LEVELS = 20
_NAME_OF_CLASSES = re.compile(
    r"(^|[\W_])(class|category|cluster|diagnosis|digit|group|kind|label|species|type)"
    r"(es|s|[\W_]?(id|code))?$"
)
_NAME_OF_AN_AMOUNT = re.compile(
    r"^(n|num|number)[\W_]|(^|[\W_])(count|grade|quality|rating|score|stars)s?($|[\W_])"
)
# A column without a header is named by its place.
_NAME_OF_ANY_TARGET = re.compile(r"y|target|outcome|output|\d+")
_ONE_OF_CLASSES = (
    "Several targets must all be numbers, or all be yes or no. For other classes, fit a model for "
    "each column, and leave out the others with --drop."
)


def settle_target(rows: Rows, options: ReadOptions, source: str, is_training: bool) -> None:
    """Give the rows their task, and a y of that kind."""
    cells = rows.target_cells
    if cells is None:
        is_labelled = ~missing_labels(rows.labels) | (not options.keeps_pool)
        check_labels(rows.labels[is_labelled], f"The y of {source}")
        cells = pd.DataFrame({"y": pd.Series(rows.labels)[is_labelled]}).rename_axis("row")
        cells = cells.reindex(range(len(rows.labels)))
    columns = [column.dropna() for _, column in cells.items()]
    if empty := [column.name for column in columns if column.empty]:
        raise ValueError(f"No row of {source} has a label under {empty[0]!r}.")
    if is_training and (marks := _several_labels(cells, options, source)) is not None:
        return _settle_labels(rows, marks, source)
    task = options.task or CLASSIFICATION
    if is_training and options.task is None:
        task = _task_of(columns[0], rows, source, options) if len(columns) == 1 else REGRESSION
    if task == REGRESSION:
        y = np.full(cells.shape[::-1], np.nan)
        with cells_of(source):
            for values, column in zip(y, columns, strict=True):
                values[cells[column.name].notna()] = _read_numbers(rows, column, options)
        rows.y, rows.y_names = (y.T, rows.targets) if len(y) > 1 else (y[0], [])
    elif len(columns) > 1:
        raise ValueError(f"--target names {listed(cells)}. {_ONE_OF_CLASSES}")
    elif rows.target_cells is not None:
        rows.y = np.full(len(cells), None)
        rows.y[cells.iloc[:, 0].notna()] = labels = unify_labels(columns[0].tolist())
        if is_training and not options.task and (pair := doubtful_labels(labels.tolist())):
            note(f"The labels {pair[0]!r} and {pair[1]!r} of {source} are two classes. A typo?")
    elif len(columns[0]) < len(cells):
        rows.y = np.where(is_labelled, rows.labels.astype(object), np.array(None))
    if task == REGRESSION and options.task is None and len(columns) == 1:
        note(f"The target of {source} is a measurement, so the task is regression (see --task).")
    rows.task = task


def _several_labels(cells: pd.DataFrame, options: ReadOptions, source: str) -> pd.DataFrame | None:
    if cells.shape[1] > 1:
        return None if options.task == REGRESSION else yes_or_no(cells)
    if options.task or cells.dtypes.iloc[0].kind in "biuf":
        return None
    if (marks := listed_labels(cells.iloc[:, 0])) is not None:
        note(
            f"The cells under {cells.columns[0]!r} in {source} are read as lists of labels. If "
            "each is the name of one class, pass --task classification."
        )
    return marks


def _settle_labels(rows: Rows, marks: pd.DataFrame, source: str) -> None:
    if (classes := as_classes(marks)) is not None:
        note(f"Exactly one label holds in each row of {source}, so they are taken for classes.")
        rows.y = classes.to_numpy()
        return
    check_limit(f"labels in {source}", marks.shape[1], MOST_CLASSES)
    if len(constant := marks.columns[marks.nunique() < 2]) or marks.shape[1] < 2:
        raise ValueError(
            f"Several labels each need rows with them and rows without, and {source} lacks those "
            f"for {listed(constant) or 'a second one'}. Label more rows, or leave such a label out."
        )
    if pair := doubtful_labels(marks.columns.repeat(marks.sum().astype(int)).tolist()):
        note(f"{pair[0]!r} and {pair[1]!r} in {source} are two labels. A typo?")
    rows.y, rows.y_names = marks.to_numpy(), marks.columns.tolist()


def _task_of(column: pd.Series, rows: Rows, source: str, options: ReadOptions) -> str:
    _, first, counts = np.unique(texts_of(column), return_index=True, return_counts=True)
    if len(first) <= 2:
        return CLASSIFICATION
    found = Numbers(column.to_frame())
    unit = found.usual_unit(0)
    is_number = ~found.is_word(0, unit)[first]
    numbers, counts = _likeliest(found, rows.decimal)[first][is_number], counts[is_number]
    is_varied = len(numbers) > min(_MOST_LEVELS, counts.sum() / 2)
    # Among measurements, a few words are slips or limits, which reading them will name.
    if not is_number.all() and not (is_varied and is_number.mean() > 0.5):
        _check_minus_one(column, numbers, source)
        return CLASSIFICATION
    are_whole = not np.any(numbers % 1 > 0)
    if is_varied and not are_whole:
        return REGRESSION
    # In a file of rows to label, "label" is skuq's word, and says nothing of what was typed.
    name = "y" if options.may_lack_labels and column.name == LABEL else words_of(column.name)
    if are_whole and not unit and _are_codes(numbers, counts, name):
        return CLASSIFICATION
    raise ValueError(
        f"The target {column.name!r} of {source} could be classes or measurements: it holds "
        f"{len(numbers):,} different numbers from {numbers.min():g} to {numbers.max():g}. Pass "
        "--task classification or --task regression."
    )


def _check_minus_one(column: pd.Series, numbers: np.ndarray, source: str) -> None:
    if numbers.tolist() == [-1]:
        raise ValueError(
            f"The target {column.name!r} of {source} mixes -1 with text. If -1 marks the rows that "
            "have no label, empty those cells. If it is a class, pass --task classification."
        )


def _likeliest(found: Numbers, told: str | None) -> np.ndarray:
    """Return each cell's number. Where 1,200 may be whole it is, since that settles nothing."""
    point, comma = found.point[0], found.comma[0]
    (mark,) = found.proven_marks([0])
    is_point = mark == "." or not (mark or told == ASK)
    return np.where(np.isnan(point), comma, point) if is_point else np.fmax(point, comma)


def _are_codes(numbers: np.ndarray, counts: np.ndarray, name: str) -> bool:
    """Tell whether whole numbers are plainly the numbers of classes."""
    if _NAME_OF_AN_AMOUNT.search(name):
        return False
    do_repeat = counts.sum() >= 2 * len(numbers)
    if _NAME_OF_CLASSES.search(name) and (do_repeat or len(numbers) <= _FEW_CODES):
        return True
    if numbers.min() not in (-1, 0, 1) or set(numbers) == _USUAL_RATINGS:
        return False
    is_even = np.ptp(numbers) == len(numbers) - 1 and (
        counts.max() <= _LARGEST_RATIO_OF_CLASS_SIZES * counts.min()
    )
    is_unnamed = bool(_NAME_OF_ANY_TARGET.fullmatch(name))
    if numbers.max() > _FEW_CODES:
        return bool(is_even and do_repeat and (is_unnamed or numbers.min() == 0))
    return bool(is_unnamed or len(numbers) < _SHORTEST_SCALE or (is_even and numbers.min() == 0))


def _read_numbers(rows: Rows, column: pd.Series, options: ReadOptions) -> np.ndarray:
    """Read the target as a column of features is read, and as training settled."""
    found, elsewhere = Numbers(column.to_frame()), []
    style = dict(options.target_style or {"unit": found.usual_unit(0)})
    (proven,) = found.proven_marks([0])
    if not proven and isinstance(rows.X, pd.DataFrame) and (found.point != found.comma).any():
        features = Numbers(rows.X)
        elsewhere = features.proven_marks(features.are_numbers)
    advice = "Correct or empty the cell, or pass --task classification."
    if options.further_targets:
        advice = f"Correct or empty the cell. {_ONE_OF_CLASSES}"
    values = found.read([0], [style], rows.decimal, advice, elsewhere)[:, 0]
    rows.target_style, rows.decimal = style, options.decimal or proven or rows.decimal
    return values
