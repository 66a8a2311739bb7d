"""A table's columns by name, their cells as text, and errors that name a cell."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing
from skuq._utils.names import fold, listed, near_names, tidy


class CellError(ValueError):
    """The marked cells of a column cannot be read. The message names the first."""

    def __init__(self, column: pd.Series, marked: np.ndarray, problem: str) -> None:
        self.rows, self.column = column.index[marked], str(column.name)
        place = f"{column.index.name or 'row'} {self.rows[0]}"
        cell = listed([tidy(column[marked].iloc[0])])
        super().__init__(f"{place}: {cell} in column {str(column.name)!r} {problem}")

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process hands on the message alone.
        return ValueError, self.args


class UnsettledError(CellError):
    """The marked cells can be read in two ways, which is a question about their whole column."""


@contextmanager
def cells_of(source: str) -> Iterator[None]:
    """Name the file in an error that names one of its cells, unless the row's name does."""
    try:
        yield
    except CellError as error:
        is_named = isinstance(error.rows[0], str)
        raise ValueError(str(error) if is_named else f"{source}, {error}") from error


def find_columns(X: pd.DataFrame, names: Iterable[Any], source: str = "X") -> list[Any]:
    """Return X's own labels for these names; case and stray spaces make no difference."""
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    exact = {str(label): label for label in X.columns.tolist()} if names else {}
    inexact = [name for name in names if name not in exact]
    folded = {fold(label): label for label in exact.values()} if inexact else {}
    if missing := [name for name in inexact if fold(name) not in folded]:
        hint = near_names(missing[0], exact.keys() - set(names))
        raise ValueError(f"{source} has no column {listed(missing, 10)}.{hint}")
    return [exact[name] if name in exact else folded[fold(name)] for name in names]


def exact_frame(table: Any) -> pd.DataFrame:
    """Convert from Arrow or polars. A null must not turn long whole numbers into rounded floats."""
    frame = table.to_pandas()
    largest = frame.select_dtypes(float).abs().max()
    if len(long := largest.index[largest >= 2**53]):
        frame[long] = table.to_pandas(integer_object_nulls=True)[long]
    return frame


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's place among a column's distinct values, and those; the last is empty."""
    try:
        codes, values = pd.factorize(column.to_numpy(dtype=object))
    except TypeError as error:
        raise ValueError(f"Column {column.name!r} holds lists or the like: {error}.") from error
    return codes, np.append(values, np.array([""], dtype=object))


def texts_of(
    column: pd.Series, known: Collection[str] = (), key: Callable[[str], str] = str
) -> np.ndarray:
    """Return the ``key`` of each tidy cell, or "" for a missing value that is not ``known``."""
    codes, values = distinct_cells(column)
    texts = ["" if is_missing(t) and fold(t) not in known else t for t in map(tidy, values)]
    return np.array(list(map(key, texts)), dtype=object)[codes]
