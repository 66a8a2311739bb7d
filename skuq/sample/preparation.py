"""The first step of a fit: from the rows that were read to a sample on folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite, column_or_1d

from skuq._utils.groups import group_numbers, join_groups
from skuq._utils.missing import filled_medians
from skuq._utils.scales import tame_wild_cells, tame_wild_targets
from skuq._utils.sklearn_private import take_rows
from skuq._utils.threads import one_blas_thread
from skuq.sample.columns import deciding_column, explained_by_rank
from skuq.sample.copies import Distinct, drop_copies
from skuq.sample.folds import Folds, folds_of_a_splitter, make_folds
from skuq.sample.gaps import Gaps, ImputedGaps, column_importance
from skuq.sample.labels import MOST_POOL_ROWS, Split
from skuq.sample.order import find_runs
from skuq.sample.rows import Inputs, are_new

# Beyond this, the closed-form members and the distances use a subset, so that time grows linearly.
MOST_REFERENCE_ROWS = 1000
# More classes do without kernels, and each keeps as many reference rows as one of these does.
MOST_CLASSES_FOR_KERNELS = 200
# A few rows that happen to lack a label show less of new rows than the labelled ones do.
_FEWEST_POOL_ROWS, _FEWEST_POOL_ROWS_FOR_EACH_LABEL = 20, 0.25


class Pool(NamedTuple):
    """Distinct rows without a label, none of which equals a labelled row."""

    rows: Inputs
    # How many of the file's rows each stands for.
    sample_weight: np.ndarray
    # Marks the rows that a person may have seen and passed over.
    may_be_skipped: Any = None
    # The rows before their empty cells got the median.
    read: Any = None
    # In the X given to ``fit``.
    positions: Any = None


class Origin(NamedTuple):
    """Where a sample's rows came from."""

    split: Split
    # The labelled rows as they were read, their class numbers or floats, and the distinct ones.
    rows: Inputs
    y: np.ndarray
    distinct: Distinct
    # Each distinct row's run, if the rows are in time order.
    runs: np.ndarray | None

    @property
    def positions(self) -> np.ndarray:
        """The sample's rows in the X given to ``fit``."""
        return self.split.labelled[self.distinct.rows]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Turn values of the sample's rows into values of the user's."""
        return self.split.spread(values[self.distinct.original])


@dataclass(frozen=True)
class Sample:
    """The labelled rows without their copies, and the pool."""

    # A table without empty or wild cells, or images, or None if the input cannot be read as
    # numbers; and class numbers, or floats.
    X: Any
    y: np.ndarray
    # The same as the user gave them, for the user's own models.
    given_X: Any
    given_y: np.ndarray
    folds: Folds
    # The positions of the reference rows.
    references: np.ndarray
    seed: int
    rng: np.random.RandomState
    pool: Pool | None = None
    origin: Any = None
    gaps: Gaps | None = None
    deciding_column: str | None = None
    # If given, the rows are scored out of fold in this form: with cells emptied and filled in.
    masked_X: np.ndarray | None = None

    @property
    def is_time(self) -> np.ndarray | None:
        """Mark the columns that only tell the time, if there are both such and others."""
        found = _time_columns(self.origin.rows)[1] if self.origin and self.gaps else None
        return found if found is not None and 0 < found.sum() < len(found) else None

    @cached_property
    def reference_X(self) -> Any:
        return (
            self.X
            if self.X is None or len(self.references) == len(self.X)
            else self.X[self.references]
        )

    @cached_property
    def reference_folds(self) -> Folds:
        return self.folds.take(self.references)

    def part(self, rows: np.ndarray) -> "Sample":
        """Return some rows as a sample of which none is held out."""
        one_fold = np.zeros(len(rows), dtype=int)
        folds = replace(self.folds.take(rows), of_row=one_fold, held_out=one_fold > 0, n_folds=1)
        X, given = None if self.X is None else self.X[rows], take_rows(self.given_X, rows)
        every_row = np.arange(len(rows))
        return Sample(
            X, self.y[rows], given, self.given_y[rows], folds, every_row, self.seed, self.rng
        )


@one_blas_thread()
def prepare(
    read: Inputs,
    y: np.ndarray,
    split: Split,
    groups: Any,
    cv: Any,
    seed: int,
    is_trained: bool = False,
) -> Sample:
    """Return the sample of these rows, in which the pool's follow the labelled ones.

    ``y`` holds the labelled rows' class numbers or floats. ``cv`` is a number of folds, a splitter,
    or each labelled row's fold. A model that ``is_trained`` elsewhere needs none of the rows.
    """
    labelled = read.take(np.arange(len(y))) if split.has_a_pool else read
    subjects = number_subjects(read, split, groups)
    distinct = _distinct(labelled, y, subjects[: len(y)])
    if not isinstance(cv, Integral | np.ndarray):
        named = None if groups is None else np.asarray(groups).ravel()[split.labelled]
        cv = folds_of_a_splitter(cv, labelled.given, split, named)
    rows = labelled if len(distinct.rows) == len(y) else labelled.take(distinct.rows)
    X: Any = rows.numbers
    targets, medians = y[distinct.rows], None
    if X is not None and X.ndim == 2:
        X = with_medians(X, medians := filled_medians(X))
    elif X is not None:
        assert_all_finite(X, input_name="X")
    if y.dtype.kind == "f":
        targets = tame_wild_targets(np.zeros(len(targets)) if X is None else X, targets)
    X = X if X is None else tame_wild_cells(X, targets)

    rng = np.random.RandomState(seed)
    cv = cv[distinct.rows] if isinstance(cv, np.ndarray) else cv
    units = distinct.units
    runs = _runs(rows, X, targets, units) if X is not None and isinstance(cv, Integral) else None
    if runs is not None:
        # A fold is one stretch of time, so that few of its rows have a neighbour in another.
        units, cv = runs, runs * cv // (runs.max() + 1)
    folds = make_folds(targets, units, cv, rng)
    growth = max(1, (folds.y.max() + 1) / MOST_CLASSES_FOR_KERNELS)
    sample = Sample(
        X,
        targets,
        flat(X) if rows.given is None else rows.given,
        (y if y.dtype.kind == "f" else column_or_1d(split.y))[distinct.rows],
        replace(folds, held_out=folds.held_out | is_trained),
        folds.spread_subset(int(growth * MOST_REFERENCE_ROWS), rng),
        seed,
        rng,
        _pool(read, y, split, subjects, medians) if split.has_a_pool else None,
        Origin(split, labelled, y, distinct, runs),
    )
    return sample if medians is None else _with_its_columns(sample, labelled, medians)


def sample_with_gaps(gaps: ImputedGaps, level: int) -> Sample:
    """Return the reference rows, to be scored out of fold at this level of empty cells."""
    X, rng = gaps.X, np.random.RandomState(gaps.seed)
    whole = Sample(X, gaps.y, X, gaps.given_y, gaps.folds, np.arange(len(X)), gaps.seed, rng)
    return replace(whole, masked_X=gaps.masked(level))


def flat(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


def number_subjects(read: Inputs, split: Split, groups: Any) -> np.ndarray:
    """Number the subjects that the user or an identifier names."""
    subjects = np.arange(read.n_rows)
    if groups is not None:
        subjects = np.unique_inverse(group_numbers(groups, split.n_rows)[split.rows_read])[1]
    return subjects if read.groups is None else join_groups(subjects, read.groups)


def _time_columns(rows: Inputs) -> tuple[list[str], np.ndarray]:
    """Return the input columns that tell the time, and mark the numbers that come from them."""
    times = list(getattr(rows.encoder, "latest_", ())) if rows.sources is not None else []
    return times, np.isin(rows.sources, times) if times else np.zeros(rows.numbers[0].size, bool)


def _runs(rows: Inputs, X: np.ndarray, y: np.ndarray, units: np.ndarray) -> np.ndarray | None:
    """Try the order of each column of times, and then the file's."""
    times, is_time = _time_columns(rows)
    for time in [*(X[:, np.argmax(rows.sources == name)] for name in times), None]:
        if (runs := find_runs(X, y, units, time, is_time)) is not None:
            return runs
    return None


def _distinct(rows: Inputs, y: np.ndarray, subjects: np.ndarray) -> Distinct:
    compared = rows.numbers if rows.with_gaps is None else rows.with_gaps
    if compared is None or rows.may_repeat:
        compared = np.arange(len(y))[:, None] + 0.5
    return drop_copies(compared, y, subjects, rows.identities)


def with_medians(X: np.ndarray, medians: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(X), medians, X) if has_gaps(X) else X


def has_gaps(X: np.ndarray | None) -> bool:
    return X is not None and X.dtype.kind == "f" and bool(np.isnan(X.min()))


def fresh_pool(read: Inputs, n_labelled: int, subjects: np.ndarray) -> Pool | None:
    """Return the rows that are as new as a held-out one: no near-copies, and of new subjects."""
    first = np.arange(min(read.n_rows, n_labelled + MOST_POOL_ROWS))
    rows, units, _, _ = _distinct(read.take(first), np.zeros(len(first)), subjects[first])
    is_new = ~np.isin(units, units[rows < n_labelled])
    return (
        Pool(read.take(rows[is_new]), 1 / np.bincount(units)[units[is_new]])
        if is_new.any()
        else None
    )


def _pool(
    read: Inputs, y: np.ndarray, split: Split, subjects: np.ndarray, medians: Any
) -> Pool | None:
    """A regressor only measures on its pool. A classifier learns from it, and so takes more."""
    if y.dtype.kind == "f":
        pool = fresh_pool(read, len(y), subjects)
    else:
        known, identities = np.split(read.identities, [len(y)])
        new = np.flatnonzero(are_new(identities, known))
        fewest = max(_FEWEST_POOL_ROWS, _FEWEST_POOL_ROWS_FOR_EACH_LABEL * len(set(known)))
        if len(new) < min(fewest, MOST_POOL_ROWS):
            return None
        rows, n_rows = new[:MOST_POOL_ROWS], (split.n_rows - len(y)) * len(new) / len(identities)
        weights = np.full(len(rows), n_rows / len(rows))
        pool = Pool(
            read.take(len(y) + rows),
            weights,
            split.may_be_skipped[rows],
            positions=split.unlabelled[rows],
        )
    return pool and pool._replace(
        rows=Inputs(with_medians(pool.rows.numbers, medians), pool.rows.given), read=pool.rows
    )


def _with_its_columns(sample: Sample, rows: Inputs, medians: np.ndarray) -> Sample:
    """Add what a table's columns say of the target, and so what their gaps cost."""
    X, folds = sample.reference_X, sample.reference_folds
    y, given_y = sample.y[sample.references], sample.given_y[sample.references]
    explained, deciding = explained_by_rank(X, y), None
    sources = np.arange(X.shape[1])
    if rows.sources is not None:
        firsts, sources = (
            np.unique(folds.units, return_index=True)[1],
            pd.factorize(rows.sources)[0],
        )
        deciding = deciding_column(X[firsts], y[firsts], explained, rows.sources)
    known = medians, column_importance(explained), np.isnan(rows.numbers).mean(axis=0)
    if rows.given is None:
        gaps: Gaps = ImputedGaps(*known, sources, X, y, given_y, folds, sample.seed)
    else:
        gaps = Gaps(*known)
    return replace(sample, gaps=gaps, deciding_column=deciding)
