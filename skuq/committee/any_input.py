"""Describe any input as a row of numbers, to tell copies, and what is unlike the training rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skuq._utils.notes import Note
from skuq._utils.parts import part
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables import as_frame, find_counters, is_frame
from skuq.preprocessing.tables.identifiers import is_identifier

_WIDEST = 1024


@part
class NumberReader:
    """Gives rows of numbers, with an encoder's help for a table or texts."""

    encoder: TableEncoder | None

    def __call__(self, X: Any) -> np.ndarray:
        return _numbers(X, self.encoder)


def fit_reader(X: Any, y: Any = None) -> tuple[NumberReader, np.ndarray] | tuple[None, None]:
    """Also return X's own numbers. Input that is neither numbers, a table nor texts has none."""
    table, encoder = _as_table(X), None
    try:
        if table is not None:
            names, drop = [str(name) for name in table], _unnamed_counters(table, y)
            encoder = TableEncoder(allow_new=names, drop=drop, fill_empty=False)
            with warnings.catch_warnings(action="ignore", category=Note):
                X = encoder.fit_transform(table, y)
        numbers = check_array(_numbers(X, None), ensure_all_finite="allow-nan")
    except (TypeError, ValueError):
        return None, None
    return NumberReader(encoder), numbers


def row_keys(X: Any) -> np.ndarray | None:
    """Identify a table's or texts' rows by all that they hold, and not by their encoding."""
    table = _as_table(X)
    return (
        None
        if table is None
        else pd.util.hash_pandas_object(table.astype(str), index=False).to_numpy()
    )


def _unnamed_counters(table: pd.DataFrame, y: Any) -> list[str]:
    """Return the columns that an encoder might ask about. Named ones may still make groups."""
    return [
        str(name)
        for name in find_counters(table, y)
        if table[name].dtype.kind == "M"
        or not is_identifier(str(name), table[name].to_numpy(float, na_value=np.nan))
    ]


def _as_table(X: Any) -> pd.DataFrame | None:
    if is_frame(X):
        return as_frame(X)
    if isinstance(X, list | tuple | pd.Series) and len(X) and isinstance(next(iter(X)), str):
        return pd.DataFrame({"text": list(X)})
    if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim <= 2:
        return pd.DataFrame(X.reshape(len(X), -1), dtype=object)
    return None


def _numbers(X: Any, encoder: TableEncoder | None) -> np.ndarray:
    """Flatten the rows. Very wide ones are folded: columns add up under random signs."""
    if encoder is not None:
        table = _as_table(X)
        X = encoder.transform(
            table if table is not None else pd.DataFrame(X, columns=encoder.feature_names_in_)
        )
    if not sparse.issparse(X):
        X = np.asarray(X)
        X = X.reshape(len(X), -1)
    if X.shape[1] > _WIDEST:
        columns = np.arange(X.shape[1])
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), len(columns))
        X = X @ sparse.csr_array((signs, (columns, columns % _WIDEST)))
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
