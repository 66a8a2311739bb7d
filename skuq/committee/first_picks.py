"""The rows to label first, before there is a model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skuq._utils.groups import row_digests
from skuq._utils.missing import filled_medians
from skuq.committee.any_input import fit_reader
from skuq.committee.views import tables
from skuq.heldout.suggesting import covering_picks
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables import needs_encoding

# Every pair of these rows is compared. Of a larger pool, they are a random sample.
_MOST_ROWS_COMPARED = 3000
_HEIGHT = 0.4


def first_picks(X: Any, n: int, encoder: Any = "auto", seed: int = 0) -> np.ndarray:
    """Return the positions of distinct rows that cover X, the most telling first."""
    numbers = _as_numbers(X, encoder)
    distinct = np.flatnonzero(~pd.Index(row_digests(numbers)).duplicated())
    shuffled = np.random.RandomState(seed).permutation(distinct)
    sample, rest = np.sort(shuffled[:_MOST_ROWS_COMPARED]), shuffled[_MOST_ROWS_COMPARED:]
    return np.append(sample[covering_picks(_positions(numbers[sample]), n)], rest)[:n]


def _as_numbers(X: Any, encoder: Any) -> np.ndarray:
    if isinstance(encoder, str):
        encoder = TableEncoder() if needs_encoding(X) else None
    numbers: Any = fit_reader(X)[1] if encoder is None else clone(encoder).fit_transform(X)
    if numbers is None:
        raise ValueError(
            "Before fit, X_pool must hold rows of numbers, images, a table or texts, so that its "
            "rows can be compared."
        )
    numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
    numbers = check_array(numbers, allow_nd=True, ensure_all_finite="allow-nan", input_name="X")
    return numbers.reshape(len(numbers), -1)


def _positions(X: np.ndarray) -> np.ndarray:
    X = np.where(np.isnan(X), filled_medians(X), X)
    if tables.is_embedding(X):
        return normalize(tables.fit_direction(X)(X)["direction"])
    # Rows near the centre are near all others, and tell no classes apart, so directions count most.
    # The further column keeps rows of one direction apart, as a narrow table needs.
    columns = tables.fit_columns(X)(X)["columns"]
    height = _HEIGHT * np.sqrt(np.square(columns).sum(axis=1).mean())
    return normalize(np.pad(columns, [(0, 0), (0, 1)], constant_values=height))
