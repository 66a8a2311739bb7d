"""The labelled rows that a model keeps, to compare new rows with."""

from typing import Any

import numpy as np

from skuq._utils.parts import part

N_STAND_INS = 4


@part
class Examples:
    """Some of the training rows."""

    # As the model reads them, with the median in the empty cells. Of images, their features.
    numbers: np.ndarray
    # None if no cell was empty.
    is_empty: np.ndarray | None
    # In the X given to fit.
    positions: np.ndarray
    # Class numbers, or a regressor's floats.
    y: np.ndarray
    evidence: np.ndarray
    novelty: np.ndarray
    # A few of these rows, whose cells stand in for a new row's. A post-hoc model needs those cells
    # as they were given, row after row.
    lenders: np.ndarray
    given_cells: Any

    @property
    def classes(self) -> np.ndarray:
        """Each row's class. A regressor's rows are all of one."""
        return np.zeros(len(self.y), dtype=int) if self.y.dtype.kind == "f" else self.y

    @property
    def with_gaps(self) -> np.ndarray:
        numbers = self.numbers.astype(float, copy=False)
        return numbers if self.is_empty is None else np.where(self.is_empty, np.nan, numbers)

    def stand_ins(self, features: list[np.ndarray]) -> np.ndarray:
        """Return (stand-ins, input columns): the lenders whose cells span each column's values.

        All classes count equally, so that a rare one's values are among them.
        """
        numbers, classes = self.with_gaps[self.lenders], self.classes[self.lenders]
        weights, levels = 1 / np.bincount(classes)[classes], np.arange(0.5, N_STAND_INS)
        keys = np.column_stack([_sort_key(numbers[:, own]) for own in features])
        order = np.argsort(keys, axis=0, kind="stable")
        is_filled = ~np.isnan(np.take_along_axis(keys, order, axis=0))
        totals = (weights[order] * is_filled).cumsum(axis=0)
        places = (totals < levels[:, None, None] / N_STAND_INS * totals[-1]).sum(axis=1)
        return np.take_along_axis(order, places, axis=0)


def _sort_key(block: np.ndarray) -> np.ndarray:
    """A number is its own key. Equal categories or texts get equal keys."""
    return block @ np.arange(1.0, block.shape[1] + 1)
