"""A target's kind, its classes as numbers, and how much each column says of it."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from skuq._utils.names import listed

# Up to so many whole numbers that repeat may be classes, whatever they are.
_MOST_LEVELS = 20
# What all columns share, since one may matter in a way that no correlation shows.
_SMALLEST_RELEVANCE = 0.3
# Relative to a column's size, a smaller range is rounding.
_ROUNDING = 1e-12


def are_measurements(values: np.ndarray) -> bool:
    """Tell numbers that measure from numbers that name classes, where nobody has said which."""
    distinct = np.unique(values)
    if len(distinct) <= 2 or (distinct % 1).any():
        return len(distinct) > 2
    is_a_numbering = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1
    return len(distinct) > min(len(values) / 2, max(_MOST_LEVELS, len(values) / 4)) and not (
        is_a_numbering
    )


def encode_classes(y: np.ndarray, known: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, and each row's number among them. A trained model knows its own."""
    if known is not None:
        if (codes := pd.Index(known).get_indexer(y)).min() < 0:
            raise ValueError(
                f"y holds {y[codes < 0].tolist()[0]!r}, but the model's {len(known)} classes are "
                f"{listed(known, 10)}."
            )
        return known, codes
    # One row per class is ordinary here, but scikit-learn would warn of a regression target.
    assert_all_finite(y, input_name="y")
    check_classification_targets(np.tile(y, 3))
    classes, encoded = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds one class, {classes.tolist()[0]!r}; at least 2 are needed.")
    return classes, encoded.astype(np.int64)


def class_means(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> np.ndarray:
    weights = learned / np.bincount(y, learned)[y]
    return sparse.csc_array((weights, y, np.arange(len(y) + 1)), (y.max() + 1, len(y))) @ rows


def varying(rows: np.ndarray) -> np.ndarray:
    """Mark the columns that are not constant."""
    return np.ptp(rows, axis=0) > _ROUNDING * np.abs(rows[0])


def inverse_spreads(rows: np.ndarray) -> np.ndarray:
    varies = varying(rows)
    return np.divide(1, rows.std(axis=0, dtype=float), out=np.zeros(varies.shape), where=varies)


def explained_variance(
    rows: np.ndarray, y: np.ndarray, learned: np.ndarray | None = None
) -> np.ndarray:
    """Return the share of each column's variance that goes with the target.

    ``y`` holds floats, or class numbers. All classes count alike, and their means come from the
    ``learned`` rows.
    """
    if y.dtype.kind == "f":
        products = (y - y.mean()) @ (rows - rows.mean(axis=0, dtype=float)) / len(y)
        return np.square(products * inverse_spreads(rows) * inverse_spreads(y))
    means = class_means(rows, y, np.ones(len(y), dtype=bool) if learned is None else learned)
    return means.var(axis=0) / rows.var(axis=0).clip(_ROUNDING)


def relevance(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give each column its explained variance and a little more. Together they have at most 1."""
    shares = explained_variance(rows, y) + _SMALLEST_RELEVANCE / rows.shape[1]
    return shares / max(1, shares.sum())
