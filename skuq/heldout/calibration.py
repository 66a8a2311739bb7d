"""The third step of a classifier's fit: from out-of-fold scores to probabilities and decisions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import entr, log_softmax, softmax

from skuq._utils.parts import part
from skuq._utils.threads import one_blas_thread
from skuq.committee.crossfit import Arrays, Committee, Outputs, Recipe
from skuq.heldout.accepting import Limits, find_limits, why_none
from skuq.heldout.decisions import Request
from skuq.heldout.growth import share_of_errors_to_gain
from skuq.heldout.prevalence import Labelled, shares_of_the_pool
from skuq.heldout.record import Predictions, Record, class_counts, effective, keep_predictions
from skuq.heldout.sets import LabelSets, fit_label_sets, is_plausible
from skuq.heldout.stacking import Stack, fit_stack
from skuq.metrics.uncertainty import FROM_PROBABILITIES
from skuq.novelty.score import FALSE_ALARM_RATE, Novelty, NoveltyThreshold, Signal, fit_novelty
from skuq.sample.folds import Folds
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs


class Stakes(NamedTuple):
    """The classes' prevalence, whether the user gave it, and what it costs to miss each."""

    prevalence: np.ndarray
    is_given: bool
    costs: np.ndarray


class Answer(NamedTuple):
    """What a classifier says of some rows. What was not needed is None."""

    proba: np.ndarray
    # The class's number.
    label: np.ndarray
    novelty: Any = None
    sets: Any = None
    accept: Any = None
    # The mutual information between the label and the fold.
    disagreement: Any = None

    def measure(self, name: str) -> np.ndarray:
        if name == "novelty" or name in FROM_PROBABILITIES:
            return self.novelty if name == "novelty" else FROM_PROBABILITIES[name](self.proba)
        epistemic = np.minimum(self.disagreement, entropy := self.measure("entropy"))
        return epistemic if name == "mutual_information" else entropy - epistemic


@part
class Calibration:
    """All that a classifier's held-out rows settle."""

    stacking: Stack
    log_prior: np.ndarray
    costs: np.ndarray
    sets: LabelSets
    novelty: Novelty
    threshold: NoveltyThreshold
    record: Record
    # The members that earned no weight.
    dismissed: list[str]

    def answer(self, committee: Committee, rows: Inputs, request: Request) -> Answer:
        """Answer some rows that have no empty cell."""
        outputs = committee(rows, not request.is_plain, request.novelty, request.parts)
        loss = np.zeros(rows.n_rows) if rows.loss is None else rows.loss
        # Far from the training rows, or without its cells, a row's scores are worth less.
        trust = (outputs.nearness * np.where(loss < 1, 1 - loss, 1))[:, None]
        logits = self.stacking(outputs.scores) * trust + self.log_prior
        found = Answer(softmax(logits, axis=1), _labels(logits, self.costs, outputs))
        if request.novelty:
            found = found._replace(novelty=_novelty(self.novelty, outputs))
        if request.error_rates is not None:
            limits = self.limits(request.error_rates, request.false_alarm_rate)
            found = found._replace(accept=limits.are_met(*found[:3]) & (loss < 1))
        if request.confidence_level or request.parts:
            by_fold = self.stacking(outputs.by_fold) * trust
        if level := request.confidence_level:
            sets = is_plausible(self.sets.p_values(log_softmax(by_fold, axis=2)), level)
            sets[np.arange(len(sets)), found.label] = sets[loss >= 1] = True
            found = found._replace(sets=sets)
        if request.parts:
            draws = softmax(by_fold + self.log_prior, axis=2)
            gap = entr(draws.mean(axis=0)) - entr(draws).mean(axis=0)
            found = found._replace(disagreement=gap.sum(axis=1).clip(0))
        return found

    def limits(self, rates: np.ndarray, false_alarm_rate: float = FALSE_ALARM_RATE) -> Limits:
        """Finding them takes longer than deciding on a row, so the last ones are kept."""
        asked, last = (rates.tobytes(), false_alarm_rate), _last_limits.get(self)
        if last is None or last[0] != asked:
            last = _last_limits[self] = (
                asked,
                self._find_limits(rates, self.threshold.at(false_alarm_rate)),
            )
        return last[1]

    def why_none(self, limits: Limits, rates: np.ndarray, classes: np.ndarray) -> str:
        return why_none(self.record, limits, rates, classes)

    def _find_limits(self, rates: np.ndarray, highest_novelty: float) -> Limits:
        return find_limits(self.record, rates, highest_novelty)


_last_limits: WeakKeyDictionary[Calibration, tuple[Any, Limits]] = WeakKeyDictionary()


@one_blas_thread()
def calibrate(
    committee: Committee, out_of_fold: Outputs, sample: Sample, recipe: Recipe, stakes: Stakes
) -> Calibration:
    """Settle all on the held-out rows, each counting as much as its like does among new rows."""
    folds, y, shares = sample.folds, sample.y, stakes.prevalence
    weights, by_unit = folds.sample_weight() * folds.held_out, folds.sample_weight(by_class=False)
    counts = class_counts(y, len(shares), folds.sample_weight())
    stacking = fit_stack(out_of_fold.scores, y, weights, recipe.prior)
    dismissed = [name for name in committee.members if name not in stacking.factors]
    novelty, scores = _fit_novelty(out_of_fold, folds, recipe.signals)

    def say(logits: np.ndarray, of: Outputs, novelty: Any, counted: np.ndarray) -> Predictions:
        logits = logits + np.log(shares)
        labels = _labels(logits, stakes.costs, of)
        return keep_predictions(softmax(logits, axis=1), labels, shares, novelty, counted)

    of_the_pool = None
    if sample.pool is not None:
        pool = committee.without(dismissed).on_all(sample.pool.rows, by_fold=True)
        new_scores = _novelty(novelty, pool)
        if not stakes.is_given:
            # The others may be of classes that nobody labelled.
            is_familiar = new_scores <= NoveltyThreshold(scores, by_unit).at(FALSE_ALARM_RATE)
            by_fold, rows = stacking(pool.by_fold), np.arange(len(new_scores))
            of_rows = (
                stacking(out_of_fold.scores),
                stacking(pool.scores)[is_familiar],
                by_fold[rows % len(by_fold), rows],
            )
            held, familiar, by_one_fold = (softmax(each, axis=1) for each in of_rows)
            shares, assumed = shares_of_the_pool(
                Labelled(held, y, weights, recipe.is_trained), familiar, by_one_fold, counts
            )
            stacking = replace(stacking, offsets=stacking.offsets + np.log(assumed / shares))
        of_the_pool = say(stacking(pool.scores), pool, new_scores, sample.pool.sample_weight)

    logits, importance = stacking(out_of_fold.scores), (shares / counts)[y]
    own_label = log_softmax(logits, axis=1)[np.arange(len(y)), y]
    sets = fit_label_sets(own_label, y, folds.of_row, weights, len(shares))
    # Had such a row been held out, its class would have been unknown, and the row a mistake.
    is_unknown = ~folds.held_out & (np.bincount(y, weights, len(shares)) == 0)[y]
    logits[is_unknown, y[is_unknown]] = -np.inf
    said = say(
        logits, out_of_fold, scores, effective(by_unit * (folds.held_out | is_unknown), importance)
    )
    to_gain = share_of_errors_to_gain(recipe, sample, out_of_fold)
    record = Record(y, said, weights, shares, not recipe.is_trained, of_the_pool, to_gain)
    threshold = NoveltyThreshold(scores, effective(by_unit, importance))
    return Calibration(
        stacking, np.log(shares), stakes.costs, sets, novelty, threshold, record, dismissed
    )


def _labels(logits: np.ndarray, costs: np.ndarray, outputs: Outputs) -> np.ndarray:
    return (logits + np.log(costs)).argmax(axis=1) if outputs.labels is None else outputs.labels


def _fit_novelty(
    out_of_fold: Outputs, folds: Folds, signals: Mapping[str, Signal]
) -> tuple[Novelty, np.ndarray]:
    """Also return the training rows' own scores."""
    weaknesses = _weaknesses(out_of_fold.scores)
    for values in weaknesses.values() if folds.held_out.any() else ():
        # A model is too sure of a row that it learned, so that row gets the worst held-out value.
        values[~folds.held_out] = values[folds.held_out].max()
    novelty = fit_novelty(
        signs := out_of_fold.distances | weaknesses, signals, len(np.unique(folds.units))
    )
    return novelty, novelty(signs)


def _novelty(novelty: Novelty, outputs: Outputs) -> np.ndarray:
    """Return new rows' novelty, from every fold's scores and distances."""
    # Rows last: reductions over a few classes then run along whole vectors.
    by_fold = {
        name: np.ascontiguousarray(values.mT)
        for name, values in outputs.by_fold.items()
        if name in novelty.names
    }
    weaknesses = {name: each.mean(axis=0) for name, each in _weaknesses(by_fold).items()}
    return novelty(outputs.distances | weaknesses)


def _weaknesses(scores: Arrays) -> Arrays:
    """Return how little each member's best class stands out."""
    return {name: values.mean(axis=1) - values.max(axis=1) for name, values in scores.items()}
