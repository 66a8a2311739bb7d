"""How far rows lie outside the ranges of the columns that matter to a numeric target."""

import numpy as np

from skuq._utils.parts import part
from skuq.heldout.folds import Folds

# What all columns share, since one may matter in a way that no correlation shows.
_SMALLEST_RELEVANCE = 0.3
# Relative to a column's size, a smaller range is rounding.
_ROUNDING = 1e-12


@part
class Reach:
    """The squared change of the target, in its deviations, that the columns' trends would give."""

    low: np.ndarray
    high: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        excess = (rows - rows.clip(self.low, self.high)) * self.gain
        return np.einsum("ij,ij->i", excess, excess)


def varying(rows: np.ndarray) -> np.ndarray:
    """Mark the columns that are not constant."""
    return np.ptp(rows, axis=0) > _ROUNDING * np.abs(rows[0])


def _inverse_spreads(rows: np.ndarray) -> np.ndarray:
    varies = varying(rows)
    return np.divide(1, rows.std(axis=0, dtype=float), out=np.zeros(varies.shape), where=varies)


def squared_correlations(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's with the target, or 0 if either is constant."""
    products = (y - y.mean()) @ (rows - rows.mean(axis=0, dtype=float)) / len(y)
    return np.square(products * _inverse_spreads(rows) * _inverse_spreads(y))


def relevance(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's share of the target's variance. Together they have at most all."""
    shares = squared_correlations(rows, y) + _SMALLEST_RELEVANCE / rows.shape[1]
    return shares / max(1, shares.sum())


def fit_reach(rows: np.ndarray, y: np.ndarray) -> Reach:
    gain = np.sqrt(relevance(rows, y)) * _inverse_spreads(rows)
    return Reach(rows.min(axis=0).astype(float), rows.max(axis=0).astype(float), gain)


def held_out_reach(rows: np.ndarray, y: np.ndarray, folds: Folds) -> np.ndarray:
    """Return how far each row lies outside the other folds' ranges."""
    found = np.empty(len(y))
    for fold in np.unique(folds.of_row):
        own = folds.of_row == fold
        found[own] = fit_reach(rows[~own], y[~own])(rows[own])
    return found
