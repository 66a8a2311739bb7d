"""Columns that name rows, or what the rows belong to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skuq._utils.groups import group_numbers
from skuq._utils.names import fold


def shared_identifiers(X: pd.DataFrame, labels: Sequence[Any]) -> np.ndarray | None:
    """Number the groups of rows that share a value in any of these columns, if some rows do."""
    if not labels:
        return None
    n_rows, firsts = len(X), []
    for label in labels:
        numbers = group_numbers(X[label].astype(object).map(fold, na_action="ignore"), n_rows)
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    ends = np.tile(np.arange(n_rows), len(firsts)), np.concatenate(firsts)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(n_rows, n_rows))
    n_groups, groups = connected_components(links, directed=False)
    return groups if n_groups < n_rows else None
