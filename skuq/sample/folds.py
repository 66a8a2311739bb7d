"""Folds that keep units whole, so that each row has a model that never saw it or its like."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skuq._utils.groups import asks_for_groups, rank_within
from skuq._utils.parts import part
from skuq.sample.labels import Split


@part
class Folds:
    """Where each training row stands in a cross-fit."""

    y: np.ndarray
    units: np.ndarray
    of_row: np.ndarray
    # False in a unit that every fold's model needs, since no other fold holds one of its classes.
    held_out: np.ndarray
    n_folds: int

    def learned(self, fold: int) -> np.ndarray:
        """Mark the rows that a fold's model learns from."""
        return (self.of_row != fold) | ~self.held_out

    def sample_weight(self, by_class: bool = True) -> np.ndarray:
        """Weigh the rows so that a unit, or its rows of each class, counts as one row."""
        cells = self.units * (self.y.max() + 1) + self.y if by_class else self.units
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        return 1 / sizes[cell]

    def rows_per_class(self) -> float:
        """Return the geometric mean, in which a small class counts as much as a large one."""
        return float(np.exp(np.log(np.bincount(self.y, self.sample_weight())).mean()))

    def take(self, rows: np.ndarray) -> "Folds":
        """Return the folds of these rows alone."""
        return Folds(
            self.y[rows], self.units[rows], self.of_row[rows], self.held_out[rows], self.n_folds
        )

    def spread_subset(self, limit: int, rng: np.random.RandomState) -> np.ndarray:
        """Return ``limit`` rows, taken from the classes in turn and, in each, from the folds.

        There are at least two per class, so that no fold's model loses a class.
        """
        size = max(limit, 2 * (self.y.max() + 1))
        if len(self.y) <= size:
            return np.arange(len(self.y))
        rows = rng.permutation(len(self.y))
        for keys in self.y * self.n_folds + self.of_row, self.y:
            rows = rows[np.argsort(rank_within(keys[rows]), kind="stable")]
        return np.sort(rows[:size])


def make_folds(
    y: np.ndarray, units: np.ndarray, cv: int | np.ndarray, rng: np.random.RandomState
) -> Folds:
    """Deal the units into ``cv`` folds or, if it holds each row's, put each with its first row.

    ``y`` holds class numbers, or floats. Those all become one class, numbered 0.
    """
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    is_measured = y.dtype.kind == "f"
    if isinstance(cv, np.ndarray):
        n_folds, of_row = int(cv.max()) + 1, cv[firsts][units]
    else:
        deal = _deal_by_size if is_measured else _deal_by_class
        n_folds, of_row = int(cv), deal(y, units, cv, rng)[units]
    if is_measured and np.ptp(of_row) == 0:
        raise ValueError(
            f"All {len(y)} rows are of one group, or have the same input, so none can be held out "
            "to measure the errors. At least 2 groups are needed."
        )
    y = np.zeros(len(y), dtype=np.int64) if is_measured else y
    folds_per_class = np.bincount(np.unique(y * n_folds + of_row) // n_folds)
    needed_units = units[folds_per_class[y] == 1]
    return Folds(y, units, of_row, ~np.isin(units, needed_units), n_folds)


def _deal_by_class(
    y: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return each unit's fold. A unit of several classes goes with its rarest."""
    n_units, n_classes = units.max() + 1, y.max() + 1
    classes_of_units = np.unique(units * n_classes + y) % n_classes
    rarity = np.argsort(np.argsort(np.bincount(classes_of_units), kind="stable"))
    stratum = np.full(n_units, n_classes)
    np.minimum.at(stratum, units, rarity[y])
    shuffled = rng.permutation(n_units)
    return np.argsort(shuffled[np.argsort(stratum[shuffled], kind="stable")]) % n_folds


def _deal_by_size(
    y: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """Give each fold low and high targets alike."""
    means, shuffled = np.bincount(units, y) / np.bincount(units), rng.permutation(units.max() + 1)
    ranks = np.argsort(shuffled[np.argsort(means[shuffled], kind="stable")])
    rounds = [rng.permutation(n_folds) for _ in range(len(means) // n_folds + 1)]
    return np.concatenate(rounds)[ranks]


def folds_of_a_splitter(cv: Any, X: Any, split: Split, groups: Any) -> np.ndarray:
    """Return each labelled row's fold: the split that tests it. Fixed splits may hold the pool."""
    splitter, labelled = check_cv(cv), split.labelled
    is_needed = groups is not None and asks_for_groups(splitter, "split")
    parts = splitter.split(X, split.y, groups if is_needed else None)
    tests = [np.asarray(test) for _, test in parts]
    tested = np.concatenate(tests)
    if len(tested) not in (len(labelled), split.n_rows) or not np.array_equal(
        np.sort(tested), np.arange(len(tested))
    ):
        raise ValueError(
            f"cv must test each of the {len(labelled)} labelled rows exactly once, as KFold does, "
            f"but its test parts hold {len(tested)} rows, of which {len(set(tested))} differ."
        )
    folds = np.repeat(np.arange(len(tests)), list(map(len, tests)))[np.argsort(tested)]
    return folds if len(tested) == len(labelled) else folds[labelled]
