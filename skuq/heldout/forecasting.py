"""Join a regressor's members into one Gaussian for each row's warped target."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from skuq._utils.parts import part
from skuq.heldout.judgement import Opinions
from skuq.heldout.ranges import ColumnRanges
from skuq.heldout.warps import Warp

# A Gaussian's mean by three points, after Gauss and Hermite.
_POINTS, _SHARES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
# Of a row at the usual distance from the others, this share of the variance is due to distance.
_SHARE_OF_DOUBT = 0.3
# In nats: what a challenger must add to the held-out rows' likelihood to keep its seat.
_PRICE_OF_A_SEAT = 2
# The distance by which a model without a variance of its own gets one.
RELEVANT = "relevant"
# In ranges of the target. It keeps a constant target's errors finite.
SMALLEST_VARIANCE = 1e-18


class Forecast(NamedTuple):
    """A Gaussian for each row's warped target."""

    centre: np.ndarray
    variance: np.ndarray
    # The part of the variance that more rows would not remove.
    noise: np.ndarray


class Belief(NamedTuple):
    """A Gaussian prior."""

    usual: float
    spread: float


@part
class VarianceByDistance:
    """How the variance of the warped error grows with a row's distance from the training rows."""

    usual_variance: float
    usual_distance: float

    def __call__(self, centre: np.ndarray, distance: np.ndarray) -> Forecast:
        noise = np.full(len(centre), (1 - _SHARE_OF_DOUBT) * self.usual_variance)
        doubt = _SHARE_OF_DOUBT * self.usual_variance * np.exp(distance) / self.usual_distance
        return Forecast(centre, noise + doubt, noise)


@part
class Forecaster:
    """One member leads. The others give one number each, and draw the forecast towards it."""

    warp: Warp
    leader: str
    # None where the leader gives a whole forecast, and not one number.
    variance: VarianceByDistance | None
    shares: dict[str, float]
    # How much of the leader's variance is left once the others have spoken.
    variance_left: float
    ranges: ColumnRanges | None
    # The variance that one unit of excess over the columns' ranges adds.
    doubt_in_a_trend: float
    # The lowest and the highest target.
    bounds: np.ndarray

    def __call__(self, opinions: Opinions, excess: np.ndarray) -> Forecast:
        """Return the forecast. It widens where the members differ, and outside the ranges."""
        lead = opinions.scores[self.leader].T
        if self.variance is None:
            centre, variance, noise = lead
        else:
            centre, variance, noise = self.variance(
                self.warp(lead[0]), opinions.distances[RELEVANT]
            )
        shares = np.array(list(self.shares.values()))
        gaps = _gaps(opinions, list(self.shares), self.warp, centre)
        shift = gaps @ shares
        doubt = (np.square(gaps) @ shares - np.square(shift)).clip(0)
        variance = self.variance_left * (variance + doubt) + self.doubt_in_a_trend * excess
        return Forecast(centre + shift, variance, self.variance_left * noise)

    def prediction(self, opinions: Opinions, forecast: Forecast) -> np.ndarray:
        """Average over the noise alone: doubt, however large, must not move a skewed prediction."""
        if self.variance is not None:
            return self.bounded(opinions.scores[self.leader][:, 0])
        points = forecast.centre[:, None] + np.outer(np.sqrt(forecast.noise), _POINTS)
        return self.bounded(self.warp.inverse(points) @ _SHARES)

    def bounded(self, targets: np.ndarray) -> np.ndarray:
        # An overflow is left for the caller to find.
        return np.where(np.isfinite(targets), targets.clip(*self.bounds), targets)


def _gaps(opinions: Opinions, names: list[str], warp: Warp, centre: np.ndarray) -> np.ndarray:
    """Return (rows, members): how far each lies from the centre."""
    numbers = np.array([opinions.scores[name][:, 0] for name in names]).reshape(-1, len(centre))
    return (warp(numbers) - centre).T


def fit_variance(errors: np.ndarray, held_out: Opinions) -> VarianceByDistance:
    """Measure the usual warped error and the usual distance."""
    distance = float(np.exp(held_out.distances[RELEVANT]).mean())
    return VarianceByDistance(float(np.square(errors).mean()), distance)


def fit_shares(
    held_out: Opinions,
    leader: str,
    warp: Warp,
    y: np.ndarray,
    evidence: np.ndarray,
    priors: Mapping[str, Belief],
    challengers: Mapping[str, Belief],
) -> tuple[dict[str, float], float]:
    """Weigh members by how much of the leader's held-out error they explain.

    A challenger gets a share only if it clearly lowers that error. Also return the share of the
    variance that the challengers leave.
    """
    centre, variance, _ = held_out.scores[leader].T
    precision, errors = evidence / (variance + SMALLEST_VARIANCE), warp(y) - centre
    count = float(evidence.sum())
    precision /= max(1, precision @ errors**2 / count)

    def fit(beliefs: Mapping[str, Belief]) -> tuple[dict[str, float], float]:
        shares, gaps = np.zeros(0), _gaps(held_out, list(beliefs), warp, centre)
        if beliefs:
            usual, spreads = np.array(list(beliefs.values())).T
            design = np.vstack([np.sqrt(precision)[:, None] * gaps, np.diag(1 / spreads)])
            wanted = np.append(np.sqrt(precision) * errors, usual / spreads)
            shares = lsq_linear(design, wanted, bounds=(0, 1), method="bvls").x
            shares /= max(1, shares.sum())
        left = float(precision @ np.square(errors - gaps @ shares)) + SMALLEST_VARIANCE
        return dict(zip(beliefs, shares.tolist(), strict=True)), left

    seated = dict(priors)
    best, left = fit(seated)
    at_first = left
    for name in sorted(challengers, key=lambda name: fit({name: challengers[name]})[1]):
        # It may join the others, or take their place.
        tries = [seated | {name: challengers[name]}, {name: challengers[name]}]
        beliefs = min(tries, key=lambda each: fit(each)[1])
        shares, now_left = fit(beliefs)
        if count / 2 * np.log(left / now_left) > _PRICE_OF_A_SEAT:
            seated, best, left = beliefs, shares, now_left
    return best, left / at_first
