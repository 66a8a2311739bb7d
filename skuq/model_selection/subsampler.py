"""A splitter that trains on a few rows of each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, column_or_1d

from skuq._utils.constraints import COUNT, check_argument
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
        groups : object
            Ignored.

        Yields
        ------
        train, test : ndarray of int
            Disjoint row numbers.
        """
        if y is None:
            raise ValueError("PerClassSubsampler needs the labels y.")
        check_consistent_length(X, y)
        labels = column_or_1d(y)
        rows = np.arange(len(labels))
        fixed = None if self.test_indices is None else rows[np.asarray(self.test_indices)]
        pool = rows if fixed is None else np.setdiff1d(rows, fixed)
        check_drawable(labels, self.samples_per_class, pool, needs_rest=fixed is None)
        seed = draw_seed(self.random_state)
        for trial in range(self.n_trials):
            train = pool[draw_rows(labels[pool], self.samples_per_class, trial, seed)]
            yield train, np.setdiff1d(rows, train) if fixed is None else fixed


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


def draw_rows(labels: np.ndarray, size: int, trial: int, seed: int) -> np.ndarray:
    """Return one trial's training rows. The classes' names and order play no part."""
    # RandomState's stream never changes, so a stored study can always be extended.
    order = np.random.RandomState([seed, size, trial]).permutation(len(labels))
    _, codes, counts = np.unique(labels[order], return_inverse=True, return_counts=True)
    by_class = order[np.argsort(codes, kind="stable")]
    starts = np.cumsum(counts) - counts
    return np.sort(by_class[(starts[:, None] + np.arange(size)).ravel()])
