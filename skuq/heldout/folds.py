"""Folds that keep units whole, so that each row has a model that never saw it or its like."""

from typing import NamedTuple

import numpy as np

from skuq._utils.groups import rank_within


class Folds(NamedTuple):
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

    def evidence(self, by_class: bool = True) -> np.ndarray:
        """Weigh the rows so that a unit, or its rows of each class, counts as one row."""
        cells = self.units * (self.y.max() + 1) + self.y if by_class else self.units
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        return 1 / sizes[cell]

    def rows_per_class(self) -> float:
        """Return the geometric mean, in which a small class counts as much as a large one."""
        return float(np.exp(np.log(np.bincount(self.y, self.evidence())).mean()))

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


def make_folds(y: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.RandomState) -> Folds:
    """Deal the units out class by class. A unit of several classes goes with its rarest."""
    units = np.unique(units, return_inverse=True)[1]
    n_units, n_classes = units.max() + 1, y.max() + 1
    classes_of_units = np.unique(units * n_classes + y) % n_classes
    rarity = np.argsort(np.argsort(np.bincount(classes_of_units), kind="stable"))
    stratum = np.full(n_units, n_classes)
    np.minimum.at(stratum, units, rarity[y])

    shuffled = rng.permutation(n_units)
    fold_of_unit = np.empty(n_units, dtype=np.int64)
    fold_of_unit[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = (
        np.arange(n_units) % n_folds
    )
    of_row = fold_of_unit[units]

    folds_per_class = np.bincount(np.unique(y * n_folds + of_row) // n_folds)
    needed_units = units[folds_per_class[y] == 1]
    return Folds(y, units, of_row, ~np.isin(units, needed_units), n_folds)


def make_regression_folds(
    y: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> Folds:
    """Give each fold low and high targets alike. The result has one class, numbered 0."""
    units = np.unique(units, return_inverse=True)[1]
    if units.max() == 0:
        raise ValueError(
            f"All {len(y)} rows are of one group, or have the same input, so none can be held out "
            "to measure the errors. At least 2 groups are needed."
        )
    means, shuffled = np.bincount(units, y) / np.bincount(units), rng.permutation(units.max() + 1)
    in_order = shuffled[np.argsort(means[shuffled], kind="stable")]
    rounds = np.tile(np.arange(n_folds), (len(means) // n_folds + 1, 1))
    fold_of_unit = np.empty(len(means), dtype=np.int64)
    fold_of_unit[in_order] = np.concatenate([rng.permutation(row) for row in rounds])[: len(means)]
    one_class, every_row = np.zeros(len(y), dtype=np.int64), np.ones(len(y), dtype=bool)
    return Folds(one_class, units, fold_of_unit[units], every_row, n_folds)
