"""Join a regressor's members into one Gaussian for each row's warped target."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from skuq._utils.parts import part
from skuq._utils.targets import inverse_spreads, relevance
from skuq.committee.crossfit import PROCESSES, RELEVANT, Committee, Outputs
from skuq.committee.priors import Normal, Stacking
from skuq.committee.regression_recipes import ForecastPrior
from skuq.committee.warps import Warp, fit_warp
from skuq.heldout.bounds import evident_bounds
from skuq.sample.folds import Folds
from skuq.sample.preparation import Sample

# A Gaussian's mean by three points, after Gauss and Hermite.
_POINTS, _SHARES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
# In ranges of the target. It keeps a constant target's errors finite.
SMALLEST_VARIANCE = 1e-18


class Forecast(NamedTuple):
    """A Gaussian for each row's warped target."""

    centre: np.ndarray
    variance: np.ndarray
    # The part of the variance that more rows would not remove.
    noise: np.ndarray


@part
class ColumnRanges:
    """The squared change of the target, in its deviations, that the columns' trends would give."""

    low: np.ndarray
    high: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        excess = (rows - rows.clip(self.low, self.high)) * self.gain
        return np.einsum("ij,ij->i", excess, excess)


def fit_range(rows: np.ndarray, y: np.ndarray) -> ColumnRanges:
    gain = np.sqrt(relevance(rows, y)) * inverse_spreads(rows)
    return ColumnRanges(rows.min(axis=0).astype(float), rows.max(axis=0).astype(float), gain)


def held_out_excess(rows: np.ndarray, y: np.ndarray, folds: Folds) -> np.ndarray:
    """Return how far each row lies outside the other folds' ranges."""
    found = np.empty(len(y))
    for fold in np.unique(folds.of_row):
        own = folds.of_row == fold
        found[own] = fit_range(rows[~own], y[~own])(rows[own])
    return found


@part
class VarianceByDistance:
    """How the variance of the warped error grows with a row's distance from the training rows."""

    usual_variance: float
    usual_distance: float

    def __call__(self, centre: np.ndarray, distance: np.ndarray) -> Forecast:
        noise = np.full(len(centre), (1 - Stacking.wrapped_share_of_doubt) * self.usual_variance)
        doubt = (
            Stacking.wrapped_share_of_doubt
            * self.usual_variance
            * np.exp(distance)
            / self.usual_distance
        )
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

    def __call__(self, outputs: Outputs, excess: np.ndarray) -> Forecast:
        """Return the forecast. It widens where the members differ, and outside the ranges."""
        lead = outputs.scores[self.leader].T
        if self.variance is None:
            centre, variance, noise = lead
        else:
            centre, variance, noise = self.variance(self.warp(lead[0]), outputs.distances[RELEVANT])
        shares = np.array(list(self.shares.values()))
        gaps = _gaps(outputs, list(self.shares), self.warp, centre)
        shift = gaps @ shares
        doubt = (np.square(gaps) @ shares - np.square(shift)).clip(0)
        variance = self.variance_left * (variance + doubt) + self.doubt_in_a_trend * excess
        return Forecast(centre + shift, variance, self.variance_left * noise)

    def excess(self, outputs: Outputs) -> np.ndarray:
        """Return how far new rows lie outside the columns' ranges."""
        return self.ranges(outputs.numbers) if self.ranges else np.zeros(len(outputs.numbers))

    def prediction(self, outputs: Outputs, forecast: Forecast) -> np.ndarray:
        """Average over the noise alone: doubt, however large, must not move a skewed prediction."""
        if self.variance is not None:
            return self.bounded(outputs.scores[self.leader][:, 0])
        points = forecast.centre[:, None] + np.outer(np.sqrt(forecast.noise), _POINTS)
        return self.bounded(self.warp.inverse(points) @ _SHARES)

    def bounded(self, targets: np.ndarray) -> np.ndarray:
        # An overflow is left for the caller to find.
        return np.where(np.isfinite(targets), targets.clip(*self.bounds), targets)


def fit_forecaster(
    committee: Committee, out_of_fold: Outputs, sample: Sample, prior: ForecastPrior
) -> Forecaster:
    (leader, member), y = next(iter(committee.members.items())), sample.y
    variance, shares, left = None, dict[str, float](), 1.0
    if leader == PROCESSES:
        warp = member.warp
        shares, left = _fit_shares(out_of_fold, warp, y, sample.folds.sample_weight(), prior)
    else:
        warp = fit_warp(y, predicted := out_of_fold.scores[leader][:, 0])
        distance = float(np.exp(out_of_fold.distances[RELEVANT]).mean())
        variance = VarianceByDistance(float(np.square(warp(y) - warp(predicted)).mean()), distance)
    ranges = fit_range(out_of_fold.numbers, warp(y)) if out_of_fold.numbers.ndim == 2 else None
    doubt = prior.doubt_in_a_trend**2 * float(warp(y).var())
    return Forecaster(
        warp, leader, variance, shares, left, ranges, doubt, evident_bounds(sample.given_y)
    )


def _gaps(outputs: Outputs, names: list[str], warp: Warp, centre: np.ndarray) -> np.ndarray:
    """Return (rows, members): how far each lies from the centre."""
    numbers = np.array([outputs.scores[name][:, 0] for name in names]).reshape(-1, len(centre))
    return (warp(numbers) - centre).T


def _fit_shares(
    held_out: Outputs, warp: Warp, y: np.ndarray, sample_weight: np.ndarray, prior: ForecastPrior
) -> tuple[dict[str, float], float]:
    """Weigh members by how much of the leader's held-out error they explain.

    A candidate gets a share only if it clearly lowers that error. Also return the share of the
    variance that the candidates leave.
    """
    centre, variance, _ = held_out.scores[PROCESSES].T
    precision, errors = sample_weight / (variance + SMALLEST_VARIANCE), warp(y) - centre
    count = float(sample_weight.sum())
    precision /= max(1, precision @ errors**2 / count)

    def fit(expected: Mapping[str, Normal]) -> tuple[dict[str, float], float]:
        shares, gaps = np.zeros(0), _gaps(held_out, list(expected), warp, centre)
        if expected:
            usual, spreads = np.array(list(expected.values())).T
            design = np.vstack([np.sqrt(precision)[:, None] * gaps, np.diag(1 / spreads)])
            wanted = np.append(np.sqrt(precision) * errors, usual / spreads)
            shares = lsq_linear(design, wanted, bounds=(0, 1), method="bvls").x
            shares /= max(1, shares.sum())
        left = float(precision @ np.square(errors - gaps @ shares)) + SMALLEST_VARIANCE
        return dict(zip(expected, shares.tolist(), strict=True)), left

    chosen, candidates = dict(prior.shares), prior.candidates
    best, left = fit(chosen)
    at_first = left
    for name in sorted(candidates, key=lambda name: fit({name: candidates[name]})[1]):
        # It may join the others, or take their place.
        tries = [chosen | {name: candidates[name]}, {name: candidates[name]}]
        expected = min(tries, key=lambda each: fit(each)[1])
        shares, now_left = fit(expected)
        if count / 2 * np.log(left / now_left) > Stacking.price_of_a_share:
            chosen, best, left = expected, shares, now_left
    return best, left / at_first
