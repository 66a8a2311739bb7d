"""Which rows have a label, or each of several targets. The others are the pool."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skuq._utils.missing import are_unlabelled, check_labels
from skuq._utils.names import listed
from skuq.preprocessing.tables.columns import find_counters

# A larger pool is sampled, so that a fit's time and a model's size are bounded.
MOST_POOL_ROWS = 2000
_FEWEST_SKIPPED = 10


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

    @property
    def may_be_skipped(self) -> np.ndarray:
        """Mark the pool's rows that lie among the labelled ones or, if hardly any do, all."""
        is_among = (self.labelled[0] < self.unlabelled) & (self.unlabelled < self.labelled[-1])
        return is_among | (is_among.sum() < _FEWEST_SKIPPED)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give the pool's rows NaN, or -1 among whole numbers."""
        blank = np.nan if values.dtype.kind == "f" else -1
        found = np.full((self.n_rows, *values.shape[1:]), blank, dtype=values.dtype)
        found[self.labelled] = values
        return found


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


class Targets(NamedTuple):
    """Every row's targets, with NaN for those that it lacks."""

    values: np.ndarray
    names: list[str]
    # The positions of the rows that have any target, and of a sample of the others.
    labelled: np.ndarray
    unlabelled: np.ndarray

    @property
    def n_unlabelled(self) -> int:
        return len(self.values) - len(self.labelled)

    def splits(self) -> Iterator[Split]:
        """Yield each target's. The pool is the same for all."""
        for y in self.values.T:
            has_it = ~np.isnan(y)
            every_y = y if has_it.all() else np.where(has_it, y, np.array(None))
            yield Split(np.flatnonzero(has_it), self.unlabelled, y[has_it], every_y, len(y))

    def split_of_any(self) -> Split:
        """Return one that parts the rows which have any target from the pool."""
        return Split(self.labelled, self.unlabelled, None, None, len(self.values))

    def to_read(self, X: Any) -> Split:
        """Return a split that reads the rows of all targets, and shows the encoder one of them.

        That is one which the file's order gives away, so that a counter is not overlooked, or
        else the one that most rows have.
        """

        def rank(split: Split) -> tuple[bool, int]:
            counters = find_counters(X, split.every_y) if isinstance(X, pd.DataFrame) else {}
            return any(counters.values()), len(split.labelled)

        split = max(self.splits(), key=rank)
        others = np.setdiff1d(self.labelled, split.labelled)
        return split._replace(unlabelled=np.append(others, self.unlabelled))


def read_targets(
    Y: Any, missing_label: Any, rng: np.random.RandomState, fewest: int = 2
) -> Targets:
    """Refuse a target that is no finite number, or that too few rows have."""
    cells = np.asarray(Y.toarray() if sparse.issparse(Y) else Y, dtype=object)
    names = [str(name) for name in getattr(Y, "columns", range(cells.shape[1]))]
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].tolist():
        raise ValueError(f"y has more than one column named {listed(repeated)}.")
    is_lacking = are_unlabelled(cells, missing_label)
    values = np.full(cells.shape, np.nan)
    for column, name in enumerate(names):
        rows = np.flatnonzero(~is_lacking[:, column])
        values[rows, column] = pd.to_numeric(cells[rows, column], errors="coerce")
        if len(wrong := rows[~np.isfinite(values[rows, column])]):
            raise ValueError(
                f"The target {name!r} in y has {cells[wrong[0], column]!r} in row {wrong[0]}, "
                "which is not a finite number. None or NaN marks a target that a row lacks."
            )
        if len(rows) < fewest:
            raise ValueError(
                f"Only {len(rows)} sample(s) have the target {name!r}, and at least 2 are needed."
            )
    is_pool = is_lacking.all(axis=1)
    unlabelled = rng.permutation(np.flatnonzero(is_pool))[: 2 * MOST_POOL_ROWS]
    return Targets(values, names, np.flatnonzero(~is_pool), unlabelled)
