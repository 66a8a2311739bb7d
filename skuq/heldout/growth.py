"""What twice the labels would add, from what half of them would take away."""

from collections.abc import Callable

import numpy as np

from skuq._utils.groups import rank_within
from skuq.heldout.folds import Folds

# With fewer rows, in all or in a class, a model of half of them tells less than the prior does.
_FEWEST_ROWS, _FEWEST_ROWS_OF_A_CLASS = 80, 10
# The share of the errors that doubling the labels usually removes, and its spread among problems.
_USUAL_SHARE, _SPREAD_OF_THE_SHARE = 0.13, 0.1
# Each doubling removes this part of the share that the last one did.
_DIMINISHING = 0.8

# Learns the first rows, and returns the class numbers that it gives the second.
Probe = Callable[[np.ndarray, np.ndarray], np.ndarray]


def share_of_errors_to_gain(probe: Probe | None, predicted: np.ndarray, folds: Folds) -> float:
    """``predicted`` is what the probed model said of each row when it was held out."""
    counts = np.bincount(folds.y, folds.evidence() * folds.held_out)
    if probe is None or counts.sum() < _FEWEST_ROWS or counts.min() < _FEWEST_ROWS_OF_A_CLASS:
        return _USUAL_SHARE
    # Two models each learn half as many rows as a fold's did, and judge the other's side.
    _, firsts, unit_of_row = np.unique(folds.units, return_index=True, return_inverse=True)
    order = np.lexsort((folds.of_row[firsts], folds.y[firsts]))
    ranks = np.empty(len(firsts), dtype=int)
    ranks[order] = rank_within(folds.y[firsts][order])
    sides, parts = ranks[unit_of_row] % 2, ranks[unit_of_row] // 2 % folds.n_folds
    with_half = np.empty_like(folds.y)
    for side in 0, 1:
        learned = (sides == side) & (parts != folds.n_folds - 1)
        if len(np.unique(folds.y[learned])) < len(counts):
            return _USUAL_SHARE
        with_half[sides != side] = probe(learned, sides != side)
    weights = folds.evidence() / folds.evidence().sum()
    were_wrong = with_half != folds.y
    mended, errors = were_wrong * 1.0 - (predicted != folds.y), weights @ were_wrong
    errors += 1 / counts.sum()
    variance = (weights @ np.square(mended) + 1 / counts.sum()) / counts.sum() / errors**2
    trust = _SPREAD_OF_THE_SHARE**2 / (_SPREAD_OF_THE_SHARE**2 + _DIMINISHING**2 * variance)
    measured = _DIMINISHING * (weights @ mended) / errors
    return float(max(0, _USUAL_SHARE + trust * (measured - _USUAL_SHARE)))
