"""Make a regressor's rates and scorecard describe the pool, however its labels were picked."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from skuq.heldout.residuals import (
    ErrorPrior,
    PoolSample,
    RegressionJudgement,
    Spread,
    weigh_errors,
)
from skuq.novelty.threshold import Alarm

# A pool row is a stranger if it lies beyond this many quartile ranges of the pool's novelty, and
# a held-out row would be as novel this rarely.
_FENCE, _RARELY = 1.5, 1e-3
# A pool row's weight goes to this multiple of the root of the held-out rows.
_NEIGHBOURS = 0.7
# The chi-square of a difference between the held-out rows and the pool that is half believed.
_HALF_BELIEVED = 5
_FEWEST_EFFECTIVE_ROWS = 3
_MOST_ROWS_KEPT = 200


class PoolAnswers(NamedTuple):
    """What the model says of the pool's rows, and how much each of them counts."""

    predicted: np.ndarray
    spread: Spread
    novelty: np.ndarray
    evidence: np.ndarray


def are_familiar(alarm: Alarm, novelty: np.ndarray) -> np.ndarray:
    """Mark all pool rows but strangers, such as those in a wrong unit, which must stay flagged."""
    is_finite = np.isfinite(novelty)
    if not is_finite.any():
        return is_finite
    low, high = np.quantile(novelty[is_finite], [0.25, 0.75])
    return novelty <= max(alarm.threshold(_RARELY), high + _FENCE * (high - low))


def pool_alarm(alarm: Alarm, novelty: np.ndarray, evidence: np.ndarray) -> Alarm:
    """Return the alarm of the pool's familiar rows, and of the held-out ones if they are alike."""
    is_familiar = are_familiar(alarm, novelty)
    if not is_familiar.any():
        return alarm
    novelty, evidence = novelty[is_familiar], evidence[is_familiar]
    share = 1 - _belief_in_a_difference(
        alarm.scores[:, None], alarm.evidence, novelty[:, None], evidence
    )
    return Alarm(np.append(novelty, alarm.scores), np.append(evidence, share * alarm.evidence))


def describe_pool(
    judgement: RegressionJudgement, pool: PoolAnswers, tamed: np.ndarray, prior: ErrorPrior
) -> RegressionJudgement:
    """Let each held-out error count as much as the pool has rows like its own.

    Rows are alike if they have a like prediction and a like interval. ``tamed`` holds the targets
    with any wild ones drawn in.
    """
    rows = np.flatnonzero(are_familiar(judgement.alarm, pool.novelty))
    if not len(rows):
        return judgement
    record, spread = judgement.record, Spread(*(each[rows] for each in pool.spread))
    own, new = (
        np.column_stack([predicted, _widths(judgement, each)])
        for predicted, each in [(record.predicted, record.spread), (pool.predicted[rows], spread)]
    )
    record = replace(
        record, evidence=matched_evidence(own, record.evidence, new, pool.evidence[rows])
    )
    kept = slice(_MOST_ROWS_KEPT)
    return replace(
        judgement,
        record=record,
        errors=weigh_errors(record, tamed, judgement.forecaster.warp, prior),
        alarm=pool_alarm(judgement.alarm, pool.novelty, pool.evidence),
        pool=PoolSample(pool.predicted[rows][kept], np.array(spread)[:, kept]),
    )


def matched_evidence(
    own: np.ndarray, evidence: np.ndarray, new: np.ndarray, new_evidence: np.ndarray
) -> np.ndarray:
    """Weigh the own rows to be like the new ones, as far as the two clearly differ.

    The weights add up to the number of equal rows that they are worth.
    """
    belief, count = _belief_in_a_difference(own, evidence, new, new_evidence), evidence.sum()
    n_neighbours = max(2, int(_NEIGHBOURS * math.sqrt(len(own))))
    nearest = KDTree(_ranks(own, new)).query(_ranks(new, new), n_neighbours)[1]
    received = np.bincount(np.ravel(nearest), np.repeat(new_evidence, n_neighbours), len(own))
    shares = (1 - belief) * evidence / count + belief * received / received.sum()
    return shares * max(1 / (shares @ (shares / evidence)), min(count, _FEWEST_EFFECTIVE_ROWS))


def _belief_in_a_difference(
    own: np.ndarray, evidence: np.ndarray, new: np.ndarray, new_evidence: np.ndarray
) -> float:
    gaps = np.average(_ranks(own, new), 0, evidence) - np.average(_ranks(new, new), 0, new_evidence)
    # A rank has a variance of a twelfth.
    chi_square = 12 * gaps @ gaps / (1 / evidence.sum() + 1 / new_evidence.sum())
    return float(chi_square**2 / (chi_square**2 + _HALF_BELIEVED**2))


def _ranks(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the share of each column that lies below each value, with half of its ties."""
    places = [
        np.searchsorted(column, values, "left") + np.searchsorted(column, values, "right")
        for column, values in zip(np.sort(among, axis=0).T, rows.T, strict=True)
    ]
    return np.column_stack(places) / (2 * len(among))


def _widths(judgement: RegressionJudgement, spread: Spread) -> np.ndarray:
    """The held-out rows have no margin, so none counts."""
    ends = judgement.ends(spread._replace(margin=0 * spread.margin), 1)
    return np.diff(judgement.forecaster.bounded(ends))[:, 0]
