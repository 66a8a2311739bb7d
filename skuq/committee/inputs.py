"""Rows as a committee takes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.groups import row_digests
from skuq._utils.sklearn_private import take_rows
from skuq.preprocessing import TableEncoder


class Inputs(NamedTuple):
    """The rows of one call."""

    # A table, maybe with empty cells, or images. None where nothing needs them.
    numbers: Any
    # What the user's own models get, unless it is the numbers.
    given: Any = None
    # What tells rows apart, where the numbers only sum them up.
    keys: np.ndarray | None = None
    # For training: the groups that identifiers show, and the input column behind each column.
    groups: np.ndarray | None = None
    sources: np.ndarray | None = None
    # The numbers with NaN for every empty cell, where the encoder has marks of its own for those.
    with_gaps: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Inputs":
        """Return these rows alone."""
        by_row = {
            name: take_rows(values, rows)
            for name, values in self._asdict().items()
            if values is not None and name != "sources"
        }
        return self._replace(**by_row)


def digests_of(inputs: Inputs) -> np.ndarray:
    """Return (ways, rows). Rows that agree in any one way are the same."""
    by_numbers = row_digests(inputs.numbers)
    return np.stack([by_numbers, *([] if inputs.keys is None else [inputs.keys.view(np.int64)])])


def are_new(digests: np.ndarray, learned: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the first of each set of copies, unless every one of some models has learned it."""
    is_a_copy = np.any([pd.Index(each).duplicated() for each in digests], axis=0)
    return ~is_a_copy & ~np.all([np.isin(digests, each).any(axis=0) for each in learned], axis=0)


def described(inputs: Inputs, X: Any, encoder: Any) -> Inputs:
    """Add what training rows tell of their columns and groups."""
    numbers = inputs.numbers
    if (
        isinstance(encoder, TableEncoder)
        and len(sources := encoder.source_columns()) == numbers.shape[1]
    ):
        # A category's empty cells have a mark of their own, which is no value to compare.
        with_gaps = numbers.copy()
        for column in np.flatnonzero(encoder.get_feature_names_out() == sources + "="):
            with_gaps[np.ix_(numbers[:, column] == 1, sources == sources[column])] = np.nan
        groups = encoder.find_groups(X) if hasattr(X, "columns") else None
        return inputs._replace(groups=groups, sources=sources, with_gaps=with_gaps)
    if encoder is not None or numbers.ndim > 2:
        return inputs
    names = getattr(X, "columns", range(numbers.shape[1]))
    sources = np.array([str(name) for name in names], dtype=object)
    return inputs._replace(sources=sources if len(sources) == numbers.shape[1] else None)
