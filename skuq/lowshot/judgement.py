"""From the members' scores and distances to probabilities, label sets and novelty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.novelty import Alarm, Novelty, fit_alarm, fit_novelty
from skuq.heldout.pooling import Pool, fit_pool
from skuq.heldout.sets import LabelSets, fit_label_sets
from skuq.lowshot.committee import Arrays
from skuq.lowshot.recipes import Recipe


class HeldOut(NamedTuple):
    """What each training row got from its own fold's committee."""

    scores: np.ndarray
    novelty: np.ndarray


@part
class Judgement:
    """All that the held-out rows settle."""

    pool: Pool
    log_prior: np.ndarray
    sets: LabelSets
    novelty: Novelty
    alarm: Alarm

    def novelty_of(self, scores: Sequence[Arrays], distances: Sequence[Arrays]) -> np.ndarray:
        """Return new rows' novelty, from every fold's scores and distances."""
        folds = [own | _weaknesses(members) for members, own in zip(scores, distances, strict=True)]
        names = self.novelty.names
        return self.novelty({name: np.mean([own[name] for own in folds], axis=0) for name in names})


def _weaknesses(scores: Arrays) -> Arrays:
    """Return how little each member's best class stands out."""
    return {name: values.mean(axis=1) - values.max(axis=1) for name, values in scores.items()}


def judge(
    scores: Arrays, distances: Arrays, folds: Folds, recipe: Recipe, shares: np.ndarray
) -> tuple[Judgement, HeldOut]:
    """Settle the weights, the label sets and the novelty's scale on the held-out rows."""
    y, evidence = folds.y, folds.evidence()
    pool = fit_pool(scores, y, evidence * folds.held_out, recipe.prior)
    own_label = log_softmax(pool(scores), axis=1)[np.arange(len(y)), y]
    sets = fit_label_sets(own_label, y, folds.of_row, evidence * folds.held_out)

    weaknesses = _weaknesses(scores)
    for values in weaknesses.values() if folds.held_out.any() else ():
        # A model is too sure of a row that it learned, so that row gets the worst held-out value.
        values[~folds.held_out] = values[folds.held_out].max()
    signals = distances | weaknesses
    novelty = fit_novelty(signals, recipe.signals, len(np.unique(folds.units)))
    importance = (shares * len(y) / np.bincount(y))[y]
    alarm = fit_alarm(novelty(signals), folds.evidence(by_class=False), importance)
    held_out = HeldOut(np.where(folds.held_out, own_label, np.nan), alarm.scores)
    return Judgement(pool, np.log(shares), sets, novelty, alarm), held_out
