"""How far rows lie outside the ranges of the columns that matter to a numeric target."""

import numpy as np

from skuq._utils.correlations import inverse_spreads, relevance
from skuq._utils.parts import part
from skuq.heldout.folds import Folds


@part
class ColumnRanges:
    """The squared change of the target, in its deviations, that the columns' trends would give."""

    low: np.ndarray
    high: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        excess = (rows - rows.clip(self.low, self.high)) * self.gain
        return np.einsum("ij,ij->i", excess, excess)


def fit_ranges(rows: np.ndarray, y: np.ndarray) -> ColumnRanges:
    gain = np.sqrt(relevance(rows, y)) * inverse_spreads(rows)
    return ColumnRanges(rows.min(axis=0).astype(float), rows.max(axis=0).astype(float), gain)


def held_out_excess(rows: np.ndarray, y: np.ndarray, folds: Folds) -> np.ndarray:
    """Return how far each row lies outside the other folds' ranges."""
    found = np.empty(len(y))
    for fold in np.unique(folds.of_row):
        own = folds.of_row == fold
        found[own] = fit_ranges(rows[~own], y[~own])(rows[own])
    return found
