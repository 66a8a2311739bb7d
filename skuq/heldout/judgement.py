"""From the members' scores and distances to probabilities, label sets and novelty."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.pool_shares import Compared, move_to_the_pool
from skuq.heldout.record import Predictions, Record, keep_predictions
from skuq.heldout.sets import LabelSets, fit_label_sets
from skuq.heldout.shares import class_counts, effective
from skuq.heldout.weights import Weights
from skuq.novelty.signals import Novelty, Signal, fit_novelty
from skuq.novelty.threshold import FALSE_ALARM_RATE, Alarm

Arrays = dict[str, np.ndarray]


class Opinions(NamedTuple):
    """What a committee says of some rows, by the member's or the distance's name."""

    scores: Arrays
    by_fold: Arrays
    distances: Arrays


@part
class Judgement:
    """All that the held-out rows settle."""

    weights: Weights
    log_prior: np.ndarray
    sets: LabelSets
    novelty: Novelty
    alarm: Alarm
    # A model file of format 1 did not keep the held-out predictions.
    record: Record | None = None

    def novelty_of(self, opinions: Opinions) -> np.ndarray:
        return _novelty(self.novelty, opinions)


class Unlabelled(NamedTuple):
    """What a committee says of the pool."""

    opinions: Opinions
    # A model's own labels, if it does not just take the most probable.
    predicted: np.ndarray | None
    # False where the user gave the classes' shares.
    sets_the_shares: bool


def _novelty(novelty: Novelty, opinions: Opinions) -> np.ndarray:
    """Return new rows' novelty, from every fold's scores and distances."""
    # Rows last: reductions over a few classes then run along whole vectors.
    by_fold = {
        name: np.ascontiguousarray(values.mT)
        for name, values in opinions.by_fold.items()
        if name in novelty.names
    }
    weaknesses = {name: each.mean(axis=0) for name, each in _weaknesses(by_fold).items()}
    return novelty(opinions.distances | weaknesses)


def _weaknesses(scores: Arrays) -> Arrays:
    """Return how little each member's best class stands out."""
    return {name: values.mean(axis=1) - values.max(axis=1) for name, values in scores.items()}


def judge(
    held_out: Opinions,
    folds: Folds,
    weights: Weights,
    signals: Mapping[str, Signal],
    shares: np.ndarray,
    costs: np.ndarray,
    predicted: np.ndarray | None = None,
    is_cross_fitted: bool = True,
    pool: Unlabelled | None = None,
) -> Judgement:
    """Settle all on the held-out rows, each counting as much as its like does among new rows.

    ``predicted`` holds a model's own labels, if it does not just take the most probable.
    """
    scores, _, distances = held_out
    y, evidence = folds.y, folds.evidence() * folds.held_out
    counts = class_counts(y, len(shares), folds.evidence())

    weaknesses = _weaknesses(scores)
    for values in weaknesses.values() if folds.held_out.any() else ():
        # A model is too sure of a row that it learned, so that row gets the worst held-out value.
        values[~folds.held_out] = values[folds.held_out].max()
    novelty = fit_novelty(distances | weaknesses, signals, len(np.unique(folds.units)))
    alarm = Alarm(novelty(distances | weaknesses), folds.evidence(by_class=False))

    def say(logits: np.ndarray, own: Any, novelty: np.ndarray, counted: np.ndarray) -> Predictions:
        proba = softmax(logits + np.log(shares), axis=1)
        labels = (proba * costs).argmax(axis=1) if own is None else own
        return keep_predictions(proba, labels, shares, novelty, counted)

    said_of_the_pool = None
    if pool is not None:
        new_novelty = _novelty(novelty, pool.opinions)
        rows = np.arange(len(new_novelty))
        if pool.sets_the_shares:
            # The others may be of classes that nobody labelled.
            is_familiar = new_novelty <= alarm.threshold(FALSE_ALARM_RATE)
            familiar = weights(pool.opinions.scores)[is_familiar]
            by_fold = weights(pool.opinions.by_fold)
            by_one_fold = by_fold[rows % len(by_fold), rows]
            compared = Compared(weights(scores), y, evidence, familiar, by_one_fold)
            weights, shares = move_to_the_pool(compared, weights, counts)
        new_logits = weights(pool.opinions.scores)
        said_of_the_pool = say(new_logits, pool.predicted, new_novelty, np.ones(len(rows)))

    logits = weights(scores)
    own_label = log_softmax(logits, axis=1)[np.arange(len(y)), y]
    importance = (shares / counts)[y]
    alarm = Alarm(alarm.scores, effective(alarm.evidence, importance))
    sets = fit_label_sets(own_label, y, folds.of_row, evidence, len(shares))
    # Had such a row been held out, its class would have been unknown, and the row a mistake.
    is_unknown = ~folds.held_out & (np.bincount(y, evidence, len(shares)) == 0)[y]
    logits[is_unknown, y[is_unknown]] = -np.inf
    counted = folds.evidence(by_class=False) * (folds.held_out | is_unknown)
    said = say(logits, predicted, alarm.scores, effective(counted, importance))
    record = Record(y, said, evidence, shares, is_cross_fitted, None, said_of_the_pool)
    return Judgement(weights, np.log(shares), sets, novelty, alarm, record)
