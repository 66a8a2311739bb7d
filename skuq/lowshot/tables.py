"""Take a table as people hold it: with categories, dates and empty cells."""

from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.missing import filled_medians
from skuq.preprocessing.tables.encoder import TableEncoder
from skuq.preprocessing.tables.kinds import has_identifiers_name


def fit_encoder(X: Any) -> tuple[TableEncoder | None, Any]:
    """Return an encoder and its output, if X is a DataFrame with more than plain measurements."""
    if not isinstance(X, pd.DataFrame):
        return None, X
    if all(dtype.kind in "biuf" for dtype in X.dtypes) and not any(map(has_identifiers_name, X)):
        return None, X
    encoder = TableEncoder()
    return encoder, encoder.fit_transform(X)


def column_medians(X: np.ndarray) -> np.ndarray | None:
    """Return what fills a table's empty cells. Images have none."""
    return filled_medians(X) if X.ndim == 2 else None


def fill(X: np.ndarray, medians: np.ndarray | None) -> np.ndarray:
    """Return X without empty cells."""
    if X.dtype.kind != "f" or not np.isnan(X.min()):
        return X
    if medians is None:
        raise ValueError("Input X contains NaN, and this model has nothing to fill it with.")
    return np.where(np.isnan(X), medians, X)
