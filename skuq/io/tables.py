"""Turn a CSV or TSV file into typed columns: numbers, categories and free text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.names import fold
from skuq.io.cells import read_cells
from skuq.io.numbers import Readings, is_missing
from skuq.io.reading import ReadOptions, Rows, unify_labels

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|uuid|guid|identifier)$|^id[\W_]|^(#|index|idx|row|key|no\.?|nr\.?|unnamed: 0)$"
    r"|^(row|sample|record|case|serial|patient|subject|customer|user)[\W_]?(id|no\.?|nr|number|#)$"
)
_FEWEST_ROWS_TO_JUDGE = 10
_DIGITS_IN_A_CODE = 8
_WORDS_IN_FREE_TEXT = 4
_DISTINCT_SHARE_OF_AN_IDENTIFIER = 0.9
# A counter may skip numbers, up to this many times as long a range as it has rows.
_RANGE_OF_A_COUNTER = 1.5


def column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """Name the kind of each column that :func:`read_table` returned."""
    kinds = {"float64": "number", "category": "category"}
    return {name: kinds.get(dtype.name, "text") for name, dtype in table.dtypes.items()}


def read_table(
    path: Path, options: ReadOptions, labelled: bool, like: Mapping[str, str] | None = None
) -> Rows:
    """Read a table. With ``like``, take just those columns, by name, as those kinds."""
    if labelled and options.target is None:
        raise ValueError(f"Name the column of {path} that holds the labels with --target.")
    target = [str(options.target)] if labelled else []
    cells, delimiter = read_cells(path, [*target, *(like or ())], options.encoding)
    rows = Rows(X=None)
    if labelled:
        labels = cells.pop(_find_columns(path, cells, target)[0])
        if (unlabelled := labels == "").any():
            rows.notes.append(
                f"{unlabelled.sum()} row(s) of {path} have no label and are left out; the first "
                f"is on line {unlabelled.idxmax()}."
            )
        cells, rows.y = cells[~unlabelled], unify_labels(labels[~unlabelled], rows.notes)
    if options.group is not None and like is None:
        if fold(options.group) == fold(options.target):
            raise ValueError("--group and --target name the same column.")
        subjects = cells.pop(_find_columns(path, cells, [options.group])[0])
        rows.groups = subjects.map(fold).mask(subjects.map(is_missing)).to_numpy(dtype=object)
    readings = {name: Readings(cells[name]) for name in cells}
    if like is None:
        kinds = _choose_kinds(path, cells, readings, options, rows.notes)
    else:
        kinds = dict(zip(_find_columns(path, cells, list(like)), like.values(), strict=True))
        unused = [name for name in cells if name not in kinds]
        rows.names = cells[[name for name in unused if _is_identifier(cells[name], readings[name])]]
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    file_marks = set().union(*(readings[name].proven_marks for name in numeric))
    columns = []
    for name, kind in kinds.items():
        if kind == "number":
            mark = options.decimal or _decimal_mark(
                path, cells[name], readings[name], file_marks, delimiter
            )
            columns.append(_to_numbers(path, cells[name], readings[name].by_mark[mark]))
        else:
            columns.append(
                cells[name].map(fold).astype("category" if kind == "category" else "string")
            )
    rows.X = pd.concat(columns, axis=1, keys=list(like or kinds)).reset_index(drop=True)
    return rows


def _find_columns(path: Path, cells: pd.DataFrame, names: Sequence[str]) -> list[str]:
    present = {fold(name): name for name in cells}
    if missing := [name for name in names if fold(name) not in present]:
        raise ValueError(f"{path} has no column {', '.join(map(repr, missing[:10]))}.")
    return [present[fold(name)] for name in names]


def _choose_kinds(
    path: Path,
    cells: pd.DataFrame,
    readings: Mapping[str, Readings],
    options: ReadOptions,
    notes: list[str],
) -> dict[str, str]:
    keep, drop, categorical = (
        _find_columns(path, cells, names)
        for names in (options.keep, options.drop, options.categorical)
    )
    kinds = {}
    for name in cells:
        column, reading = cells[name], readings[name]
        filled = column[column.isin(reading.filled)]
        if name in drop or filled.empty:
            continue
        if name in categorical:
            kinds[name] = "category"
        elif name not in keep and _is_identifier(column, reading):
            notes.append(f"Column {name!r} looks like an identifier and is left out (see --keep).")
        elif filled.isin(reading.words).mean() <= 0.5:
            kinds[name] = "number"
        else:
            kinds[name] = "text" if _is_free_text(filled) else "category"
    if not kinds:
        raise ValueError(f"{path} has no column to learn from. {' '.join(notes)}")
    return kinds


def _is_free_text(filled: pd.Series) -> bool:
    is_varied = filled.nunique() > len(filled) / 2
    return is_varied and filled.str.split().str.len().mean() >= _WORDS_IN_FREE_TEXT


def _is_identifier(column: pd.Series, reading: Readings) -> bool:
    """Recognise a column that names rows, which would leak a sorted file's labels."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name))
    if _IDENTIFIER_NAME.search(fold(spaced)):
        return True
    filled = column[column.isin(reading.filled)]
    if filled.empty or filled.nunique() < _DISTINCT_SHARE_OF_AN_IDENTIFIER * len(filled):
        return False
    enough = len(filled) >= _FEWEST_ROWS_TO_JUDGE
    if filled.isin(reading.words).mean() > 0.5:
        return (enough or len(filled) == len(column)) and not _is_free_text(filled)
    if not enough or not filled.str.fullmatch("[0-9]+").all():
        return False
    numbers = filled.astype(float)
    is_counter = np.ptp(numbers) < _RANGE_OF_A_COUNTER * len(numbers)
    is_code = (
        filled.str.len().nunique() == 1
        and len(filled.iloc[0]) >= _DIGITS_IN_A_CODE
        and numbers.is_unique
    )
    return bool(is_counter or is_code or (numbers.is_unique and numbers.is_monotonic_increasing))


def _decimal_mark(
    path: Path, column: pd.Series, reading: Readings, file_marks: set[str], delimiter: str
) -> str:
    """Take the mark that the column proves, or else the file; never guess at ``1,234``."""
    if len(reading.proven_marks) == 2:
        # The cells in the rarer style will be named as errors.
        return min(".,", key=lambda mark: list(reading.by_mark[mark].values()).count(None))
    if not reading.ambiguous:
        return next(iter(reading.proven_marks), ".")
    if len(marks := reading.proven_marks or file_marks) == 1:
        return next(iter(marks))
    if delimiter != ";" and not any("," in cell for cell in reading.ambiguous):
        return "."
    cell = reading.ambiguous[0]
    raise ValueError(
        f"{path}, line {(column == cell).idxmax()}: {cell!r} in column {column.name!r} could be "
        f"{reading.by_mark['.'][cell]:g} or {reading.by_mark[','][cell]:g}. Pass --decimal . or "
        "--decimal ,"
    )


def _to_numbers(path: Path, column: pd.Series, values: Mapping[str, float | None]) -> pd.Series:
    numbers = column.map(values).astype(np.float64)
    for line, cell in column[numbers.isna()].items():
        if not is_missing(cell):
            raise ValueError(
                f"{path}, line {line}: {cell[:60]!r} is not a number like the rest of column "
                f"{column.name!r}. Correct or empty the cell, or train with --categorical."
            )
    return numbers
