"""Which predictions can go through unseen, at stated rates of errors in all and for each class.

Probabilities that were calibrated on a few rows are themselves uncertain, and the best of many
thresholds flatters its own errors. So no single calibration is trusted. Many are weighed by how
well they explain the held-out rows, and choosing a threshold does not bias that weighing.
"""

import math
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.names import listed
from skuq.committee.priors import Accepting
from skuq.heldout.class_limits import class_limits, counted_losses, expected_cases
from skuq.heldout.record import Record

ERROR_RATE = 0.05
# Confidence is sorted into steps of its log odds, the surest first.
_STEP = 0.1
_LOG_ODDS = np.arange(12, -7, -_STEP)
_LEAST_BELIEF = 1e-7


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


def find_limits(
    record: Record, rates: np.ndarray, highest_novelty: float, least: float = 0
) -> Limits:
    """Return the widest limits that the held-out rows support, down to the ``least`` confidence."""
    nothing = Limits(math.inf, np.zeros(len(rates)), highest_novelty)
    if _tested_rows(record) < _rows_needed(rates.max()):
        return nothing
    return _widest_limits(record, rates, nothing, least)


def _widest_limits(record: Record, rates: np.ndarray, nothing: Limits, least: float) -> Limits:
    highest_novelty = nothing.highest_novelty
    held, new, tested = record.held_out, record.population or record.held_out, record.tested
    right, wrong = (
        _count_by_step(tested.confidence, each * (tested.novelty <= highest_novelty))
        for each in (tested.right, tested.wrong)
    )
    total = float(new.sample_weight.sum())

    def surest(candidates: np.ndarray) -> tuple[float, float, np.ndarray]:
        counts = _count_by_step(new.confidence, new.sample_weight * candidates)
        lowest, errors = _surest_rows(right, wrong, counts, total, rates.max() - record.uncovered)
        return max(lowest, least), errors, candidates & (new.confidence >= lowest)

    lowest, _, accepted = surest((new.novelty <= highest_novelty) & (new.confidence >= least))
    if not accepted.any():
        return nothing
    proba, is_other = new.proba(len(rates)), new.predicted[:, None] != np.arange(len(rates))
    at_stake = expected_cases(record, new) * is_other
    is_lost = record.is_wrong & (held.novelty <= highest_novelty) & (held.confidence >= lowest)
    rival_proba = np.minimum(
        class_limits(record, proba, at_stake * accepted[:, None], rates),
        class_limits(record, record.proba, counted_losses(record, is_lost), rates),
    )
    is_a_rival = is_other & (proba >= rival_proba)
    guarded = is_a_rival[accepted].sum(axis=0).argmax()
    # The rows that the classes leave may be less sure than those that they take out.
    lowest, errors, accepted = surest(accepted & ~is_a_rival.any(axis=1))
    if not accepted.any():
        return nothing._replace(guarded=int(guarded))
    share, losses = float(new.sample_weight @ accepted / total), accepted @ at_stake
    return Limits(lowest, rival_proba, highest_novelty, share, float(errors), losses)


def _tested_rows(record: Record) -> int:
    return round(float(record.held_out.sample_weight @ (record.weight_in_class > 0)))


def _rows_needed(rate: float) -> int:
    return math.ceil(math.log(Accepting.chance_of_no_example) / math.log(1 - rate))


def why_none(record: Record, limits: Limits, rates: np.ndarray, classes: np.ndarray) -> str:
    """Say what stands in the way of accepting any row."""
    if limits.guarded is not None:
        label, rate = classes.tolist()[limits.guarded], rates[limits.guarded]
        return (
            f"No row is accepted: more than {100 * rate:g}% of the cases of {label!r} could go "
            "through as something else. Label more of them, or allow that class a higher rate."
        )
    if record.uncovered >= rates.max():
        return (
            f"No row is accepted: about {record.uncovered:.0%} of the file is like no labelled "
            "row, and may be a class of its own. Label some suggested rows, or run an audit."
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


def _count_by_step(confidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up the rows' weights, each at the surest step that its confidence reaches."""
    steps = np.searchsorted(-expit(_LOG_ODDS[:-1]), -confidence)
    return np.bincount(steps, weights, len(_LOG_ODDS))


@cache
def _calibrations() -> tuple[np.ndarray, np.ndarray]:
    """Return each one's log prior, and its (calibrations, steps) chance of an error."""
    steps = np.arange(-3, 4, 0.4), np.arange(-4, 3, 0.6), range(len(Accepting.floors))
    shift, stretch, floor, bend = (
        each.reshape(-1, 1) for each in np.meshgrid(*steps, Accepting.bends)
    )
    floors, chances = np.array(Accepting.floors).T[:, floor]
    log_odds = (_LOG_ODDS + _STEP / 2) * np.exp(Accepting.spread_of_the_stretch * stretch)
    log_odds += bend * (log_odds - Accepting.bent_from).clip(0)
    wrong = floors + (1 - floors) * expit(Accepting.spread_of_the_shift * shift - log_odds)
    log_prior = np.log(chances) - (shift**2 + stretch**2) / 2
    return log_prior.ravel(), wrong.clip(1e-9, 1 - 1e-9)


def _weigh_calibrations(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return how probable each is."""
    (log_prior, errs), used = _calibrations(), np.flatnonzero(right + wrong)
    explained = np.log1p(-errs[:, used]) @ right[used] + np.log(errs[:, used]) @ wrong[used]
    return softmax(log_prior + explained)


def _surest_rows(
    right: np.ndarray, wrong: np.ndarray, new: np.ndarray, n_new: float, rate: float
) -> tuple[float, float]:
    """Return the confidence down to which rows can be accepted, or infinity, and their errors.

    ``right`` and ``wrong`` count the held-out rows by step. ``new`` counts those of ``n_new`` rows
    that could be accepted.
    """
    steps = np.flatnonzero(new)
    belief = _weigh_calibrations(right, wrong)
    likely = np.flatnonzero(belief > _LEAST_BELIEF)
    belief, errs = belief[likely], _calibrations()[1][np.ix_(likely, steps)]
    counts = new[steps].cumsum()
    mean = (errs * new[steps]).cumsum(axis=1) / counts
    variety = (np.square(errs) * new[steps]).cumsum(axis=1) / counts - np.square(mean)
    spread = np.sqrt(
        mean * (1 - mean) * n_new / (Accepting.batch * counts) + variety.clip(0) / counts
    )
    chances = belief @ ndtr((mean - rate) / spread)
    if not len(passing := np.flatnonzero(chances <= Accepting.chance_of_passing)):
        return math.inf, 0
    last = passing[-1]
    lowest = float(expit(_LOG_ODDS[steps[last]])) if steps[last] < len(_LOG_ODDS) - 1 else 0
    return lowest, float(belief @ mean[:, last])


def outcomes(record: Record, limits: Limits, positions: np.ndarray) -> pd.DataFrame:
    """Return what becomes of the held-out rows within these limits, by their positions."""
    held, proba = record.held_out, record.proba
    is_own = record.labels[:, None] == np.arange(len(record.shares))
    columns = {
        "label": record.labels,
        "predicted": held.predicted,
        # The other class that fits best, however rare it is.
        "resembles": np.where(is_own, -1, proba / record.shares).argmax(axis=1),
        "accepted": limits.are_met(proba, held.predicted, held.novelty),
        "weight": record.weight_in_class,
    }
    return pd.DataFrame(columns, positions)[record.weight_in_class > 0]
