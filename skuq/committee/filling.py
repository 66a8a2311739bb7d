"""What a row's other cells say of its empty ones."""

from typing import NamedTuple

import numpy as np

from skuq._utils.groups import rows_by_pattern
from skuq._utils.scales import column_scaling
from skuq.committee.algebra import whiten, within_class_directions

# Added to the scaled columns' variances: always, and for each column per row.
_SHRINKAGE, _SHRINKAGE_OF_FEW_ROWS = 0.02, 0.2
_MOST_DIRECTIONS = 128


class Filler(NamedTuple):
    """A Gaussian of the columns. A median would break their correlations, which members rely on."""

    centre: np.ndarray
    gain: np.ndarray
    directions: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    def __call__(self, X: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
        """Return X with the marked cells at their expected values."""
        scaled = np.where(
            is_empty, 0, (X.clip(self.lowest, self.highest) - self.centre) * self.gain
        )
        pull, filled = whiten(scaled, self.directions), X.astype(float)
        for rows in rows_by_pattern(is_empty):
            columns = np.flatnonzero(is_empty[rows[0]] & (self.gain > 0))
            own, cells = self.directions[columns], np.ix_(rows, columns)
            # Woodbury's identity inverts these columns' precision, however many they are.
            inner = np.linalg.solve(np.eye(own.shape[1]) - own.T @ own, (pull[cells] @ own).T)
            expected = -(pull[cells] + (own @ inner).T) / self.gain[columns] + self.centre[columns]
            filled[cells] = expected.clip(self.lowest[columns], self.highest[columns])
        return filled


def fit_filler(X: np.ndarray) -> Filler:
    centre, gain = column_scaling(X.astype(float))
    shrinkage = _SHRINKAGE * len(X) + _SHRINKAGE_OF_FEW_ROWS * np.count_nonzero(gain)
    directions = within_class_directions((X - centre) * gain, shrinkage, _MOST_DIRECTIONS)
    return Filler(centre, gain, directions, X.min(axis=0), X.max(axis=0))
