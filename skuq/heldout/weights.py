"""Add up members' scores, with weights that a prior and the held-out rows agree on.

With one member, the weight is the inverse of a temperature.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from skuq._utils.parts import part
from skuq.heldout.shares import class_counts

_LARGEST_LOG_FACTOR = 15
_ERROR_WITHOUT_EVIDENCE = 0.5
# A few weights are settled by a sample of this many held-out scores.
_MOST_SCORES, _FEWEST_ROWS = 60_000, 400
# A challenger that is less likely than this to help is dismissed.
_SMALLEST_CHANCE_OF_A_SEAT = 0.2


class WeightPrior(NamedTuple):
    """A member's usual weight, and the spread of that weight's logarithm."""

    usual: float
    spread: float
    # False for a member that no challenger can replace, since it knows what no label says.
    gives_way: bool = True

    def times(self, factor: float) -> "WeightPrior":
        return self._replace(usual=factor * self.usual) if self.gives_way else self


class Challenger(NamedTuple):
    """A member that may help much or not at all."""

    weight: WeightPrior
    # What the others may keep of their usual weights if it helps.
    shares_left: tuple[float, ...]
    # The log odds that it helps, before any held-out row is seen.
    log_odds: float


class WeightsPrior(NamedTuple):
    """What to expect of the members before seeing any held-out row."""

    weights: dict[str, WeightPrior]
    # The spread of the logarithm of a factor that all weights share.
    shared_spread: float
    # The fewer, the sooner held-out rows overrule a prior that is far off.
    degrees_of_freedom: float = 100
    # The mean of all folds' networks can be sharper than one, the more so the weaker they are.
    # These are the factors on the weights when every held-out row is right, and when none is.
    sharpening: tuple[float, float] = (1, 1)
    # How much of the classes' log shares the scores usually hold, and its spread; 0 fixes it.
    # Members that try to treat all classes alike lean towards the larger ones all the same.
    lean: tuple[float, float] = (0.45, 0.4)
    challengers: Mapping[str, Challenger] = {}


@part
class Weights:
    """The members' weights, and what undoes their lean towards the larger classes."""

    factors: dict[str, float]
    offsets: np.ndarray

    def towards(self, other: "Weights", share: float) -> "Weights":
        """Return the weights that lie this share of the way to the other's."""
        factors = {
            name: (1 - share) * self.factors.get(name, 0) + share * other.factors.get(name, 0)
            for name in self.factors | other.factors
        }
        return Weights(factors, (1 - share) * self.offsets + share * other.offsets)

    def __call__(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the logits of the classes, as if all were equally common."""
        return sum(weight * scores[name] for name, weight in self.factors.items()) + self.offsets


def fit_weights(
    scores: Mapping[str, np.ndarray],
    y: np.ndarray,
    evidence: np.ndarray,
    prior: WeightsPrior,
) -> Weights:
    """Return the most probable weights, given each row's held-out (rows, classes) scores.

    ``evidence`` is how much each row counts; zero for one that was not held out. The prior stops
    a collapse when a few rows are all right.
    """

    def fit(priors: Mapping[str, WeightPrior]) -> tuple[float, Weights]:
        return _most_probable(scores, y, evidence, prior._replace(weights=dict(priors)))

    seated = prior.weights
    cost, weights = fit(seated)
    challengers = list(prior.challengers.items())
    if len(challengers) > 1:
        challengers.sort(key=lambda pair: fit({pair[0]: pair[1].weight})[0] - pair[1].log_odds)
    for name, challenger in challengers:
        tries = [
            {other: each.times(share) for other, each in seated.items()} | {name: challenger.weight}
            for share in challenger.shares_left
        ]
        (new_cost, new_weights), priors = min(
            ((fit(each), each) for each in tries), key=lambda tried: tried[0][0]
        )
        chance = float(expit(cost - new_cost + challenger.log_odds))
        if chance > _SMALLEST_CHANCE_OF_A_SEAT:
            weights = weights.towards(new_weights, chance)
        if chance > 0.5:
            seated, cost = priors, new_cost
    return weights


def _most_probable(
    scores: Mapping[str, np.ndarray], y: np.ndarray, evidence: np.ndarray, prior: WeightsPrior
) -> tuple[float, Weights]:
    """Return the negative log probability of the best weights, and those weights."""
    priors, freedom = prior.weights, prior.degrees_of_freedom
    usual_lean, spread_of_lean = prior.lean
    lean_precision = spread_of_lean**-2 if spread_of_lean else 0
    log_shares = np.log(class_counts(y, next(iter(scores.values())).shape[1]))
    log_shares -= log_shares.mean()
    usual, spreads, _ = np.array(list(priors.values())).T
    precision = np.linalg.inv(np.diag(spreads**2) + prior.shared_spread**2)
    held = evidence > 0
    if (n_spare := held.sum() - max(_MOST_SCORES // len(log_shares), _FEWEST_ROWS)) > 0:
        held[np.random.RandomState(0).choice(np.flatnonzero(held), n_spare, replace=False)] = False
    terms = np.stack([scores[name][held] for name in priors], axis=-1) * usual
    truth, counts = (np.arange(held.sum()), y[held]), evidence[held]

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

    best, error = np.append(np.zeros(len(priors)), usual_lean), _ERROR_WITHOUT_EVIDENCE
    if held.any():
        bounds: list[tuple[float, float]] = [(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)] * len(
            best
        )
        if not spread_of_lean:
            bounds[-1] = usual_lean, usual_lean
        best = minimize(cost, best, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
        error = np.average((terms @ np.exp(best[:-1])).argmax(axis=1) != y[held], weights=counts)
    weights = usual * np.exp(best[:-1]) * np.interp(error, (0, 1), prior.sharpening)
    factors = dict(zip(priors, weights.tolist(), strict=True))
    return cost(best)[0], Weights(factors, -best[-1] * log_shares)
