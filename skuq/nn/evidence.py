"""The mode of a last layer's posterior, and the prior under which its rows are likeliest."""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from scipy.optimize import brentq, minimize
from torch import Tensor

from skuq.nn.curvature import Curvature

# From a prior's precision to the posterior's mode, and the likelihood's Hessian there.
Solver = Callable[[float], tuple[Tensor, Curvature]]

# The search lowers the precision tenfold at most this many times.
_DECADES = 8
_LOG_PRECISION_TOLERANCE = 1e-2


def softmax_mode(coordinates: Tensor, target: Tensor, start: Tensor, precision: float) -> Tensor:
    """Return the weights, (classes, span), that minimise the cross-entropy plus the prior."""
    one_hot = torch.eye(len(start)).to(start)[target]
    # A rough diagonal of the Hessian, since the axes' lengths differ by orders of magnitude.
    scale = (coordinates.square().sum(0) / 100 + precision).rsqrt()

    def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start.new_tensor(flat).view_as(start) * scale
        log_proba = (coordinates @ weights.T).log_softmax(1)
        loss = precision * weights.square().sum() / 2 - (one_hot * log_proba).sum()
        slope = (log_proba.exp() - one_hot).T @ coordinates + precision * weights
        return float(loss), (slope * scale).flatten().cpu().numpy()

    first = (start / scale).flatten().cpu().numpy()
    found = minimize(loss_and_slope, first, jac=True, method="L-BFGS-B")
    return start.new_tensor(found.x).view_as(start) * scale


def likeliest_precision(features: Tensor, solve: Solver, narrowest_prior: float) -> float:
    """Solve MacKay's condition for the maximum of the marginal likelihood.

    There, the precision times the mode's squared length equals the number of weights that the
    rows determine. The prior gives an output a deviation of at least ``narrowest_prior``.
    """

    @cache
    def excess(log_precision: float) -> float:
        precision = math.exp(log_precision)
        mode, hessian = solve(precision)
        determined = (hessian.values / (hessian.values + precision)).sum()
        return float((precision * mode.square().sum() / determined).clamp(min=1e-30).log())

    narrowest = math.log(float(features.square().sum(1).mean()) / narrowest_prior**2)
    # From narrow priors to wide ones, whose modes take longest to find.
    steps = [narrowest - decade * math.log(10) for decade in range(_DECADES + 1)]
    if excess(narrowest) <= 0:
        return math.exp(narrowest)
    for above, below in pairwise(steps):
        if excess(below) <= 0:
            return math.exp(brentq(excess, below, above, xtol=_LOG_PRECISION_TOLERANCE))
    return math.exp(steps[-1])
