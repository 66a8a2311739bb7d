"""The empty cells of new rows: how much they hide, and what the other cells say of them.

A row's empty cells are imputed, and it is answered by a committee that was calibrated on held-out
rows which were made to lack as much. There is one for each of a few *levels*, so no batch costs
more fits than there are levels.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skuq._utils.parts import part
from skuq._utils.scales import column_scaling, whiten, whitening_directions
from skuq.sample.folds import Folds
from skuq.sample.rows import Inputs

# The shares of a row's information that may be missing. Up to the first, no fit is needed.
LEVELS = np.array([0.05, 0.12, 0.2, 0.3, 0.42, 0.55, 0.68, 0.8, 0.9, 1])
# What all columns share of the importance, since one may matter in a way that shows in none alone.
_SHARED_IMPORTANCE = 0.25
# In a column that was empty this often, the members have learned what a median stands for.
_OFTEN = 0.1
# Added to the scaled columns' variances: always, and for each column per row.
_SHRINKAGE, _SHRINKAGE_OF_FEW_ROWS = 0.02, 0.2
_MOST_DIRECTIONS, _STEPS, _ROWS_AT_ONCE = 128, 12, 512
_PATTERNS_TRIED, _PATTERNS_USED = 256, 32


@part
class Gaps:
    """What a model knows of its columns. Another's model is not trusted with unusual gaps."""

    medians: np.ndarray
    # Each column's share of what the columns say, and of the training rows that lacked it.
    importance: np.ndarray
    shares_empty: np.ndarray

    def loss(self, is_empty: np.ndarray) -> np.ndarray:
        """Return the share of the held-out rows' information that each row lacks."""
        usual = self.shares_empty @ self.importance
        return ((is_empty @ self.importance - usual) / max(1 - usual, 1e-9)).clip(0, 1)

    def complete(self, rows: Inputs) -> tuple[Inputs, np.ndarray]:
        """Return the rows without empty cells, and each one's level."""
        is_empty = np.isnan(rows.numbers)
        is_unusual = is_empty[:, self.shares_empty == 0].any(axis=1)
        is_unusual |= self.loss(is_empty) > LEVELS[0]
        numbers = np.where(is_empty, self.medians, rows.numbers)
        rows = rows._replace(numbers=numbers, loss=is_unusual * 1.0)
        return rows, np.zeros(len(numbers), dtype=int)


@part
class ImputedGaps(Gaps):
    """A low-shot model also keeps its reference rows, to fill cells in and to fit again."""

    # For each column, the number of its input column. A category's marks are empty together.
    sources: np.ndarray
    X: np.ndarray
    y: np.ndarray
    given_y: np.ndarray
    folds: Folds
    seed: int
    # False for a detector, which fits nothing again.
    has_levels: bool = True

    def complete(self, rows: Inputs) -> tuple[Inputs, np.ndarray]:
        is_empty = np.isnan(rows.numbers)
        loss = self.loss(is_empty)
        levels = np.searchsorted(LEVELS[:-1], loss) * self.has_levels
        numbers = self._filled(self._imputer, rows.numbers, is_empty)
        return rows._replace(numbers=numbers, loss=loss * (levels == 0)), levels

    def masked(self, level: int) -> np.ndarray:
        """Return the reference rows, filled in as if each had lacked this level's share."""
        rng, importance = (
            np.random.default_rng(self.seed),
            np.bincount(self.sources, self.importance),
        )
        # Weighty columns tend to come first, and of many patterns those nearest the level are used.
        with np.errstate(divide="ignore"):
            turns = rng.exponential(size=(_PATTERNS_TRIED, len(importance))) / importance
        order = np.argsort(np.where(importance > LEVELS[level], np.inf, turns), axis=1)
        fits = importance[order].cumsum(axis=1) <= LEVELS[level] + 1e-9
        patterns = np.take_along_axis(fits, np.argsort(order, axis=1), axis=1)
        patterns = patterns[np.argsort(-(patterns @ importance), kind="stable")[:_PATTERNS_USED]]
        is_empty = patterns[rng.integers(_PATTERNS_USED, size=len(self.X))][:, self.sources]
        found = self.X.astype(float)
        # An imputer that has seen a row would give its cells back too well.
        for own in (self.folds.of_row == fold for fold in np.unique(self.folds.of_row)):
            imputer = fit_imputer(self.X[~own | own.all()])
            found[own] = self._filled(imputer, self.X[own], is_empty[own])
        return found

    @cached_property
    def _imputer(self) -> "Imputer":
        return fit_imputer(self.X)

    def _filled(self, imputer: "Imputer", X: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
        filled, rows = np.where(is_empty, self.medians, X), np.flatnonzero(is_empty.any(axis=1))
        # A row without any cell has nothing to go by.
        rows = rows[~is_empty[rows].all(axis=1)]
        for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
            filled[some] = imputer(filled[some], is_empty[some] & (self.shares_empty < _OFTEN))
        return filled


class Imputer(NamedTuple):
    """A Gaussian of the columns. A median would break their correlations, which members rely on."""

    centre: np.ndarray
    gain: np.ndarray
    directions: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    def __call__(self, X: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
        """Return X with the marked cells at their expected values.

        Conjugate gradients solve every row's own system at once, whatever its pattern.
        """
        is_free = is_empty & (self.gain > 0)
        scaled = ~is_empty * (X.clip(self.lowest, self.highest) - self.centre) * self.gain
        step = residual = -whiten(scaled, self.directions) * is_free
        for _ in range(_STEPS):
            pull = whiten(step, self.directions) * is_free
            size = np.vecdot(residual, residual)[:, None] + 1e-20
            length = size / (np.vecdot(step, pull)[:, None] + 1e-20)
            scaled, residual = scaled + length * step, residual - length * pull
            step = residual + np.vecdot(residual, residual)[:, None] / size * step
        expected = scaled / np.where(self.gain > 0, self.gain, 1) + self.centre
        return np.where(is_free, expected.clip(self.lowest, self.highest), X)


def fit_imputer(X: np.ndarray) -> Imputer:
    centre, gain = column_scaling(X)
    shrinkage = _SHRINKAGE * len(X) + _SHRINKAGE_OF_FEW_ROWS * np.count_nonzero(gain)
    directions = whitening_directions((X - centre) * gain, shrinkage, _MOST_DIRECTIONS)
    return Imputer(centre, gain, directions, X.min(axis=0), X.max(axis=0))


def column_importance(explained: np.ndarray) -> np.ndarray:
    """Weigh the columns. Squaring keeps many that explain a little by chance from adding up."""
    squares, varies = np.square(explained), explained > 0
    importance = (1 - _SHARED_IMPORTANCE) * squares / max(squares.sum(), 1e-300)
    return importance + _SHARED_IMPORTANCE * varies / max(varies.sum(), 1)
