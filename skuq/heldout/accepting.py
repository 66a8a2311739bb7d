"""Which predictions can go through unseen, at stated rates of errors in all and for each class."""

import math
from numbers import Real
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.names import listed
from skuq.heldout.error_chances import count_by_step, surest_rows
from skuq.heldout.record import Predictions, Record

ERROR_RATE = 0.05
# A class's probabilities are uncertain too, so they may expect only this share of its rate.
_SHARE_OF_THE_RATE = 0.7
# A kind of mistake that is as common as the rate may be absent from all held-out rows this often.
_CHANCE_OF_NO_EXAMPLE = 0.2


class Limits(NamedTuple):
    """What a row must meet to be accepted, and what that is expected to give."""

    lowest_confidence: float
    # For each class, the probability that rules out accepting a row as anything else.
    rival_proba: np.ndarray
    highest_novelty: float
    share_accepted: float = 0
    # The share of the accepted rows that are wrong, and of each class's cases that are lost.
    errors: float = 0
    losses: Any = 0
    # The class whose limit leaves nothing to accept, if there is one.
    guarded: int | None = None

    def are_met(self, proba: np.ndarray, label: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        own, is_a_rival = (np.arange(len(label)), label), proba >= self.rival_proba
        is_a_rival[own] = False
        is_sure = (proba[own] >= self.lowest_confidence) & ~is_a_rival.any(axis=1)
        return is_sure & (novelty <= self.highest_novelty)


# Finding the limits takes longer than deciding on a row.
_last_limits: WeakKeyDictionary[Record, tuple[tuple[bytes, float], Limits]] = WeakKeyDictionary()


def error_rates(error_rate: Any, classes: np.ndarray) -> np.ndarray:
    """Return each class's rate."""
    if not hasattr(error_rate, "items"):
        check_argument("predict_accept", "error_rate", error_rate, FRACTION)
        return np.full(len(classes), float(error_rate))
    labels, given = classes.tolist(), dict(error_rate.items())
    for label, rate in given.items():
        if label not in labels:
            raise ValueError(
                f"error_rate names {label!r}, but the classes are {listed(labels, 10)}."
            )
        if not (isinstance(rate, Real) and 0 < float(rate) < 1):
            raise ValueError(f"error_rate gives {label!r} {rate!r}, not a share between 0 and 1.")
    return np.array([given.get(label, ERROR_RATE) for label in labels], dtype=float)


def find_limits(record: Record | None, rates: np.ndarray, highest_novelty: float) -> Limits:
    """Return the widest limits that the held-out rows support."""
    nothing = Limits(math.inf, np.zeros(len(rates)), highest_novelty)
    if record is None or _tested_rows(record) < _rows_needed(rates.max()):
        return nothing
    asked, last = (rates.tobytes(), highest_novelty), _last_limits.get(record)
    if last is None or last[0] != asked:
        last = _last_limits[record] = asked, _widest_limits(record, rates, nothing)
    return last[1]


def _widest_limits(record: Record, rates: np.ndarray, nothing: Limits) -> Limits:
    highest_novelty = nothing.highest_novelty
    held, new = record.held_out, record.pool or record.held_out
    is_familiar = held.novelty <= highest_novelty
    right, wrong = (
        count_by_step(held.confidence, held.evidence * is_familiar * each)
        for each in (~record.is_wrong, record.is_wrong)
    )
    total = float(new.evidence.sum())

    def surest(candidates: np.ndarray) -> tuple[float, float, np.ndarray]:
        counts = count_by_step(new.confidence, new.evidence * candidates)
        lowest, errors = surest_rows(right, wrong, counts, total, rates.max())
        return max(lowest, least), errors, candidates & (new.confidence >= lowest)

    least = record.least_confidence(rates.max())
    lowest, _, accepted = surest((new.novelty <= highest_novelty) & (new.confidence >= least))
    if not accepted.any():
        return nothing
    is_lost = record.is_wrong & is_familiar & (held.confidence >= lowest)
    rival_proba = np.minimum(
        _by_expected_losses(new, accepted, rates * record.shares * (total + 1)),
        _by_lost_cases(record, is_lost, rates),
    )
    is_a_rival = new.rival_proba >= rival_proba[new.rivals]
    guarded = np.bincount(new.rivals[accepted].ravel(), is_a_rival[accepted].ravel()).argmax()
    # The rows that the classes leave may be less sure than those that they take out.
    lowest, errors, accepted = surest(accepted & ~is_a_rival.any(axis=1))
    if not accepted.any():
        return nothing._replace(guarded=int(guarded))
    weights = new.evidence * accepted / total
    lost = np.bincount(new.rivals.ravel(), (weights[:, None] * new.rival_proba).ravel(), len(rates))
    share = float(weights.sum())
    return Limits(lowest, rival_proba, highest_novelty, share, float(errors), lost / record.shares)


def _tested_rows(record: Record) -> int:
    return round(float(record.held_out.evidence @ (record.evidence_in_class > 0)))


def _rows_needed(rate: float) -> int:
    return math.ceil(math.log(_CHANCE_OF_NO_EXAMPLE) / math.log(1 - rate))


def _by_expected_losses(new: Predictions, accepted: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Return, for each class, the probability below which rows hold too few of its cases to matter.

    ``cases`` is how many each class may lose. One more row counts, right at the limit.
    """
    rivals, proba = new.rivals[accepted], new.rival_proba[accepted]
    weights = np.broadcast_to(new.evidence[accepted, None], proba.shape).ravel()
    order = np.lexsort((proba.ravel(), rivals.ravel()))
    rivals, proba, lost = (
        rivals.ravel()[order],
        proba.ravel()[order],
        (proba.ravel() * weights)[order],
    )
    lost_before = lost.cumsum() - lost
    lost_before -= lost_before[np.searchsorted(rivals, rivals)]
    allowed = _SHARE_OF_THE_RATE * cases
    limits = allowed - np.bincount(rivals, lost, len(cases))
    np.maximum.at(limits, rivals, np.minimum(proba, allowed[rivals] - lost_before))
    return limits


def _by_lost_cases(record: Record, is_lost: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the same from each class's own held-out rows, in case its probabilities are off."""
    held, limits = record.held_out, np.full(len(rates), np.inf)
    own_proba = (held.rival_proba * (held.rivals == record.labels[:, None])).sum(axis=1)
    sizes = np.bincount(record.labels, record.evidence_in_class, len(rates))
    n_lost = np.bincount(record.labels, record.evidence_in_class * is_lost, len(rates))
    # A single lost case may be a wrong label, however small its class.
    allowed = np.where(n_lost > 1 + 1e-9, _SHARE_OF_THE_RATE * rates * sizes, np.inf)
    for row in np.flatnonzero(is_lost)[np.argsort(own_proba[is_lost], kind="stable")]:
        label = record.labels[row]
        allowed[label] -= record.evidence_in_class[row]
        if allowed[label] < 0:
            limits[label] = min(limits[label], own_proba[row])
    return limits


def why_none(record: Record, limits: Limits, rates: np.ndarray, classes: np.ndarray) -> str:
    """Say what stands in the way of accepting any row."""
    if limits.guarded is not None:
        label, rate = classes.tolist()[limits.guarded], rates[limits.guarded]
        return (
            f"No row is accepted: more than {100 * rate:g}% of the cases of {label!r} could go "
            "through as something else. Label more of them, or allow that class a higher rate."
        )
    count, needed = _tested_rows(record), _rows_needed(rates.max())
    start = f"No row is accepted: an error rate of {100 * rates.max():g}%"
    if count < needed:
        return (
            f"{start} takes at least {needed} labelled rows that can be held out, and there are "
            f"only {count}."
        )
    return (
        f"{start} is lower than the {count} held-out rows can vouch for, even among the surest "
        "predictions. Label more rows, or allow a higher rate."
    )
