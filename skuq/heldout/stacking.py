"""Stacking: add up members' scores, with weights that a prior and the held-out rows agree on.

With one member, the weight is the inverse of a temperature.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from skuq._utils.parts import part
from skuq.committee import priors
from skuq.committee.crossfit import MODEL
from skuq.committee.priors import StackingPrior, WeightPrior
from skuq.heldout.record import class_counts

_LARGEST_LOG_FACTOR = 15
_ERROR_WITHOUT_ROWS = 0.5
# A few weights are settled by a sample of this many held-out scores.
_MOST_SCORES, _FEWEST_ROWS = 60_000, 400


@part
class Stack:
    """The members' weights, and what undoes their lean towards the larger classes."""

    factors: dict[str, float]
    offsets: np.ndarray

    def towards(self, other: "Stack", share: float) -> "Stack":
        """Return the weights that lie this share of the way to the other's."""
        factors = {
            name: (1 - share) * self.factors.get(name, 0) + share * other.factors.get(name, 0)
            for name in self.factors | other.factors
        }
        return Stack(factors, (1 - share) * self.offsets + share * other.offsets)

    def __call__(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the logits of the classes, as if all were equally common."""
        return (
            sum(weight * _term(scores, name) for name, weight in self.factors.items())
            + self.offsets
        )


def fit_stack(
    scores: Mapping[str, np.ndarray],
    y: np.ndarray,
    sample_weight: np.ndarray,
    prior: StackingPrior,
) -> Stack:
    """Return the most probable weights, given each row's held-out (rows, classes) scores.

    ``sample_weight`` is zero for a row that was not held out. The prior stops a collapse
    when a few rows are all right.
    """

    def fit(expected: Mapping[str, WeightPrior]) -> tuple[float, Stack]:
        return _most_probable(scores, y, sample_weight, prior._replace(weights=dict(expected)))

    chosen = prior.weights
    cost, weights = fit(chosen)
    candidates = list(prior.candidates.items())
    if len(candidates) > 1:
        candidates.sort(key=lambda pair: fit({pair[0]: pair[1].weight})[0] - pair[1].log_odds)
    for name, candidate in candidates:
        tries = [
            {other: each.times(share) for other, each in chosen.items()} | {name: candidate.weight}
            for share in candidate.shares_left
        ]
        (new_cost, new_weights), expected = min(
            ((fit(each), each) for each in tries), key=lambda tried: tried[0][0]
        )
        chance = float(expit(cost - new_cost + candidate.log_odds))
        if chance > priors.Stacking.smallest_chance:
            weights = weights.towards(new_weights, chance)
        if chance > 0.5:
            chosen, cost = expected, new_cost
    return weights


def _most_probable(
    scores: Mapping[str, np.ndarray], y: np.ndarray, sample_weight: np.ndarray, prior: StackingPrior
) -> tuple[float, Stack]:
    """Return the negative log probability of the best weights, and those weights."""
    expected, freedom = prior.weights, prior.degrees_of_freedom
    usual_lean, spread_of_lean = prior.lean
    lean_precision = spread_of_lean**-2 if spread_of_lean else 0
    log_shares = np.log(class_counts(y, next(iter(scores.values())).shape[1]))
    log_shares -= log_shares.mean()
    usual, spreads, _ = np.array(list(expected.values())).T
    precision = np.linalg.inv(np.diag(spreads**2) + prior.shared_spread**2)
    held = sample_weight > 0
    if (n_spare := held.sum() - max(_MOST_SCORES // len(log_shares), _FEWEST_ROWS)) > 0:
        held[np.random.RandomState(0).choice(np.flatnonzero(held), n_spare, replace=False)] = False
    terms = np.stack([_term(scores, name)[held] for name in expected], axis=-1) * usual
    truth, counts = (np.arange(held.sum()), y[held]), sample_weight[held]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_factors, lean = values[:-1], values[-1]
        factors = np.exp(log_factors)
        log_proba = log_softmax(terms @ factors + (1 - lean) * log_shares, axis=1)
        residuals = np.exp(log_proba)
        residuals[truth] -= 1
        residuals *= counts[:, None]
        pull, lean_pull = precision @ log_factors, (lean - usual_lean) * lean_precision
        surprise = 1 + log_factors @ pull / freedom
        penalty = ((freedom + 1) * np.log(surprise) + (lean - usual_lean) * lean_pull) / 2
        slopes = factors * np.tensordot(residuals, terms, 2) + pull * (1 + 1 / freedom) / surprise
        lean_slope = lean_pull - residuals.sum(axis=0) @ log_shares
        return penalty - counts @ log_proba[truth], np.append(slopes, lean_slope)

    best, error = np.append(np.zeros(len(expected)), usual_lean), _ERROR_WITHOUT_ROWS
    if held.any():
        bounds: list[tuple[float, float]] = [(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)] * len(
            best
        )
        if not spread_of_lean:
            bounds[-1] = usual_lean, usual_lean
        best = minimize(cost, best, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
        error = np.average((terms @ np.exp(best[:-1])).argmax(axis=1) != y[held], weights=counts)
    weights = usual * np.exp(best[:-1]) * np.interp(error, (0, 1), prior.sharpening)
    factors = dict(zip(expected, weights.tolist(), strict=True))
    return cost(best)[0], Stack(factors, -best[-1] * log_shares)


def _term(scores: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """A wrapped model's probabilities are stacked beside their logarithms."""
    return scores[name] if name in scores else softmax(scores[MODEL], axis=-1)
