"""Take a table in any of its usual forms."""

from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.cells import exact_frame


def is_frame(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or (hasattr(X, "to_pandas") and hasattr(X, "columns"))


def as_frame(X: Any, names: np.ndarray | None = None) -> pd.DataFrame:
    """Take a frame of pandas, polars or Arrow, or an array with the columns in their order."""
    if is_frame(X):
        X = X if isinstance(X, pd.DataFrame) else exact_frame(X)
    elif (cells := np.asarray(X, dtype=None if hasattr(X, "dtype") else object)).ndim != 2:
        raise TypeError(f"A table with rows and columns is needed, got {type(X)}.")
    elif names is None or len(names) == cells.shape[1]:
        X = pd.DataFrame(cells, columns=names)
    else:
        raise ValueError(f"X has {cells.shape[1]} features, and training had {len(names)}.")
    if X.columns.has_duplicates:
        twice = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"X has more than one column named {twice!r}.")
    return X
