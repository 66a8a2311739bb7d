"""Intervals and a novelty flag for any regressor."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, is_classifier
from sklearn.preprocessing import scale
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skuq._utils.parts import part
from skuq._utils.seeds import draw_seed
from skuq._utils.wild import tame_wild_cells, tame_wild_targets
from skuq.heldout.folds import make_regression_folds
from skuq.heldout.intervals import MEASURES, IntervalsMixin
from skuq.heldout.judgement import Arrays
from skuq.heldout.reach import fit_reach, held_out_reach
from skuq.heldout.residuals import ErrorPrior, Forecast, judge_residuals
from skuq.heldout.warps import fit_warp
from skuq.lowshot.committee import MOST_REFERENCE_ROWS
from skuq.lowshot.regression_recipes import regression_distances
from skuq.posthoc import outputs
from skuq.posthoc.estimator import PostHocEstimator

# Nothing is known of another's model beforehand.
_ERROR_PRIOR = ErrorPrior(scale=1, rows=0, rows_for_a_quantile=20, fitted_rows=4)
# Of a row at the usual distance from the others, this share of the variance is due to distance.
_SHARE_OF_DOUBT = 0.3
# A forest does not follow a trend beyond a column's range at all, so much of it is in doubt.
_DOUBT_IN_A_TREND = 0.5


@part
class Spread:
    """How the variance of the warped error grows with a row's distance from the training rows."""

    usual_variance: float
    usual_distance: float
    target_variance: float

    def __call__(self, centre: np.ndarray, distance: np.ndarray, reach: np.ndarray) -> Forecast:
        noise = np.full(len(centre), (1 - _SHARE_OF_DOUBT) * self.usual_variance)
        doubt = _SHARE_OF_DOUBT * self.usual_variance * np.exp(distance) / self.usual_distance
        doubt += _DOUBT_IN_A_TREND**2 * self.target_variance * reach
        return Forecast(centre, noise + doubt, noise)


class PostHocRegressor(IntervalsMixin, RegressorMixin, PostHocEstimator):
    """Give any regressor intervals that hold, a novelty flag and an assessment.

    An unfitted regressor is fitted on all rows, and once more without each fold; the held-out
    errors set the intervals. A model that is already trained is left as it is, and ``fit`` must
    then get rows that the model has never seen. The predictions are always the model's own.

    Parameters
    ----------
    estimator : regressor, skorch net or torch module
        A ``FrozenEstimator``, a fitted skorch net and a torch module count as trained. It gives
        one number for each row.
    cv : int, default=5
        The number of folds.
    random_state : int or RandomState, default=None
        Fixes the folds.

    Attributes
    ----------
    estimator_ : object
        The model that predicts.
    measures_ : tuple of str
        What ``predict_uncertainty`` offers.
    held_out_predictions_ : ndarray of shape (n_samples,)
        Each row's prediction by a model that never saw it.
    held_out_scores_ : ndarray of shape (n_samples,)
        The chance of an error as large as that prediction's.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import RidgeCV
    >>> from skuq import PostHocRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PostHocRegressor(RidgeCV(), random_state=0).fit(X[:80], y[:80])
    >>> low, high = model.predict_interval(X[80:], confidence_level=0.9).T
    >>> bool(((low <= y[80:]) & (y[80:] <= high)).mean() > 0.85)
    True
    """

    _prediction_name = "mean"

    def __init__(
        self,
        estimator: Any,
        *,
        cv: int = 5,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit or take the model, and measure its errors. Copies of a row count once.

        Parameters
        ----------
        X : array-like
            Whatever the model takes.
        y : array-like of shape (n_samples,)
            The targets.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row. A subject's rows stay in one fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, given = self._start_fit(X, y)
        if hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            raise ValueError("The estimator is a classifier. Wrap it in PostHocClassifier.")
        given = check_array(given, ensure_2d=False, dtype=np.float64, input_name="y")
        X, places, distinct = self._distinct_rows(X, given, groups)
        targets, rng = given[distinct.rows], np.random.RandomState(draw_seed(self.random_state))
        folds = make_regression_folds(targets, distinct.units, self.cv, rng)
        if (trained := outputs.trained_model(self.estimator, X)) is None:
            self.estimator_, _, predicted = self._fit_copies(X, targets, folds, outputs.predictions)
        else:
            self.estimator_, predicted = trained, outputs.predictions(trained, X)

        targets = tame_wild_targets(places, targets)
        warp = fit_warp(targets, predicted)
        warped, centre = warp(targets), warp(predicted)
        # Of input that has no places, only the prediction can be unusual.
        places = tame_wild_cells(places, targets) if self.places_ else predicted[:, None]
        references = folds.spread_subset(MOST_REFERENCE_ROWS, rng)
        seats, signals = regression_distances(warped[references], folds)
        distances = self._fit_distances(places, folds, references, seats)
        self.reach_ = fit_reach(places, warped)
        distance = distances["relevant"]
        usual_distance = float(np.exp(distance).mean())
        self.spread_ = Spread(
            float(np.square(warped - centre).mean()), usual_distance, float(warped.var())
        )
        forecast = self.spread_(centre, distance, held_out_reach(places, warped, folds))
        judgement = judge_residuals(
            targets,
            predicted,
            forecast,
            warp,
            distances,
            folds,
            _ERROR_PRIOR,
            signals,
            trained is None,
        )
        self.held_out_predictions_ = predicted[distinct.stand_in]
        self.held_out_scores_ = judgement.chances(given, distinct.stand_in)
        self.judgement_ = judgement
        return self

    def _measures(self) -> tuple[str, ...]:
        return MEASURES

    def _predict(self, X: Any, names: Collection[str]) -> Arrays:
        check_is_fitted(self)
        judgement, mean = self.judgement_, outputs.predictions(self.estimator_, X)
        if set(names) == {"mean"}:
            return {"mean": mean}
        places = self.places_(X) if self.places_ else mean[:, None]
        if set(names) == {"place"}:
            return {"place": scale(places)}
        distances = self._distances(places)
        distance = np.mean([each["relevant"] for each in distances], axis=0)
        reach = self.reach_(places)
        forecast = self.spread_(judgement.warp(mean), distance, reach)
        novelty = judgement.novelty.of_folds(distances)
        return judgement.summarise(forecast, reach) | {"mean": mean, "novelty": novelty}
