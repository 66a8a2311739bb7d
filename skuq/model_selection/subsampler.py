"""A splitter that trains on a few rows of each class."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, column_or_1d

from skuq._utils.constraints import COUNT, check_argument
from skuq._utils.groups import group_numbers, rank_within
from skuq._utils.missing import check_labels
from skuq._utils.seeds import draw_seed


class PerClassSubsampler(BaseCrossValidator):
    """Train on ``samples_per_class`` random rows of every class, and test on the rest.

    A draw depends only on the seed, the size and the trial's number, so more trials extend
    fewer ones.

    Parameters
    ----------
    samples_per_class : int
        Rows of each class to train on, drawn without replacement.
    n_trials : int, default=5
        The number of draws.
    random_state : int or RandomState, default=None
        Fixes the draws.
    test_indices : array-like of int or bool, default=None
        A fixed test set, which is never drawn from. By default all rows not drawn.

    Examples
    --------
    >>> from skuq.model_selection import PerClassSubsampler
    >>> y = ["a"] * 7 + ["b"] * 3
    >>> [(len(train), len(test)) for train, test in PerClassSubsampler(2, 2).split(y, y)]
    [(4, 6), (4, 6)]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        samples_per_class: int,
        n_trials: int = 5,
        *,
        random_state: int | np.random.RandomState | None = None,
        test_indices: ArrayLike | None = None,
    ) -> None:
        check_argument("PerClassSubsampler", "samples_per_class", samples_per_class, COUNT)
        check_argument("PerClassSubsampler", "n_trials", n_trials, COUNT)
        self.samples_per_class = samples_per_class
        self.n_trials = n_trials
        self.random_state = random_state
        self.test_indices = test_indices

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return ``n_trials``.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        int
            The number of draws.
        """
        return self.n_trials

    def split(
        self, X: Any, y: ArrayLike | None = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each trial's row numbers.

        Parameters
        ----------
        X : array-like
            Only its length is used.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row. Rows are then drawn subject by subject, and no subject has
            rows on both sides.

        Yields
        ------
        train, test : ndarray of int
            Disjoint row numbers.
        """
        if y is None:
            raise ValueError("PerClassSubsampler needs the labels y.")
        check_consistent_length(X, y)
        check_labels(y)
        labels = column_or_1d(y)
        rows = np.arange(len(labels))
        fixed = None if self.test_indices is None else rows[np.asarray(self.test_indices)]
        subjects = None if groups is None else group_numbers(groups, len(labels))
        pool = rows if fixed is None else rows_left(fixed, len(rows), subjects)
        check_drawable(labels, self.samples_per_class, pool, needs_rest=fixed is None)
        seed = draw_seed(self.random_state)
        for trial in range(self.n_trials):
            own = None if subjects is None else subjects[pool]
            train = pool[draw_rows(labels[pool], self.samples_per_class, trial, seed, own)]
            yield train, rows_left(train, len(rows), subjects) if fixed is None else fixed


def check_drawable(
    labels: np.ndarray, size: int, pool: np.ndarray | slice = slice(None), *, needs_rest: bool
) -> None:
    """Refuse a size that the rows in ``pool`` cannot give, naming the smallest class."""
    classes, codes = np.unique(labels, return_inverse=True)
    counts = np.bincount(codes[pool], minlength=len(classes))
    if counts.min() < size:
        raise ValueError(
            f"Cannot draw {size} rows per class: class {classes.tolist()[counts.argmin()]!r} has "
            f"only {counts.min()}."
        )
    if needs_rest and counts.max() == size:
        raise ValueError(f"Drawing {size} rows per class leaves no rows to test on.")


def draw_rows(
    labels: np.ndarray, size: int, trial: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return one trial's training rows, from as few groups as their random order allows.

    The classes' names and order play no part.
    """
    # RandomState's stream never changes, so a stored study can always be extended.
    rng = np.random.RandomState([seed, size, trial])
    order = rng.permutation(len(labels))
    if groups is not None:
        turn_of_group = rng.permutation(groups.max() + 1)
        order = order[np.argsort(turn_of_group[groups[order]], kind="stable")]
    codes = np.unique(labels[order], return_inverse=True)[1]
    return np.sort(order[rank_within(codes) < size])


def rows_left(train: np.ndarray, n_rows: int, groups: np.ndarray | None) -> np.ndarray:
    """Return the rows that share no group with a training row."""
    if groups is None:
        return np.setdiff1d(np.arange(n_rows), train)
    left = np.flatnonzero(~np.isin(groups, groups[train]))
    if len(left) == 0:
        raise ValueError(
            f"The {len(train)} rows on one side touch every group, which leaves none for the other."
        )
    return left
