"""From the members' scores and distances to probabilities, label sets and novelty."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import log_softmax, softmax

from skuq._utils.parts import part
from skuq.heldout.accepting import Record
from skuq.heldout.folds import Folds
from skuq.heldout.novelty import Alarm, Novelty, Signal, fit_novelty
from skuq.heldout.pooling import Pool, PoolPrior, fit_pool
from skuq.heldout.sets import LabelSets, fit_label_sets
from skuq.heldout.shares import class_counts, effective

Arrays = dict[str, np.ndarray]


@part
class Judgement:
    """All that the held-out rows settle."""

    pool: Pool
    log_prior: np.ndarray
    sets: LabelSets
    novelty: Novelty
    alarm: Alarm
    # A model file of format 1 did not keep the held-out predictions.
    record: Record | None = None

    def novelty_of(self, scores: Sequence[Arrays], distances: Sequence[Arrays]) -> np.ndarray:
        """Return new rows' novelty, from every fold's scores and distances."""
        # Rows last: reductions over a few classes then run along whole vectors.
        names = [name for name in self.novelty.names if name in scores[0]]
        weaknesses = _weaknesses(
            {name: np.array([own[name].T for own in scores]) for name in names}
        )
        return self.novelty.of_folds(
            [
                own | {name: values[fold] for name, values in weaknesses.items()}
                for fold, own in enumerate(distances)
            ]
        )


def _weaknesses(scores: Arrays) -> Arrays:
    """Return how little each member's best class stands out."""
    return {name: values.mean(axis=1) - values.max(axis=1) for name, values in scores.items()}


def judge(
    scores: Arrays,
    distances: Arrays,
    folds: Folds,
    prior: PoolPrior,
    signals: Mapping[str, Signal],
    shares: np.ndarray,
    predicted: np.ndarray | None = None,
    is_cross_fitted: bool = True,
) -> tuple[Judgement, np.ndarray]:
    """Settle all on the held-out rows. Also return each row's log probability of its label.

    ``predicted`` holds a model's own labels, if it does not just take the most probable.
    """
    y, rows = folds.y, np.arange(len(folds.y))
    evidence = folds.evidence() * folds.held_out
    pool = fit_pool(scores, y, evidence, prior)
    logits = pool(scores)
    own_label = log_softmax(logits, axis=1)[rows, y]
    sets = fit_label_sets(own_label, y, folds.of_row, evidence, len(shares))

    weaknesses = _weaknesses(scores)
    for values in weaknesses.values() if folds.held_out.any() else ():
        # A model is too sure of a row that it learned, so that row gets the worst held-out value.
        values[~folds.held_out] = values[folds.held_out].max()
    novelty = fit_novelty(distances | weaknesses, signals, len(np.unique(folds.units)))
    importance = (shares / class_counts(y, len(shares)))[y]
    by_unit = folds.evidence(by_class=False)
    alarm = Alarm(novelty(distances | weaknesses), effective(by_unit, importance))

    proba = softmax(logits + np.log(shares), axis=1)
    predicted = proba.argmax(axis=1) if predicted is None else predicted
    counted = effective(by_unit * folds.held_out, importance)
    record = Record(y, predicted, proba[rows, predicted], counted, evidence, is_cross_fitted)
    judgement = Judgement(pool, np.log(shares), sets, novelty, alarm, record)
    return judgement, np.where(folds.held_out, own_label, np.nan)
