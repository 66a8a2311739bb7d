"""Intervals and a novelty flag for any regressor."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skuq.committee.crossfit import Training
from skuq.committee.members.wrapped import wrap_regressor
from skuq.committee.posthoc import MODEL, PostHocEstimator
from skuq.committee.regression_recipes import RegressionRecipe, regression_distances
from skuq.committee.regressor import CommitteeRegressor
from skuq.heldout.residuals import ErrorPrior
from skuq.heldout.warps import fit_warp

# Nothing is known of another's model beforehand.
_ERROR_PRIOR = ErrorPrior(scale=1, rows=0, rows_for_a_quantile=20, fitted_rows=4)
# A forest does not follow a trend beyond a column's range at all, so much of it is in doubt.
_DOUBT_IN_A_TREND = 0.5


class PostHocRegressor(CommitteeRegressor, PostHocEstimator):
    """Give any regressor intervals that hold, a novelty flag and an assessment.

    An unfitted regressor is fitted on all rows, and once more without each fold; the held-out
    errors set the intervals. A model that is already trained is left as it is, and ``fit`` must
    then get rows that the model has never seen. The predictions are the model's own, kept within
    any bound that the targets evidently have.

    Parameters
    ----------
    estimator : regressor, skorch net or torch module
        A ``FrozenEstimator``, a fitted skorch net and a torch module count as trained. It gives
        one number for each row.
    cv : int, default=5
        The number of folds.
    missing_label : label, default=None
        A value of y, such as -1, that marks a row without a label. None and NaN always do. Such
        rows show what new rows are like, and the model never gets them.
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

    def __init__(
        self,
        estimator: Any,
        *,
        cv: int = 5,
        missing_label: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.missing_label = missing_label
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            raise ValueError("The estimator is a classifier. Wrap it in PostHocClassifier.")

    def _recipe(self, training: Training) -> tuple[Training, RegressionRecipe]:
        model, is_trained = self._model(training.given_X)
        seat = wrap_regressor(model, is_trained, training)
        if self.reader_ is None:
            training = training._replace(
                X=seat.scores, reference_X=seat.scores[training.references]
            )
        warp = fit_warp(training.y, seat.scores[:, 0])
        novelty = regression_distances(warp(training.y[training.references]), training.folds)
        recipe = RegressionRecipe(
            [], {MODEL: seat}, warp, {}, _DOUBT_IN_A_TREND, _ERROR_PRIOR, *novelty
        )
        return (
            training,
            recipe._replace(is_cross_fitted=not is_trained),
        )
