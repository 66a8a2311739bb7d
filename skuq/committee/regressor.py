"""A committee's predictions of a number, and its intervals."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.wild import tame_wild_targets
from skuq.committee.crossfit import Committee, Seen, Training, cross_fit
from skuq.committee.estimator import FALSE_ALARM_RATE, CommitteeEstimator, Request
from skuq.committee.experimenting import Experimenting
from skuq.committee.experiments import Tried
from skuq.committee.fresh_pool import fresh_pool
from skuq.committee.inputs import Inputs
from skuq.committee.pool import Split
from skuq.committee.regression_recipes import RegressionRecipe
from skuq.heldout.bounds import evident_bounds
from skuq.heldout.copies import Distinct
from skuq.heldout.decisions import RegressionDecisions
from skuq.heldout.folds import Folds, make_regression_folds
from skuq.heldout.forecasting import Forecast, Forecaster, fit_shares, fit_variance
from skuq.heldout.judgement import Arrays, Opinions
from skuq.heldout.ranges import fit_ranges, held_out_excess
from skuq.heldout.regression_assessment import RegressionAssessment, assess_errors
from skuq.heldout.regression_pool import PoolAnswers, describe_pool
from skuq.heldout.residuals import RegressionJudgement, Spread, judge_residuals

_MOST_ROWS_ASKED_AGAIN = 200


class Answer(NamedTuple):
    """What a committee says of some rows. What was not needed is None."""

    mean: np.ndarray
    novelty: Any = None
    interval: Any = None
    total: Any = None
    aleatoric: Any = None
    # With the interval: (rows, 3), the fields of its Spread.
    spread: Any = None

    @property
    def epistemic(self) -> np.ndarray:
        return np.sqrt((self.total - self.aleatoric) * (self.total + self.aleatoric))


class CommitteeRegressor(Experimenting, RegressorMixin, CommitteeEstimator):
    """One member leads, and the others draw its forecast towards their own."""

    judgement_: RegressionJudgement
    _prediction_name = "mean"

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the prediction and, if asked, its standard deviation.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        return_std : bool, default=False
            Whether to return the deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The prediction.
        std : ndarray of the same shape
            Only with ``return_std=True``. For a skewed target, it is the mean of the deviations
            upwards and downwards, which :meth:`predict_interval` keeps apart.
        """
        found = self._answer(X, Request(parts=return_std))
        return (found.mean, found.total) if return_std else found.mean

    def predict_interval(self, X: ArrayLike, confidence_level: float = 0.9) -> np.ndarray:
        """Return each row's interval, scaled by the errors on held-out rows.

        It always holds the prediction. :ref:`intervals` states what is promised.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level : float, default=0.9
            How often an interval should hold the true value.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and upper ends. The level holds for each target on its own.
        """
        check_argument("predict_interval", "confidence_level", confidence_level, FRACTION)
        return self._answer(X, Request(confidence_level=confidence_level)).interval

    def predict_decisions(
        self,
        X: ArrayLike,
        confidence_level: float = 0.9,
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> RegressionDecisions:
        """Return the predictions, the intervals and the flags, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level, false_alarm_rate : float
            As in :meth:`predict_interval` and :meth:`predict_novel`.

        Returns
        -------
        RegressionDecisions
            A named tuple of ``prediction``, ``std``, ``low``, ``high``, ``novelty`` and ``novel``.
        """
        check_argument("predict_interval", "confidence_level", confidence_level, FRACTION)
        threshold = self.novelty_threshold(false_alarm_rate)
        found = self._answer(X, Request(True, True, confidence_level, None, false_alarm_rate))
        low, high = np.moveaxis(found.interval, -1, 0)
        novelty = found.novelty
        return RegressionDecisions(found.mean, found.total, low, high, novelty, novelty > threshold)

    def _assess(self, confidence_level: float) -> RegressionAssessment:
        check_is_fitted(self)
        check_argument("assess", "confidence_level", confidence_level, FRACTION)
        scores = self.held_out_scores_
        return assess_errors(self.judgement_, confidence_level, scores, self._remarks())

    def _fit_inputs(
        self, every_row: Inputs, given_y: np.ndarray, split: Split, groups: Any, seed: int
    ) -> Self:
        super()._fit_inputs(every_row, given_y, split, groups, seed)
        if self.judgement_.record.is_cross_fitted:
            self.judgement_ = replace(
                self.judgement_, overfit=self._overfit(every_row, given_y, split)
            )
        if pool := fresh_pool(every_row, split, groups):
            found = self._answer_read(pool.inputs)
            answers = PoolAnswers(found.mean, Spread(*found.spread.T), found.novelty, pool.evidence)
            tamed = self.judgement_.record.y.clip(self.tried_.y.min(), self.tried_.y.max())
            self.judgement_ = describe_pool(self.judgement_, answers, tamed, self._error_prior)
        return self

    def _overfit(self, every_row: Inputs, given_y: np.ndarray, split: Split) -> float:
        rows = np.arange(0, len(given_y), -(-len(given_y) // _MOST_ROWS_ASKED_AGAIN))
        learned = self._answer_in_chunks(self._as_new(every_row.take(rows)), Request()).mean
        held_out = self.held_out_predictions_[split.labelled[rows]]
        own, other = (
            np.abs(each - given_y[rows].astype(float)).sum() for each in (learned, held_out)
        )
        return float(1 - own / other) if own < other else 0.0

    def _pool(self, inputs: Inputs, n_labelled: int) -> None:
        """No member learns from the pool. It is consulted once they are fitted."""

    def _recipe(self, training: Training) -> tuple[Training, RegressionRecipe]:
        """Choose the members. An estimator may also amend the training rows."""
        raise NotImplementedError

    def _check_held_out(
        self, committee: Committee, held_out: Opinions, y: np.ndarray, forecaster: Forecaster
    ) -> None:
        """Warn of held-out errors that cannot be trusted."""

    def _read_for_each(self, X: Any, models: Sequence[Any], with_numbers: bool) -> list[Inputs]:
        """Read new rows once, for the models of some targets."""
        return [self._read(X, with_numbers)] * len(models)

    def _as_new(self, inputs: Inputs) -> Inputs:
        """Return rows that ``fit`` has read, as ``_read`` would give them."""
        return Inputs(inputs.numbers)

    def _answer_read(self, inputs: Inputs) -> Answer:
        """Answer rows that ``fit`` has read. As in a held-out row, empty cells are filled in."""
        return self._answer_in_chunks(self._as_new(inputs), Request(True, confidence_level=0.9))

    def _as_tried(self, inputs: Inputs) -> np.ndarray:
        """Return new rows as the search for experiments sees them."""
        return self._completed(inputs.numbers)

    def _tried_rows(self, training: Training, committee: Committee, found: Opinions) -> np.ndarray:
        """Return the reference rows in the same form."""
        return training.reference_X

    def _measures(self) -> tuple[str, ...]:
        return "total", "epistemic", "aleatoric", "novelty"

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return tame_wild_targets(X, y)

    def _make_folds(self, y: np.ndarray, distinct: Distinct, rng: np.random.RandomState) -> Folds:
        return make_regression_folds(y, distinct.units, self._n_folds(), rng)

    def _learn(self, training: Training) -> tuple[Committee, RegressionJudgement]:
        training, recipe = self._recipe(training._replace(given_y=training.given_y.astype(float)))
        X, y, folds, warp = training.X, training.y, training.folds, recipe.warp
        committee, held_out = cross_fit(
            training, recipe.views, recipe.members, recipe.distances, self._rows_per_chunk(X)
        )
        leader, warped = next(iter(recipe.members)), warp(y)
        variance, shares, left = None, dict[str, float](), 1.0
        if held_out.scores[leader].shape[1] == len(Forecast._fields):
            priors = recipe.shares, recipe.challengers
            shares, left = fit_shares(held_out, leader, warp, y, folds.evidence(), *priors)
        else:
            variance = fit_variance(warped - warp(held_out.scores[leader][:, 0]), held_out)
        ranges = fit_ranges(X, warped) if X.ndim == 2 else None
        doubt = recipe.doubt_in_a_trend**2 * float(warped.var())
        forecaster = Forecaster(
            warp, leader, variance, shares, left, ranges, doubt, evident_bounds(training.given_y)
        )
        self._check_held_out(committee, held_out, y, forecaster)
        excess = held_out_excess(X, warped, folds) if ranges else np.zeros(len(y))
        judgement = judge_residuals(
            y,
            training.given_y,
            held_out,
            excess,
            forecaster,
            folds,
            recipe.errors,
            recipe.signals,
            recipe.is_cross_fitted,
        )
        references, tried = training.references, self._tried_rows(training, committee, held_out)
        self.tried_ = Tried(tried, y[references], folds.units[references])
        self._error_prior = recipe.errors
        self.unseated_ = [name for name in committee.members if name not in (leader, *shares)]
        return committee.without(set(self.unseated_) - set(recipe.shares)), judgement

    def _keep_held_out(self, judgement: Any, y: np.ndarray, stand_in: np.ndarray) -> None:
        self.held_out_predictions_ = judgement.record.predicted[stand_in]
        self.held_out_scores_ = judgement.chances(y, stand_in)
        self.held_out_evidence_ = (judgement.record.evidence / np.bincount(stand_in))[stand_in]

    def _answer_chunk(self, seen: Seen, request: Request) -> Answer:
        judgement, forecaster = self.judgement_, self.judgement_.forecaster
        by_distance = forecaster.variance is not None
        opinions = self.committee_.consult(
            seen, False, request.novelty or (by_distance and not request.is_plain)
        )
        if by_distance and request.is_plain:
            return Answer(forecaster.bounded(opinions.scores[forecaster.leader][:, 0]))
        rows = seen["input"]
        excess = forecaster.ranges(rows) if forecaster.ranges else np.zeros(len(rows))
        forecast = forecaster(opinions, excess)
        found = Answer(forecaster.prediction(opinions, forecast))
        if "lost" in seen:
            forecast = judgement.widened(forecast, seen["lost"])
        if request.novelty:
            found = found._replace(novelty=judgement.novelty(opinions.distances))
        if level := request.confidence_level:
            spread = judgement.spread(forecast, excess)
            interval = judgement.interval(found.mean, spread, level)
            found = found._replace(interval=interval, spread=np.column_stack(spread))
        if request.parts:
            total, aleatoric = judgement.deviations(forecast, excess)
            found = found._replace(total=total, aleatoric=aleatoric)
        return found

    def _predict(self, X: Any, names: Collection[str]) -> Arrays:
        parts = bool({"total", "epistemic", "aleatoric"} & set(names))
        answer = self._answer(X, Request("novelty" in names, parts))
        return answer._asdict() | ({"epistemic": answer.epistemic} if parts else {})
