"""Add up members' scores, with weights that a prior and the held-out rows agree on.

With one member, the weight is the inverse of a temperature.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skuq._utils.parts import part
from skuq.heldout.shares import class_counts

_LARGEST_LOG_FACTOR = 15
_ERROR_WITHOUT_EVIDENCE = 0.5
# In nats: what a challenger must add to the held-out rows' likelihood to keep its seat.
_PRICE_OF_A_SEAT = 2
# The share of their usual weights that the others keep when a challenger takes over.
_SHARE_LEFT_TO_THE_OTHERS = 0.1


class WeightPrior(NamedTuple):
    """A member's usual weight, and the spread of that weight's logarithm."""

    usual: float
    spread: float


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
    # Members of which nothing is known. They get a weight only if the held-out rows call for it.
    challengers: Mapping[str, WeightPrior] = {}


@part
class Weights:
    """The members' weights, and what undoes their lean towards the larger classes."""

    factors: dict[str, float]
    offsets: np.ndarray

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
    for name in sorted(prior.challengers, key=lambda name: fit({name: prior.challengers[name]})[0]):
        lowered = {
            other: each._replace(usual=_SHARE_LEFT_TO_THE_OTHERS * each.usual)
            for other, each in seated.items()
        }
        tries = [others | {name: prior.challengers[name]} for others in (seated, lowered)]
        (new_cost, new_weights), priors = min(
            ((fit(each), each) for each in tries), key=lambda tried: tried[0][0]
        )
        if new_cost < cost - _PRICE_OF_A_SEAT:
            seated, cost, weights = priors, new_cost, new_weights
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
    usual, spreads = np.array(list(priors.values())).T
    precision = np.linalg.inv(np.diag(spreads**2) + prior.shared_spread**2)
    held = evidence > 0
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
