"""The rows of a regressor's pool that are as new to it as a held-out row is to its fold."""

from typing import Any, NamedTuple

import numpy as np

from skuq._utils.groups import group_numbers, join_groups
from skuq.committee.inputs import Inputs
from skuq.committee.pool import MOST_POOL_ROWS, Split
from skuq.heldout.copies import drop_copies


class FreshPool(NamedTuple):
    """A subject's rows, or near-copies, count as one row together."""

    inputs: Inputs
    evidence: np.ndarray


def fresh_pool(every_row: Inputs, split: Split, groups: Any) -> FreshPool | None:
    """Leave out the near-copies of labelled rows, and the other rows of their subjects.

    ``every_row`` holds the rows that the split reads, and ``groups`` speaks of all the user's.
    """
    if not split.has_a_pool:
        return None
    n_labelled, read = len(split.labelled), split.rows_read[: len(split.labelled) + MOST_POOL_ROWS]
    inputs = every_row.take(np.arange(len(read)))
    subjects = read if groups is None else group_numbers(groups, split.n_rows)[read]
    subjects = np.unique(subjects, return_inverse=True)[1]
    if inputs.groups is not None:
        subjects = join_groups(subjects, inputs.groups)
    compared = inputs.numbers if inputs.with_gaps is None else inputs.with_gaps
    rows, units, _, _ = drop_copies(compared, np.zeros(len(read)), subjects, inputs.keys)
    is_fresh = ~np.isin(units, units[rows < n_labelled])
    if not is_fresh.any():
        return None
    return FreshPool(inputs.take(rows[is_fresh]), 1 / np.bincount(units)[units[is_fresh]])
