"""A committee's predictions of numbers, and its intervals."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.missing import without_the_pool
from skuq._utils.threads import one_blas_thread
from skuq.active.experiments import (
    Outlook,
    as_tried,
    check_goal,
    goal_signs,
    keep_tried,
    pick_experiments,
)
from skuq.active.picks import doubtful_picks
from skuq.committee.crossfit import Committee, Recipe, cross_fit
from skuq.estimators.base import CommitteeEstimator
from skuq.estimators.several import Fitter, fit_each, has_several
from skuq.explanation.reasons import Reasons, reasons_for_numbers
from skuq.heldout.decisions import RegressionDecisions, Request
from skuq.heldout.intervals import RegressionCalibration, calibrate_intervals
from skuq.heldout.regression_assessment import TargetsAssessment, assess_errors
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.sample.labels import Split, split_labels
from skuq.sample.preparation import Sample, flat, prepare
from skuq.sample.rows import Inputs

# Makes the recipe for one target's sample.
MakeRecipe = Callable[[Sample], Recipe]


class CommitteeRegressor(RegressorMixin, CommitteeEstimator):
    """One member leads, and the others draw its forecast towards their own.

    With several targets, it reads the rows once and holds a copy of itself for each.
    """

    missing_label: Any
    _measures = "total", "epistemic", "aleatoric", "novelty"

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the members, and calibrate them on held-out rows. Near-copies count once.

        Parameters
        ----------
        X : array-like
            For a low-shot estimator: a table, which may have empty cells, categories and dates;
            images of shape (N, H, W), (N, C, H, W) or (N, H, W, C); or whatever its ``encoder``
            takes. For a post-hoc estimator: whatever its model takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, in their own units. A skewed target needs no logarithm. None, NaN or
            ``missing_label`` marks one that a row lacks. A row that lacks all is part of the pool.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        seed = self._start_fit()
        if has_several(y):
            fit_each(self, X, y, groups, seed)
            self.held_out_predictions_ = np.column_stack(
                [each.held_out_predictions_ for each in self._models]
            )
            return self
        split = split_labels(y, self.missing_label, np.random.RandomState(seed))
        return self._fit_one(
            self._read_training(X, split), split, groups, self._cv, seed, self._recipe
        )

    def _fit_one(
        self, rows: Inputs, split: Split, groups: Any, cv: Any, seed: int, make: MakeRecipe
    ) -> Self:
        y = check_array(
            column_or_1d(split.y, warn=True), ensure_2d=False, dtype=float, input_name="y"
        )
        sample = prepare(rows, y, split, groups, cv, seed)
        recipe = make(sample)
        committee, out_of_fold = cross_fit(recipe, sample)
        calibration = calibrate_intervals(committee, out_of_fold, sample, recipe)
        self.tried_ = keep_tried(committee, out_of_fold, sample)
        return self._keep_calibrated(sample, committee, calibration)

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

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the targets' variance that the predictions explain.

        Parameters
        ----------
        X, y : array-like
            Rows like those given to ``fit``, and their targets. One that a row lacks is not
            counted.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            R², or its mean over several targets.
        """
        predicted, scores = self.predict(X), []
        targets = np.asarray(y, dtype=object).reshape(len(predicted), -1)
        for own, said in zip(targets.T, flat(predicted).T, strict=True):
            truth, said, weights = without_the_pool(own, self.missing_label, said, sample_weight)
            scores.append(r2_score(truth, said, sample_weight=weights))
        return float(np.mean(scores))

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
        fields = found.mean, found.total, low, high, found.novelty, found.novelty > threshold
        return RegressionDecisions(*fields)._named(getattr(self, "target_names_", None))

    def assess(self, confidence_level: float = 0.9) -> Any:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        confidence_level : float, default=0.9
            The level of the intervals whose width is reported.

        Returns
        -------
        RegressionAssessment or TargetsAssessment
            The errors, the intervals' width and suspect targets; with several targets, those of
            each. It prints as a scorecard.
        """
        check_is_fitted(self)
        check_argument("assess", "confidence_level", confidence_level, FRACTION)
        found = [
            assess_errors(each.calibration_, confidence_level, each.held_out_scores_, each.remarks_)
            for each in self._models
        ]
        return (
            found[0]
            if len(found) == 1
            else TargetsAssessment(dict(zip(self.target_names_, found, strict=True)))
        )

    def suggest_labels(self, X_pool: ArrayLike, n: int, goal: Any = None) -> np.ndarray:
        """Choose the rows whose targets would teach the model most, or the next experiments.

        Before ``fit``, it chooses rows that cover the pool, whatever the goal.

        Parameters
        ----------
        X_pool : array-like
            Unlabelled rows like those given to ``fit``.
        n : int
            How many to choose. Copies of a row, and rows that the model has learned, are never
            chosen, so a small pool may give fewer.
        goal : {"max", "min"}, dict or list, default=None
            Choose the rows that promise most to beat the highest or the lowest target so far. Of
            several targets, each counts alike, in its own deviations. A dict by the targets' names
            gives each its own goal and ignores the rest; a list does so by position, with None to
            ignore one. By default, the model learns most about all of them.

        Returns
        -------
        ndarray of int
            Positions in ``X_pool``, the best first.
        """
        check_argument("suggest_labels", "n", n, COUNT)
        check_goal(goal)
        if not self.__sklearn_is_fitted__():
            return self._first_picks(X_pool, n)
        signs = goal_signs(goal, getattr(self, "target_names_", None))
        models = [self._models[each] for each in np.flatnonzero(signs)]
        places, rows = self._unlearned(X_pool, models)
        if not len(places):
            return places
        if goal is None:
            return places[doubtful_picks([each._predictor for each in models], rows, n)]
        if not all(each.tried_ for each in models):
            raise ValueError(
                "goal needs the training rows, and this model kept none. Fit it again."
            )
        known = self.targets_[:, signs != 0] if len(signs) > 1 else self.tried_.y[:, None]
        with one_blas_thread():
            outlooks = [
                Outlook(each.tried_, as_tried(each._predictor, rows), sign)
                for each, sign in zip(models, signs[signs != 0], strict=True)
            ]
            return places[pick_experiments(outlooks, known, n)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _reasons(self, decisions: Any, rates: dict[str, Any]) -> tuple[Reasons, list[Any]]:
        return partial(reasons_for_numbers, decisions), [()] * len(self._models)

    def _recipe(self, sample: Sample) -> Recipe:
        raise NotImplementedError

    def _recipes(self, rows: Inputs, Y: np.ndarray) -> tuple[list[MakeRecipe], bool]:
        """Return what makes each of several targets' recipe, and whether all wrap one model."""
        return [self._recipe] * Y.shape[1], False

    def _keep_calibrated(
        self, sample: Sample, committee: Committee, calibration: RegressionCalibration
    ) -> Self:
        origin, original = sample.origin, sample.origin.distinct.original
        self.held_out_predictions_ = origin.spread(calibration.record.predicted)
        self.held_out_scores_ = origin.split.spread(calibration.chances(origin.y, original))
        return self._keep(
            sample,
            committee.without(calibration.dismissed),
            calibration,
            calibration.record.novelty,
        )

    def _fitters(self, rows: Inputs, Y: np.ndarray, names: list[str]) -> tuple[list[Fitter], bool]:
        makers, is_joint = self._recipes(rows, Y)
        return [partial(copy.copy(self)._fit_one, make=each) for each in makers], is_joint
