"""Cross-conformal label sets."""

import numpy as np


def p_values(scores: np.ndarray, held_out: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the share of held-out rows that score no better than each label of each new row.

    ``scores`` is (rows, folds, classes); a held-out row is compared under its own fold's model.
    """
    known = ~np.isnan(held_out)
    no_better = np.zeros((len(scores), scores.shape[2]))
    for fold in range(scores.shape[1]):
        own = np.sort(held_out[known & (folds == fold)])
        no_better += np.searchsorted(own, scores[:, fold], side="right")
    return (1 + no_better) / (1 + known.sum())
