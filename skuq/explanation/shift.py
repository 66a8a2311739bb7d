"""Test a batch against the labelled rows, with the classes' shares free to move.

Each test compares a bounded feature's mean in the batch with the mean that the labelled rows give
at the batch's shares. Its variance allows for the few labels, the batch's size and those shares.
"""

from typing import Any

import numpy as np
from scipy.stats import rankdata, t
from sklearn.utils import indexable
from sklearn.utils.extmath import randomized_svd

from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.explanation.likeness import Likeness
from skuq.explanation.results import Shift
from skuq.preprocessing.tables.frames import as_frame, is_frame

_MOST_ROWS = 2000
_DIRECTIONS_OF_AN_EMBEDDING = 12
# A class's variance leans on that of all rows, as if by this many rows.
_ROWS_OF_A_PRIOR = 4
# In deviations: a smaller difference is harmless, however certain.
_SMALLEST_SHIFT = 0.2
# The share of the false alarms that the rows' novelty may raise. The columns divide the rest.
_SHARE_OF_NOVELTY = 0.2
# The labelled rows' novelties depend on each other, so their mean is this much less certain.
_DOUBT_IN_NOVELTY = 1.2
# The tests reach far into the tails, where the shares' errors are larger than their spread says.
_DOUBT_IN_THE_SHARES = 1.5
# A shift can matter in columns of this importance, and at this share of the false alarm rate.
_LEAST_IMPORTANCE, _SHARE_THAT_MATTERS = 0.1, 0.2
_TINY = 1e-12


def rows_to_test(X: Any) -> Any:
    """Return a sample of a large batch."""
    if count_rows(X) <= _MOST_ROWS:
        return X
    sample = np.random.default_rng(0).choice(count_rows(X), _MOST_ROWS, replace=False)
    return take_rows(as_frame(X) if is_frame(X) else indexable(X)[0], sample)


def compare(
    likeness: Likeness,
    numbers: np.ndarray,
    novelty: np.ndarray,
    shares: np.ndarray,
    importance: np.ndarray,
    false_alarm_rate: float,
) -> Shift:
    """``shares`` holds (draws, classes) of what the batch may be made of.

    ``importance`` holds (targets, input columns). A shift matters if it does for any target.
    """
    values, owners = _values(likeness, np.vstack([likeness.known, numbers]))
    is_empty = np.isnan(values)
    ranks = (rankdata(values, axis=0) if not is_empty.any() else _ranks_with_gaps(values)) - 0.5
    ranks = np.nan_to_num(ranks / (~is_empty).sum(axis=0).clip(1) - 0.5)
    sizes = np.where(is_empty, 0.25, np.abs(ranks))
    features, owners = np.hstack([ranks, sizes, is_empty]), np.tile(owners, 3)
    # Of a column with two values, the distance from the middle says nothing new.
    has_more_values = ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any(0)
    # Being later is no shift.
    is_tested = (np.ptp(features, axis=0) > 0) & ~np.isin(owners, likeness.columns.times)
    is_tested[len(has_more_values) : 2 * len(has_more_values)] &= has_more_values
    scores = np.zeros(len(likeness.features))
    np.maximum.at(
        scores, owners[is_tested], np.abs(_scores(features[:, is_tested], likeness, shares))
    )
    student = t(_degrees_of_freedom(likeness, shares, len(numbers)))
    by_column = 2 * student.sf(scores) * max(1, is_tested.sum()) / (1 - _SHARE_OF_NOVELTY)

    both = np.concatenate([likeness.examples.novelty, novelty])
    rise = _scores(np.square(rankdata(both) / len(both))[:, None], likeness, shares)[0]
    p_value = float(
        min(1, by_column.min(), student.sf(rise / _DOUBT_IN_NOVELTY) / _SHARE_OF_NOVELTY)
    )
    order = np.argsort(-scores, kind="stable")
    named = order[by_column[order] < false_alarm_rate] if len(scores) > 1 else order[:0]
    is_weighty = not len(named) or importance[:, named].sum(axis=1).max() >= _LEAST_IMPORTANCE
    matters = bool(is_weighty and p_value < _SHARE_THAT_MATTERS * false_alarm_rate)
    return Shift(
        p_value < false_alarm_rate, likeness.columns.names[named].tolist(), p_value, matters
    )


def _degrees_of_freedom(likeness: Likeness, shares: np.ndarray, n_rows: int) -> float:
    """The variances are known from both samples, and the smaller one counts most."""
    sizes = np.bincount(likeness.examples.classes, likeness.examples.sample_weight, shares.shape[1])
    of_a_mean = np.square(shares.mean(axis=0)) @ (1 / sizes.clip(1)) + 1 / n_rows
    return float(2 * (1 / of_a_mean + _ROWS_OF_A_PRIOR))


def _ranks_with_gaps(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, rankdata(np.nan_to_num(values, nan=np.inf), axis=0))


def _values(likeness: Likeness, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns to test, and their input columns. An embedding has its main directions."""
    is_plain = ~np.isin(likeness.columns.owners, likeness.embedded)
    values, owners = [rows[:, is_plain]], [likeness.columns.owners[is_plain]]
    scaled = likeness.scaled(rows) if likeness.embedded else rows
    for column in likeness.embedded:
        block = scaled[:, likeness.features[column]]
        axes = randomized_svd(
            block - block.mean(axis=0), _DIRECTIONS_OF_AN_EMBEDDING, random_state=0
        )
        values.append((block @ axes[2].T).round(9))
        owners.append(np.full(len(axes[2]), column))
    return np.hstack(values), np.concatenate(owners)


def _scores(features: np.ndarray, likeness: Likeness, shares: np.ndarray) -> np.ndarray:
    """Return each feature's difference in standard errors. The labelled rows come first."""
    examples, mean_shares = likeness.examples, shares.mean(axis=0)
    known, batch = np.split(features, [len(examples.y)])
    weights = (examples.classes == np.arange(shares.shape[1])[:, None]) * examples.sample_weight
    sizes = weights.sum(axis=1, keepdims=True)
    means = (weights @ known + _TINY * known.mean(axis=0)) / (sizes + _TINY)
    squares = weights @ np.square(known - means[examples.classes])
    overall = np.maximum(batch.var(axis=0), known.var(axis=0))
    variances = (squares + _ROWS_OF_A_PRIOR * overall) / ((sizes - 1).clip(0) + _ROWS_OF_A_PRIOR)
    # Rows that happen to lack a rare value also show too little variance. The batch knows better.
    between = mean_shares @ np.square(means - mean_shares @ means)
    variances, expected = np.maximum(variances, batch.var(axis=0) - between), shares @ means
    variance = (
        np.square(mean_shares) @ (variances / sizes.clip(1))
        + overall / len(batch)
        + _DOUBT_IN_THE_SHARES**2 * expected.var(axis=0)
    )
    gaps = batch.mean(axis=0) - expected.mean(axis=0)
    is_large = np.abs(gaps) > _SMALLEST_SHIFT * np.sqrt(overall)
    return np.asarray(is_large * gaps / np.sqrt(variance + _TINY))
