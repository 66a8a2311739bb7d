"""Give each member of an ensemble a fold of rows that it does not learn from."""

import numpy as np


def assign_folds(y: np.ndarray, n_folds: int, shuffled: np.ndarray) -> np.ndarray:
    """Deal the shuffled rows out class by class, so that folds are even in size and classes."""
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    folds = np.empty(len(y), dtype=np.int64)
    folds[by_class] = np.arange(len(y)) % n_folds
    return folds


def has_classmate(y: np.ndarray) -> np.ndarray:
    """Mark the rows that can be held out: a class's only row is needed by every member."""
    return np.bincount(y)[y] > 1


def rows_to_learn(y: np.ndarray, folds: np.ndarray, n_folds: int) -> list[np.ndarray]:
    """Return each member's row numbers."""
    return [np.flatnonzero((folds != fold) | ~has_classmate(y)) for fold in range(n_folds)]
