"""Intervals and a novelty flag for any regressor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from skuq.committee.crossfit import Committee, Training
from skuq.committee.inputs import Inputs
from skuq.committee.members.outputs import JointModel, target_tags
from skuq.committee.members.wrapped import Wrapped, is_network, wrap_regressor
from skuq.committee.multi_regressor import MultiTargetRegressor
from skuq.committee.posthoc import MODEL, PostHocEstimator
from skuq.committee.regression_recipes import RegressionRecipe, regression_distances
from skuq.heldout.copies import Distinct
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Opinions
from skuq.heldout.residuals import ErrorPrior
from skuq.heldout.warps import fit_warp

# Nothing is known of another's model beforehand.
_ERROR_PRIOR = ErrorPrior(scale=1, rows=0, rows_for_a_quantile=20, fitted_rows=4)
# A forest does not follow a trend beyond a column's range at all, so much of it is in doubt.
_DOUBT_IN_A_TREND = 0.5


class _Share(NamedTuple):
    """One target's part in a joint model, while it is fitted."""

    joint: JointModel
    column: int
    # The training rows' positions among the labelled ones.
    rows: Any = None


class PostHocRegressor(MultiTargetRegressor, PostHocEstimator):
    """Give any regressor intervals that hold, a novelty flag and an assessment.

    An unfitted regressor is fitted on all rows, and once more without each fold; the held-out
    errors set the intervals. A model that is already trained is left as it is, and ``fit`` must
    then get rows that the model has never seen. The predictions are the model's own, kept within
    any bound that the targets evidently have.

    Of several targets, a regressor that can learn all at once does so, unless a row lacks some.
    Otherwise a clone learns each.

    Parameters
    ----------
    estimator : regressor, skorch net or torch module
        A ``FrozenEstimator``, a fitted skorch net and a torch module count as trained. It gives
        one number for each row and target.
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
        The model that predicts, if there is one for all targets.
    estimators_ : list of PostHocRegressor
        Only with several targets: each one's own, which takes the same X.
    target_names_ : list of str
        Only with several targets: the names of y's columns, or their positions.
    measures_ : tuple of str
        What ``predict_uncertainty`` offers.
    held_out_predictions_ : ndarray of y's shape
        Each row's prediction by a model that never saw it.
    held_out_scores_ : ndarray of y's shape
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

    _share: _Share | None = None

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

    def _member(self) -> Any:
        if not self._has_several_targets:
            return super()._member()
        if not self.is_joint_:
            raise AttributeError("Each target has a model of its own: see estimators_.")
        return self.estimators_[0]._member()

    def _unfitted_models(self, labelled: Inputs, Y: np.ndarray) -> list[Any]:
        models = super()._unfitted_models(labelled, Y)
        model, is_trained = self._model(labelled.given)
        is_complete = not np.isnan(Y).any()
        if is_network(model) and not (is_trained or is_complete):
            raise ValueError(
                "A network learns all targets at once, and some rows of y lack some. Leave those "
                "rows out, or train it first."
            )
        self.is_joint_ = (
            is_trained or is_network(model) or (is_complete and target_tags(model).multi_output)
        )
        joint = JointModel(model, is_trained, Y)
        for column, each in enumerate(models):
            if self.is_joint_:
                each._share = _Share(joint, column)
            elif not target_tags(model).single_output:
                own = Y[~np.isnan(Y[:, column])][:, [column]]
                each._share = _Share(JointModel(model, False, own), 0)
        return models

    def _make_folds(self, y: np.ndarray, distinct: Distinct, rng: np.random.RandomState) -> Folds:
        if self._share:
            self._share = self._share._replace(rows=distinct.rows)
            # With the same folds, the targets share the folds' models.
            y = y if self._share.joint.is_trained else self._share.joint.targets[distinct.rows, 0]
        return super()._make_folds(y, distinct, rng)

    def _seat(self, training: Training) -> tuple[Wrapped, bool]:
        """Also return whether the model was trained already."""
        if share := self._share:
            del self._share
            return share.joint.seat(training, share.rows, share.column), share.joint.is_trained
        model, is_trained = self._model(training.given_X)
        return wrap_regressor(model, is_trained, training), is_trained

    def _read_for_each(self, X: Any, models: Sequence[Any], with_numbers: bool) -> list[Inputs]:
        inputs = self._read(X, with_numbers and self.reader_ is not None)
        if self._has_several_targets and self.is_joint_:
            inputs = inputs._replace(given=self._member().whole.all_of(inputs.given))
        if with_numbers and self.reader_ is None:
            return [each._as_new(inputs) for each in models]
        return [inputs] * len(models)

    def _as_new(self, inputs: Inputs) -> Inputs:
        numbers = inputs.numbers if self.reader_ else self._member().whole(inputs.given)
        return Inputs(numbers, inputs.given)

    def _as_tried(self, inputs: Inputs) -> np.ndarray:
        return np.hstack([super()._as_tried(inputs), self._member().whole(inputs.given)])

    def _tried_rows(self, training: Training, committee: Committee, found: Opinions) -> np.ndarray:
        """The model's prediction is one more column, which counts as much as it explains."""
        return np.hstack([training.reference_X, found.scores[MODEL][training.references]])

    def _recipe(self, training: Training) -> tuple[Training, RegressionRecipe]:
        seat, is_trained = self._seat(training)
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
