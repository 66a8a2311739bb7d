"""How much each column says of a numeric target."""

import numpy as np

# What all columns share, since one may matter in a way that no correlation shows.
_SMALLEST_RELEVANCE = 0.3
# Relative to a column's size, a smaller range is rounding.
_ROUNDING = 1e-12


def varying(rows: np.ndarray) -> np.ndarray:
    """Mark the columns that are not constant."""
    return np.ptp(rows, axis=0) > _ROUNDING * np.abs(rows[0])


def inverse_spreads(rows: np.ndarray) -> np.ndarray:
    varies = varying(rows)
    return np.divide(1, rows.std(axis=0, dtype=float), out=np.zeros(varies.shape), where=varies)


def squared_correlations(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's with the target, or 0 if either is constant."""
    products = (y - y.mean()) @ (rows - rows.mean(axis=0, dtype=float)) / len(y)
    return np.square(products * inverse_spreads(rows) * inverse_spreads(y))


def relevance(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's share of the target's variance. Together they have at most all."""
    shares = squared_correlations(rows, y) + _SMALLEST_RELEVANCE / rows.shape[1]
    return shares / max(1, shares.sum())
