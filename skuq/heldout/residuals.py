"""From a regressor's held-out errors to its intervals, deviations and novelty."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.forecasting import SMALLEST_VARIANCE, Forecast, Forecaster
from skuq.heldout.judgement import Opinions
from skuq.heldout.warps import Warp
from skuq.novelty.signals import Novelty, Signal, fit_novelty
from skuq.novelty.threshold import Alarm

# In deviations of the usual error: a larger one adds no more to the scale.
_LARGEST_ERROR = 4
_USUAL_QUANTILE = 0.75
# Real errors have heavier tails than a Gaussian's, however many there are.
_DEGREES_OF_FREEDOM_IN_THE_TAIL = 5
# The share of the columns' trends that is in doubt beyond their ranges, in the target's units.
_MARGIN_OF_A_TREND = 0.35


class ErrorPrior(NamedTuple):
    """What is expected of the errors, in the deviations that a model claims."""

    scale: float
    # How many held-out rows that expectation is worth.
    rows: float
    # At this many rows, the errors' own quantile counts as much as Student's.
    rows_for_a_quantile: float
    # Fitting a warp or a weight to the held-out rows flatters their errors by about so many rows.
    fitted_rows: float


@part
class Errors:
    """The held-out rows' absolute errors in their claimed deviations, in rising order."""

    sizes: np.ndarray
    evidence: np.ndarray
    scale: float
    degrees_of_freedom: float
    trust_in_ranks: float

    def multiplier(self, confidence_level: float) -> float:
        """Return the deviations that an interval spans each way.

        The conformal quantile assumes nothing but is noisy on few rows, so Student's steadies it.
        """
        count, tail = self.evidence.sum(), (1 - confidence_level) / 2
        ranks = np.append(0, self.evidence.cumsum())
        conformal = np.interp(confidence_level * (count + 1), ranks, np.append(0, self.sizes))
        # Beyond the largest error there are no ranks, and a heavy tail goes on from there.
        wanted, known = stats.t.isf([tail, 0.5 / (count + 1)], _DEGREES_OF_FREEDOM_IN_THE_TAIL)
        conformal *= max(1, wanted / known)
        student = self.scale * stats.t.isf(tail, self.degrees_of_freedom)
        return float(student + self.trust_in_ranks * (conformal - student))


def fit_errors(sizes: np.ndarray, evidence: np.ndarray, prior: ErrorPrior) -> Errors:
    """Sum up the errors. ``evidence`` is how much each row counts."""
    order, count = np.argsort(sizes), float(evidence.sum())
    sizes = sizes * math.sqrt(1 + prior.fitted_rows / count)
    usual = np.quantile(sizes, _USUAL_QUANTILE) / stats.halfnorm.ppf(_USUAL_QUANTILE)
    # Where most errors are zero, the rest are no outliers.
    squares = evidence @ np.square(sizes.clip(0, _LARGEST_ERROR * max(usual, sizes.mean())))
    scale = math.sqrt((squares + prior.rows * prior.scale**2) / (count + prior.rows))
    trust = count / (count + prior.rows_for_a_quantile)
    return Errors(sizes[order], evidence[order], scale, count + prior.rows, trust)


class Spread(NamedTuple):
    """What sets each row's interval."""

    # Of the warped target.
    centre: np.ndarray
    deviation: np.ndarray
    # In the target's units: the least that a deviation spans.
    margin: np.ndarray


@part
class HeldOutTargets:
    """Each training row's target, and what a model that never saw the row made of it."""

    y: np.ndarray
    predicted: np.ndarray
    centre: np.ndarray
    deviation: np.ndarray
    evidence: np.ndarray
    is_cross_fitted: bool

    @property
    def spread(self) -> Spread:
        return Spread(self.centre, self.deviation, np.zeros(len(self.y)))


def weigh_errors(
    record: HeldOutTargets, tamed: np.ndarray, warp: Warp, prior: ErrorPrior
) -> Errors:
    """A few wild targets are misses like any other, but do not set the scale of the rest."""
    as_given, as_tamed = (
        fit_errors(np.abs(warp(y) - record.centre) / record.deviation, record.evidence, prior)
        for y in (record.y, tamed)
    )
    return replace(as_given, scale=as_tamed.scale)


@part
class PoolSample:
    """Some rows of the pool: their predictions, and the fields of their ``Spread``."""

    predicted: np.ndarray
    spread: np.ndarray


@part
class RegressionJudgement:
    """All that a regressor's held-out rows settle."""

    forecaster: Forecaster
    errors: Errors
    novelty: Novelty
    alarm: Alarm
    record: HeldOutTargets
    # The targets' deviation, which a few wild ones do not set.
    target_spread: float
    pool: PoolSample | None = None
    # The share of its held-out error that the model does not make on the rows that it learned.
    overfit: float | None = None

    def usual_width(self, confidence_level: float) -> float:
        """Return the median width of the pool's intervals, or else of the held-out rows'."""
        rows = self.pool or self.record
        intervals = self.interval(rows.predicted, Spread(*rows.spread), confidence_level)
        return float(np.median(np.diff(intervals)))

    def widened(self, forecast: Forecast, lost: np.ndarray) -> Forecast:
        """Add this share of what the columns explain, and of a row's distance from the usual."""
        centres = self.record.centre
        doubt = centres.var() + lost * np.square(forecast.centre - centres.mean())
        return forecast._replace(variance=forecast.variance + lost * doubt)

    def spread(self, forecast: Forecast, excess: np.ndarray) -> Spread:
        """Return the spread of rows that lie so far outside the columns' ranges."""
        margin = _MARGIN_OF_A_TREND * self.target_spread * np.sqrt(excess)
        return Spread(forecast.centre, np.sqrt(forecast.variance + SMALLEST_VARIANCE), margin)

    def deviations(self, forecast: Forecast, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the total and the aleatoric deviation, in the target's units."""
        noise = forecast._replace(variance=forecast.noise)
        total, aleatoric = (
            np.diff(self.ends(each, self.errors.scale))[:, 0] / 2
            for each in (self.spread(forecast, excess), self.spread(noise, 0 * excess))
        )
        return total, np.minimum(aleatoric, total)

    def interval(self, mean: np.ndarray, spread: Spread, confidence_level: float) -> np.ndarray:
        """Return (rows, 2) ends that hold the prediction."""
        low, high = self.forecaster.bounded(
            self.ends(spread, self.errors.multiplier(confidence_level))
        ).T
        return np.column_stack([np.minimum(low, mean), np.maximum(high, mean)])

    def ends(self, spread: Spread, multiplier: float) -> np.ndarray:
        """Return (rows, 2) targets, so many deviations below and above the centre.

        A warp holds one side close to the training targets, which is wrong beyond the training
        rows. So neither side is shorter than so many margins.
        """
        steps = np.outer([-multiplier, 0, multiplier], spread.deviation)
        low, middle, high = self.forecaster.warp.inverse(spread.centre + steps)
        margin = multiplier * spread.margin
        return np.column_stack(
            [np.minimum(low, middle - margin), np.maximum(high, middle + margin)]
        )

    def chances(self, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the chance of an error as large as these targets show, on these held-out rows."""
        record, errors = self.record, self.errors
        sizes = np.abs(self.forecaster.warp(y) - record.centre[rows]) / record.deviation[rows]
        freedom = min(errors.degrees_of_freedom, _DEGREES_OF_FREEDOM_IN_THE_TAIL * 2)
        return 2 * stats.t.sf(sizes / max(errors.scale, SMALLEST_VARIANCE), freedom)


def judge_residuals(
    tamed: np.ndarray,
    y: np.ndarray,
    held_out: Opinions,
    excess: np.ndarray,
    forecaster: Forecaster,
    folds: Folds,
    prior: ErrorPrior,
    signals: Mapping[str, Signal],
    is_cross_fitted: bool,
) -> RegressionJudgement:
    """Settle all on the held-out rows' forecasts and distances."""
    forecast, evidence = forecaster(held_out, excess), folds.evidence()
    predicted = forecaster.prediction(held_out, forecast)
    deviation = np.sqrt(forecast.variance + SMALLEST_VARIANCE)
    novelty = fit_novelty(held_out.distances, signals, len(np.unique(folds.units)))
    alarm = Alarm(novelty(held_out.distances), evidence)
    record = HeldOutTargets(y, predicted, forecast.centre, deviation, evidence, is_cross_fitted)
    errors = weigh_errors(record, tamed, forecaster.warp, prior)
    return RegressionJudgement(forecaster, errors, novelty, alarm, record, float(tamed.std()))
