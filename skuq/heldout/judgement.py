"""From the members' scores and distances to probabilities, label sets and novelty."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.record import Record, keep_predictions
from skuq.heldout.sets import LabelSets, fit_label_sets
from skuq.heldout.shares import class_counts, effective
from skuq.heldout.weights import Weights, WeightsPrior, fit_weights
from skuq.novelty.signals import Novelty, Signal, fit_novelty
from skuq.novelty.threshold import Alarm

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
        """Return new rows' novelty, from every fold's scores and distances."""
        # Rows last: reductions over a few classes then run along whole vectors.
        by_fold = {
            name: np.ascontiguousarray(values.mT)
            for name, values in opinions.by_fold.items()
            if name in self.novelty.names
        }
        weaknesses = {name: each.mean(axis=0) for name, each in _weaknesses(by_fold).items()}
        return self.novelty(opinions.distances | weaknesses)


def _weaknesses(scores: Arrays) -> Arrays:
    """Return how little each member's best class stands out."""
    return {name: values.mean(axis=1) - values.max(axis=1) for name, values in scores.items()}


def judge(
    held_out: Opinions,
    folds: Folds,
    prior: WeightsPrior,
    signals: Mapping[str, Signal],
    shares: np.ndarray,
    costs: np.ndarray,
    predicted: np.ndarray | None = None,
    is_cross_fitted: bool = True,
) -> Judgement:
    """Settle all on the held-out rows.

    ``predicted`` holds a model's own labels, if it does not just take the most probable.
    """
    scores, _, distances = held_out
    y, rows = folds.y, np.arange(len(folds.y))
    evidence = folds.evidence() * folds.held_out
    weights = fit_weights(scores, y, evidence, prior)
    logits = weights(scores)
    own_label = log_softmax(logits, axis=1)[rows, y]
    sets = fit_label_sets(own_label, y, folds.of_row, evidence, len(shares))

    weaknesses = _weaknesses(scores)
    for values in weaknesses.values() if folds.held_out.any() else ():
        # A model is too sure of a row that it learned, so that row gets the worst held-out value.
        values[~folds.held_out] = values[folds.held_out].max()
    novelty = fit_novelty(distances | weaknesses, signals, len(np.unique(folds.units)))
    importance = (shares / class_counts(y, len(shares), folds.evidence()))[y]
    counted = effective(folds.evidence(by_class=False), importance)
    alarm = Alarm(novelty(distances | weaknesses), counted)

    # Had such a row been held out, its class would have been unknown, and the row a mistake.
    is_unknown = ~folds.held_out & (np.bincount(y, evidence, len(shares)) == 0)[y]
    logits[is_unknown, y[is_unknown]] = -np.inf
    proba = softmax(logits + np.log(shares), axis=1)
    predicted = (proba * costs).argmax(axis=1) if predicted is None else predicted
    counted = effective(folds.evidence(by_class=False) * (folds.held_out | is_unknown), importance)
    said = keep_predictions(proba, predicted, shares, alarm.scores, counted)
    record = Record(y, said, evidence, shares, is_cross_fitted)
    return Judgement(weights, np.log(shares), sets, novelty, alarm, record)
