"""Which training rows are evidence of their own, and which must stay together."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skuq._utils.groups import group_numbers, join_groups, number_rows, rank_within
from skuq.heldout.near_copies import number_near_copies

# In a table of a few yes/no or category columns, different subjects have identical rows.
_MOST_LEVELS_OF_A_COARSE_COLUMN = 12
_CHANCE_MATCHES_IN_A_COARSE_TABLE = 0.5


class Distinct(NamedTuple):
    """The rows that remain once copies are dropped."""

    rows: np.ndarray  # their positions in X
    units: np.ndarray  # for each of them; rows of one unit are not independent
    stand_in: np.ndarray  # for each row of X, the position in ``rows`` of the row that it equals
    weights: np.ndarray  # for each of them; near-copies with one label count as one row


def drop_copies(
    X: np.ndarray, y: np.ndarray, groups: ArrayLike | None = None, keys: np.ndarray | None = None
) -> Distinct:
    """Keep one of each set of identical rows. Join a subject's rows, and near-copies, into a unit.

    ``y`` holds class numbers, or a regressor's floats. Identical inputs with different labels are
    one unit, and keep their labels' proportions.
    ``keys`` tells rows apart where X is only a summary of them.
    """
    subjects = np.arange(len(y)) if groups is None else group_numbers(groups, len(y))
    inputs = number_rows(X) if keys is None else pd.factorize(keys)[0]
    is_coarse = inputs.max() + 1 < len(y) and _repeats_by_chance(
        X[np.unique(inputs, return_index=True)[1]]
    )
    given, is_measured, y = y, y.dtype.kind == "f", np.unique(y, return_inverse=True)[1]
    # Even where the inputs repeat by chance, a finely measured target does not.
    if is_coarse and not (is_measured and y.max() >= _MOST_LEVELS_OF_A_COARSE_COLUMN):
        return Distinct(np.arange(len(y)), subjects, np.arange(len(y)), np.ones(len(y)))

    _, first, pair_of_row, counts = np.unique(
        inputs * (y.max() + 1) + y, return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.zeros(inputs.max() + 1, dtype=counts.dtype)
    np.gcd.at(repeats, inputs[first], counts)
    is_kept = rank_within(pair_of_row) < (counts // repeats[inputs[first]])[pair_of_row]
    rows = np.flatnonzero(is_kept)
    stand_in = np.searchsorted(rows, np.where(is_kept, np.arange(len(y)), first[pair_of_row]))
    if is_coarse:
        return Distinct(rows, subjects[rows], stand_in, np.ones(len(rows)))
    # Identical inputs with other labels are no copies of each other, and stay out of the search.
    _, firsts, input_of_row = np.unique(inputs, return_index=True, return_inverse=True)
    originals = _number_originals(X[firsts] if len(firsts) < len(X) else X, given[firsts])
    originals = originals[input_of_row]
    alike = originals[firsts] * (y.max() + 1) + y[firsts]
    _, kind, sizes = np.unique(alike, return_inverse=True, return_counts=True)
    weights = 1 / sizes[kind][input_of_row[rows]]
    return Distinct(rows, join_groups(originals, subjects)[rows], stand_in, weights)


def _number_originals(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give near-copies one number."""
    if y.dtype.kind != "f":
        return number_near_copies(X, y)
    found = number_near_copies(X, one_class := np.zeros(len(y), dtype=np.int64))
    if X.ndim == 2 and np.isnan(X).any():
        # A measured target is one more cell by which to know a row that lacks some.
        found = join_groups(found, number_near_copies(np.column_stack([X, y]), one_class))
    return found


def _repeats_by_chance(distinct: np.ndarray) -> bool:
    """Tell whether a new row would be likely to equal one of these, given each column's values."""
    # Rows that differ only in what X leaves out are not coarse.
    if distinct.ndim != 2 or number_rows(distinct).max() + 1 < len(distinct):
        return False
    matches = float(len(distinct))
    for column in distinct.T:
        shares = np.unique(column, return_counts=True)[1] / len(distinct)
        matches *= float(shares @ shares)
        if (
            len(shares) > _MOST_LEVELS_OF_A_COARSE_COLUMN
            or matches < _CHANCE_MATCHES_IN_A_COARSE_TABLE
        ):
            return False
    return True
