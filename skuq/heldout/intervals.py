"""The third step of a regressor's fit: from out-of-fold errors to intervals and novelty."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from skuq._utils.parts import part
from skuq._utils.threads import one_blas_thread
from skuq.committee.crossfit import Committee, Outputs, Recipe
from skuq.committee.priors import ErrorPrior, Regression
from skuq.committee.warps import Warp
from skuq.heldout.decisions import Request
from skuq.heldout.forecasting import (
    SMALLEST_VARIANCE,
    Forecast,
    Forecaster,
    fit_forecaster,
    held_out_excess,
)
from skuq.heldout.matching import are_familiar, matched_weights, pool_threshold
from skuq.novelty.score import Novelty, NoveltyThreshold, fit_novelty
from skuq.sample.preparation import Pool, Sample
from skuq.sample.rows import Inputs

# In deviations of the usual error: a larger one adds no more to the scale.
_LARGEST_ERROR = 4
_USUAL_QUANTILE = 0.75
# Real errors have heavier tails than a Gaussian's, however many there are.
_DEGREES_OF_FREEDOM_IN_THE_TAIL = 5
_MOST_ROWS_ASKED_AGAIN, _MOST_POOL_ROWS_KEPT = 200, 200


class RegressionAnswer(NamedTuple):
    """What a regressor says of some rows. What was not needed is None."""

    mean: np.ndarray
    novelty: Any = None
    interval: Any = None
    total: Any = None
    aleatoric: Any = None

    def measure(self, name: str) -> np.ndarray:
        if name == "epistemic":
            return np.sqrt((self.total - self.aleatoric) * (self.total + self.aleatoric))
        return getattr(self, name)


@part
class Errors:
    """The held-out rows' absolute errors in their claimed deviations, in rising order."""

    sizes: np.ndarray
    sample_weight: np.ndarray
    scale: float
    degrees_of_freedom: float
    trust_in_ranks: float

    def multiplier(self, confidence_level: float) -> float:
        """Return the deviations that an interval spans each way.

        The conformal quantile assumes nothing but is noisy on few rows, so Student's steadies it.
        """
        count, tail = self.sample_weight.sum(), (1 - confidence_level) / 2
        ranks = np.append(0, self.sample_weight.cumsum())
        conformal = np.interp(confidence_level * (count + 1), ranks, np.append(0, self.sizes))
        # Beyond the largest error there are no ranks, and a heavy tail goes on from there.
        wanted, known = stats.t.isf([tail, 0.5 / (count + 1)], _DEGREES_OF_FREEDOM_IN_THE_TAIL)
        conformal *= max(1, wanted / known)
        student = self.scale * stats.t.isf(tail, self.degrees_of_freedom)
        return float(student + self.trust_in_ranks * (conformal - student))


def fit_errors(sizes: np.ndarray, sample_weight: np.ndarray, prior: ErrorPrior) -> Errors:
    """Sum up the errors. ``sample_weight`` is how much each row counts."""
    order, count = np.argsort(sizes), float(sample_weight.sum())
    sizes = sizes * math.sqrt(1 + prior.fitted_rows / count)
    usual = np.quantile(sizes, _USUAL_QUANTILE) / stats.halfnorm.ppf(_USUAL_QUANTILE)
    # Where most errors are zero, the rest are no outliers.
    squares = sample_weight @ np.square(sizes.clip(0, _LARGEST_ERROR * max(usual, sizes.mean())))
    scale = math.sqrt((squares + prior.rows * prior.scale**2) / (count + prior.rows))
    trust = count / (count + prior.rows_for_a_quantile)
    return Errors(sizes[order], sample_weight[order], scale, count + prior.rows, trust)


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
    sample_weight: np.ndarray
    is_cross_fitted: bool
    novelty: np.ndarray

    @property
    def spread(self) -> Spread:
        return Spread(self.centre, self.deviation, np.zeros(len(self.y)))


def weigh_errors(
    record: HeldOutTargets, tamed: np.ndarray, warp: Warp, prior: ErrorPrior
) -> Errors:
    """A few wild targets are misses like any other, but do not set the scale of the rest."""
    as_given, as_tamed = (
        fit_errors(np.abs(warp(y) - record.centre) / record.deviation, record.sample_weight, prior)
        for y in (record.y, tamed)
    )
    return replace(as_given, scale=as_tamed.scale)


@part
class PoolSample:
    """Some rows of the pool: their predictions, and the fields of their ``Spread``."""

    predicted: np.ndarray
    spread: np.ndarray


@part
class RegressionCalibration:
    """All that a regressor's held-out rows settle."""

    forecaster: Forecaster
    errors: Errors
    novelty: Novelty
    threshold: NoveltyThreshold
    record: HeldOutTargets
    # The targets' deviation, which a few wild ones do not set.
    target_spread: float
    # The members that earned no share.
    dismissed: list[str]
    pool: PoolSample | None = None
    # The share of its held-out error that the model does not make on the rows that it learned.
    overfit: float | None = None

    def answer(self, committee: Committee, rows: Inputs, request: Request) -> RegressionAnswer:
        """Answer some rows that have no empty cell."""
        forecaster, by_distance = self.forecaster, self.forecaster.variance is not None
        outputs = committee(rows, False, request.novelty or (by_distance and not request.is_plain))
        if by_distance and request.is_plain:
            return RegressionAnswer(forecaster.bounded(outputs.scores[forecaster.leader][:, 0]))
        forecast = forecaster(outputs, excess := forecaster.excess(outputs))
        found = RegressionAnswer(forecaster.prediction(outputs, forecast))
        if rows.loss is not None:
            forecast = self.widened(forecast, rows.loss)
        if request.novelty:
            found = found._replace(novelty=self.novelty(outputs.distances))
        if level := request.confidence_level:
            found = found._replace(
                interval=self.interval(found.mean, self.spread(forecast, excess), level)
            )
        if request.parts:
            total, aleatoric = self.deviations(forecast, excess)
            found = found._replace(total=total, aleatoric=aleatoric)
        return found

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
        margin = Regression.margin_of_a_trend * self.target_spread * np.sqrt(excess)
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


@one_blas_thread()
def calibrate_intervals(
    committee: Committee, out_of_fold: Outputs, sample: Sample, recipe: Recipe
) -> RegressionCalibration:
    """Settle all on the held-out rows' forecasts and distances."""
    folds, weights = sample.folds, sample.folds.sample_weight()
    forecaster = fit_forecaster(committee, out_of_fold, sample, recipe.prior)
    excess = np.zeros(len(weights))
    if forecaster.ranges:
        excess = held_out_excess(out_of_fold.numbers, forecaster.warp(sample.y), folds)
    forecast = forecaster(out_of_fold, excess)
    predicted = forecaster.prediction(out_of_fold, forecast)
    deviation = np.sqrt(forecast.variance + SMALLEST_VARIANCE)
    novelty = fit_novelty(out_of_fold.distances, recipe.signals, len(np.unique(folds.units)))
    threshold = NoveltyThreshold(novelty(out_of_fold.distances), weights)
    record = HeldOutTargets(
        sample.given_y,
        predicted,
        forecast.centre,
        deviation,
        weights,
        not recipe.is_trained,
        threshold.scores,
    )
    errors = weigh_errors(record, sample.y, forecaster.warp, recipe.prior.errors)
    dismissed = [name for name in recipe.prior.candidates if name not in forecaster.shares]
    found = RegressionCalibration(
        forecaster, errors, novelty, threshold, record, float(sample.y.std()), dismissed
    )
    committee = committee.without(dismissed)
    if sample.origin is not None and not recipe.is_trained:
        found = replace(found, overfit=_overfit(found, committee, sample))
    return (
        found
        if sample.pool is None
        else _for_the_pool(found, committee, sample, sample.pool, recipe.prior.errors)
    )


def _overfit(calibration: RegressionCalibration, committee: Committee, sample: Sample) -> float:
    step = -(-len(sample.y) // _MOST_ROWS_ASKED_AGAIN)
    rows = Inputs(sample.X, sample.given_X).take(np.arange(0, len(sample.y), step))
    chunks = committee.in_chunks(
        lambda some: calibration.answer(committee, some, Request()).mean, rows
    )
    own, other = (
        np.abs(each - sample.given_y[::step]).sum()
        for each in (np.concatenate(chunks), calibration.record.predicted[::step])
    )
    return float(1 - own / other) if own < other else 0.0


def _for_the_pool(
    calibration: RegressionCalibration,
    committee: Committee,
    sample: Sample,
    pool: Pool,
    prior: ErrorPrior,
) -> RegressionCalibration:
    """Let each held-out error count as much as the pool has rows with a like interval."""
    forecaster, record = calibration.forecaster, calibration.record
    outputs = committee.on_all(pool.rows, by_fold=False)
    with np.errstate(over="ignore", invalid="ignore"):
        novelty = calibration.novelty(outputs.distances)
        forecast = forecaster(outputs, excess := forecaster.excess(outputs))
        predicted, spread = (
            forecaster.prediction(outputs, forecast),
            calibration.spread(forecast, excess),
        )
    if not len(rows := np.flatnonzero(are_familiar(calibration.threshold, novelty))):
        return calibration

    def place(predicted: np.ndarray, spread: Spread) -> np.ndarray:
        # The held-out rows have no margin, so none counts.
        ends = calibration.ends(spread._replace(margin=0 * spread.margin), 1)
        return np.column_stack([predicted, np.diff(forecaster.bounded(ends))])

    predicted, fields = predicted[rows], np.array(spread)[:, rows]
    own, new = place(record.predicted, record.spread), place(predicted, Spread(*fields))
    weights = matched_weights(own, record.sample_weight, new, pool.sample_weight[rows])
    record, kept = replace(record, sample_weight=weights), slice(_MOST_POOL_ROWS_KEPT)
    return replace(
        calibration,
        record=record,
        errors=weigh_errors(record, sample.y, forecaster.warp, prior),
        threshold=pool_threshold(calibration.threshold, novelty, pool.sample_weight),
        pool=PoolSample(predicted[kept], fields[:, kept]),
    )
