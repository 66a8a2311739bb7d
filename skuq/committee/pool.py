"""The rows without a label, which show what new rows are like."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.missing import check_labels

# A larger pool is sampled, so that a fit's time and a model's size are bounded.
MOST_POOL_ROWS = 2000
# A few rows that happen to lack a label show less of new rows than the labelled ones do.
_FEWEST_ROWS, _FEWEST_ROWS_FOR_EACH_LABEL = 20, 0.25


class Pool(NamedTuple):
    """A sample of distinct rows, none of which equals a labelled row."""

    # As ``Training.X`` and ``Training.given_X`` are.
    X: np.ndarray
    given: Any


class Split(NamedTuple):
    """Which rows of the user's have a label."""

    labelled: np.ndarray
    # The positions of the pool's rows that will be read, in a random order.
    unlabelled: np.ndarray
    # The labelled rows' labels; and every row's, with None for the pool.
    y: Any
    every_y: Any
    n_rows: int

    @property
    def has_a_pool(self) -> bool:
        return len(self.unlabelled) > 0

    @property
    def rows_read(self) -> np.ndarray:
        return np.concatenate([self.labelled, self.unlabelled])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give the pool's rows NaN, or -1 among whole numbers."""
        blank = np.nan if values.dtype.kind == "f" else -1
        found = np.full((self.n_rows, *values.shape[1:]), blank, dtype=values.dtype)
        found[self.labelled] = values
        return found


def is_a_pool(n_distinct: int, n_labelled: int) -> bool:
    needed = max(_FEWEST_ROWS, _FEWEST_ROWS_FOR_EACH_LABEL * n_labelled)
    return n_distinct >= min(needed, MOST_POOL_ROWS)


def are_unlabelled(y: Any, missing_label: Any) -> np.ndarray:
    """Mark the cells of y that are None, NaN, blank or the user's own mark."""
    cells = np.asarray(y, dtype=object)
    codes, labels = pd.factorize(cells.ravel())
    # In an array of texts, NumPy has made "-1" of -1.
    marks = ["", *([] if missing_label is None else [missing_label, str(missing_label)])]
    is_a_mark = [(each.strip() if isinstance(each, str) else each) in marks for each in labels]
    return np.array([*is_a_mark, True])[codes].reshape(cells.shape)


def split_labels(y: Any, missing_label: Any, rng: np.random.RandomState) -> Split:
    """Part the labelled rows from the pool. What is no column of labels is left to validation."""
    cells = np.asarray(y, dtype=object)
    is_a_column = cells.ndim == 1 or cells.shape[1:] == (1,)
    n_rows = len(cells) if cells.ndim else 0
    is_pool = (
        are_unlabelled(cells, missing_label).ravel() if is_a_column else np.zeros(n_rows, bool)
    )
    labelled, every_y = np.flatnonzero(~is_pool), y
    if is_pool.any():
        if len(labelled) < 2:
            raise ValueError(
                f"Only {len(labelled)} of the {n_rows} rows have a label, and at least 2 are "
                "needed. In y, None, NaN and missing_label mark the rows without one."
            )
        every_y = cells.flatten()
        every_y[is_pool] = None
        y = pd.Series(every_y[labelled]).infer_objects().to_numpy()
    check_labels(y, "y", labelled)
    # Some of them may be copies.
    unlabelled = rng.permutation(np.flatnonzero(is_pool))[: 2 * MOST_POOL_ROWS]
    return Split(labelled, unlabelled, y, every_y, n_rows)
