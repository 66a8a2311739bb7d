"""Take a table as people hold it: with categories, dates and empty cells."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from skuq.preprocessing.kinds import has_identifiers_name
from skuq.preprocessing.table import TableEncoder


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
    if X.ndim != 2:
        return None
    medians = np.median(X, axis=0).astype(np.float64)
    has_gaps = np.isnan(medians)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        medians[has_gaps] = np.nan_to_num(np.nanmedian(X[:, has_gaps], axis=0))
    return medians


def fill(X: np.ndarray, medians: np.ndarray | None) -> np.ndarray:
    """Return X without empty cells."""
    if X.dtype.kind != "f" or not np.isnan(X.min()):
        return X
    if medians is None:
        raise ValueError("Input X contains NaN, and this model has nothing to fill it with.")
    return np.where(np.isnan(X), medians, X)
