"""Trace the numbers that a model reads back to the columns that the user gave."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skuq._utils.names import fold
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables.frames import as_frame, is_frame
from skuq.preprocessing.tables.photos import is_a_photo

NUMBER, DATE, CATEGORY, TEXT, PHOTO, OTHER = "number", "date", "category", "text", "photo", "input"


class InputColumns(NamedTuple):
    """The input columns. Input that is no table has one."""

    names: pd.Index
    # The input column of each column of numbers.
    owners: np.ndarray
    # What an encoder took the columns for, by their places.
    kinds: dict[int, str]
    # The table itself, unless a step has mixed its columns.
    cells: pd.DataFrame | None = None
    # Whether the numbers are still in the user's units.
    keep_their_units: bool = False
    # The places of those that tell the time.
    times: tuple[int, ...] = ()

    @property
    def features(self) -> list[np.ndarray]:
        """For each input column, its columns of numbers. One that is left out has none."""
        ends = np.bincount(self.owners, minlength=len(self.names)).cumsum()
        return np.split(np.argsort(self.owners, kind="stable"), ends[:-1])

    @property
    def used(self) -> np.ndarray:
        return np.unique(self.owners)

    def add_up(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, columns of numbers) by input column."""
        if np.array_equal(self.owners, np.arange(len(self.names))):
            return values.astype(float)
        order, sums = (
            np.argsort(self.owners, kind="stable"),
            np.zeros((len(values), len(self.names))),
        )
        starts = np.searchsorted(self.owners[order], self.used)
        sums[:, self.used] = np.add.reduceat(values[:, order], starts, axis=1, dtype=float)
        return sums

    def kind(self, column: int, numbers: np.ndarray) -> str:
        """Return a column's kind, given its numbers in the training rows."""
        if column in self.kinds or numbers.shape[1] == 1:
            return self.kinds.get(column, NUMBER)
        return CATEGORY if all(len(np.unique(each)) <= 2 for each in numbers.T) else OTHER


def as_table(X: Any) -> pd.DataFrame | None:
    """Return X as a DataFrame, if it has rows and columns of cells."""
    if is_frame(X):
        return as_frame(X)
    if isinstance(X, list | tuple):
        is_a_table = isinstance(X[0], list | tuple | np.ndarray) and np.ndim(X[0]) == 1
        return pd.DataFrame(list(X)) if is_a_table and len(set(map(len, X))) == 1 else None
    return None if issparse(X) or len(getattr(X, "shape", ())) != 2 else pd.DataFrame(np.asarray(X))


def kind_of_rows(X: Any) -> str:
    """Tell what the rows of an input with one column are."""
    if issparse(X):
        return OTHER
    table = as_table(X)
    first = next(iter(X if table is None else table.iloc[:, 0]))
    return PHOTO if is_a_photo(first) else TEXT if isinstance(first, str) else OTHER


def trace_columns(X: Any, steps: Sequence[Any], width: int) -> InputColumns:
    """Follow X's columns through fitted transformers, to numbers of this width.

    Where a step mixes columns, as PCA does, its outputs take their place.
    """
    table = as_table(X)
    if table is None:
        kind = kind_of_rows(X)
        return InputColumns(pd.Index([kind]), np.zeros(width, dtype=int), {0: kind})
    found = InputColumns(table.columns, np.arange(table.shape[1]), {}, table, True)
    names = [str(name) for name in table.columns.tolist()]
    for step in _flattened(steps):
        found, names = _through(step, found, names)
    if len(found.owners) == width and found.cells is not None:
        return found
    if table.shape[1] == 1:
        return InputColumns(table.columns, np.zeros(width, dtype=int), {0: kind_of_rows(X)}, table)
    return found if len(found.owners) == width else _on_their_own([f"x{i}" for i in range(width)])


def _flattened(steps: Sequence[Any]) -> list[Any]:
    nested = (
        _flattened([each for _, each in step.steps]) if isinstance(step, Pipeline) else [step]
        for step in steps
    )
    return [step for each in nested for step in each if hasattr(step, "transform")]


def _on_their_own(names: list[str]) -> InputColumns:
    return InputColumns(pd.Index(names), np.arange(len(names)), {})


def _through(step: Any, before: InputColumns, names: list[str]) -> tuple[InputColumns, list[str]]:
    """Return the columns after one step, and the names of its outputs."""
    owners, fitted_on = before.owners.tolist(), getattr(step, "feature_names_in_", None)
    # A step finds its columns by their names, or else by their places.
    known = dict(zip(() if fitted_on is None else fitted_on, owners, strict=False))
    if isinstance(step, TableEncoder):
        known = {fold(name): owner for name, owner in known.items()}
        known |= zip(map(fold, names), owners, strict=True)
        known |= zip(names, owners, strict=True)
        places = {name: known.get(name, known.get(fold(name))) for name in step.kinds_}
        if None not in places.values():
            kinds = {places[name] or 0: kind for name, kind in step.kinds_.items()}
            after = np.array([places[name] for name in step.source_columns()])
            times = tuple(places[name] or 0 for name in step.latest_)
            return before._replace(owners=after, kinds=kinds, times=times), list(
                step.get_feature_names_out()
            )
    try:
        outputs = list(step.get_feature_names_out(names if fitted_on is None else None))
    except (AttributeError, ValueError):
        if isinstance(step, FunctionTransformer):
            return before._replace(keep_their_units=False), names
        return _on_their_own([]), []
    known |= zip(names, owners, strict=True)
    sources = [_source(name, known) for name in outputs]
    if None in sources:
        return _on_their_own(outputs), outputs
    return before._replace(owners=np.array(sources), keep_their_units=False), outputs


def _source(output: str, known: dict[str, int]) -> int | None:
    """Read names as scikit-learn makes them, such as ``scale__age`` and ``town_York``."""
    for name in output, output.partition("__")[2]:
        name = name.removeprefix("missingindicator_")
        while name and name not in known:
            name = name.rpartition("_")[0]
        if name:
            return known[name]
    return None
