"""Calibrated decisions for any model: a committee of one, which takes any input."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, column_or_1d, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.constraints import check_argument, one_of
from skuq._utils.sklearn_private import HasMethods, Interval, count_rows, take_rows
from skuq.committee.crossfit import MODEL, Recipe
from skuq.committee.members.scores import columns_named, score_columns, scores_recipe
from skuq.committee.members.wrapped import (
    JointModel,
    WrapRegressor,
    is_network,
    raw_outputs,
    target_tags,
    trained_model,
)
from skuq.committee.recipes import posthoc_recipe
from skuq.committee.regression_recipes import posthoc_regression_recipe
from skuq.estimators.base import CommitteeEstimator
from skuq.estimators.classifier import CommitteeClassifier
from skuq.estimators.regressor import CommitteeRegressor, MakeRecipe
from skuq.estimators.several import Fitter
from skuq.metrics.uncertainty import offered_measures, predict_with_uncertainty
from skuq.sample.labels import Split
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs, read_scores, summarise_training

PRECOMPUTED = "precomputed"
_CALIBRATED = "novelty", "entropy", "max_prob", "total"


class PostHocEstimator(MetaEstimatorMixin, CommitteeEstimator):
    """What the two share: the user's model as the one member."""

    estimator: Any
    cv: Any

    @property
    def estimator_(self) -> Any:
        check_is_fitted(self)
        if len(self._models) > 1 and not self.is_joint_:
            raise AttributeError("Each target has a model of its own: see estimators_.")
        return self._models[0].committee_.members[MODEL].whole.model

    @property
    def measures_(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().measures_, *self._wrapped_measures]))

    @property
    def _wrapped_measures(self) -> list[str]:
        """Those that one of skuq's methods knows better than its held-out predictions can."""
        model = getattr(self, "estimator_", None)
        if not isinstance(model, BaseEstimator) or is_network(model):
            return []
        with suppress(NotFittedError):
            return [name for name in offered_measures(model) if name not in _CALIBRATED]
        return []

    def _measure(self, X: Any, names: dict[str, str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        theirs = [name for name in self._wrapped_measures if name in names]
        prediction, found = super()._measure(X, {key: names[key] for key in names.keys() - theirs})
        if theirs:
            rows = self._read(X, with_numbers=False).given
            found |= predict_with_uncertainty(self.estimator_, rows, theirs)[1]
        return prediction, {key: found[key] for key in names}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator) and not is_network(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _cv(self) -> Any:
        return self.cv

    def _check_parameters(self) -> None:
        at_least_two = Interval(Integral, 2, None, closed="left")
        check_argument(
            type(self).__name__,
            "cv",
            self.cv,
            at_least_two,
            HasMethods(["split", "get_n_splits"]),
            list,
            tuple,
        )

    def _read_training(self, X: Any, split: Split) -> Inputs:
        validate_data(self, X, split.y, skip_check_array=True)
        if (n_labels := len(column_or_1d(split.y))) < 2:
            raise ValueError(f"Found {n_labels} sample(s), and at least 2 are needed.")
        self.summariser_, rows = summarise_training(indexable(X, split.every_y)[0], split.every_y)
        return rows.in_order_of(split)

    def _read(self, X: Any, with_numbers: bool = True) -> Inputs:
        X = indexable(self._in_training_order(X))[0]
        if not count_rows(X):
            raise ValueError("X has no rows.")
        return self.summariser_(X) if with_numbers and self.summariser_ else Inputs(None, X)

    def _model(self, X: Any) -> tuple[Any, bool]:
        """Return the model to wrap, and whether it is trained already."""
        trained = trained_model(self.estimator, X)
        if trained is None and self.__sklearn_tags__().input_tags.pairwise:
            raise ValueError("A precomputed kernel cannot be split into folds by its rows.")
        return (self.estimator, False) if trained is None else (trained, True)


class PostHocClassifier(PostHocEstimator, CommitteeClassifier):
    """Give any classifier calibrated probabilities, label sets, a novelty flag and decisions.

    An unfitted classifier is fitted on all rows, and once more without each fold; the held-out
    rows calibrate it. A model that is already trained is left as it is and keeps its predicted
    labels. ``fit`` must then get rows that the model has never seen.

    It can also take another system's probabilities or scores in place of a model. It then mends
    their lean towards some classes too, which changes labels. :doc:`/other_jobs` shows how.

    Parameters
    ----------
    estimator : classifier, skorch net, torch module or "precomputed"
        A ``FrozenEstimator``, a fitted skorch net and a torch module count as trained. A
        module's outputs are in the order of the sorted labels. With "precomputed", X holds the
        scores: a column for each class, in sorted order or named as the classes, or one for two.
    cv : int, splitter or list of splits, default=5
        The number of folds, or a splitter whose test parts cover the labelled rows once. Rows that
        belong together all follow the first of them.
    class_prior : dict or sequence of float, default=None
        Each class's share of the rows to be predicted, as for :class:`LowShotClassifier`. Unlike
        calibration, this can change a trained model's labels.
    costs : dict, default=None
        What it costs to miss a case of each class, as for :class:`LowShotClassifier`.
    missing_label : label, default=None
        A value of y, such as -1, that marks a row without a label. None and NaN always do. Such
        rows show what new rows are like, and the model never gets them.
    random_state : int or RandomState, default=None
        Fixes the folds.

    Attributes
    ----------
    estimator_ : object
        The model that predicts.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of ``predict_proba``'s columns.
    estimators_, target_names_ : list
        Only with several labels for a row, as for :class:`LowShotClassifier`.
    measures_ : tuple of str
        What ``predict_uncertainty`` offers. A wrapped method of skuq's adds its own.
    held_out_scores_ : ndarray of shape (n_samples,)
        The log probability of each row's label under a model that never saw it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skuq import PostHocClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = PostHocClassifier(GaussianNB(), random_state=0).fit(X[::2], y[::2])
    >>> model.predict_accept([X[1], X[1] * 3], error_rate=0.1)
    array([ True, False])
    """

    _measures = "novelty", "entropy", "max_prob"

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        class_prior: Mapping[Any, float] | Sequence[float] | None = None,
        costs: Mapping[Any, float] | None = None,
        missing_label: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.class_prior = class_prior
        self.costs = costs
        self.missing_label = missing_label
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_argument(
            "PostHocClassifier", "class_prior", self.class_prior, Mapping, "array-like", None
        )
        check_argument("PostHocClassifier", "costs", self.costs, Mapping, None)
        if isinstance(self.estimator, str):
            check_argument("PostHocClassifier", "estimator", self.estimator, one_of(PRECOMPUTED))

    def _in_training_order(self, X: Any) -> Any:
        if isinstance(self.estimator, str) and np.ndim(X) == 1:
            has_a_name = isinstance(X, pd.Series) and isinstance(X.name, str)
            return X.to_frame() if has_a_name else np.asarray(X)[:, None]
        return super()._in_training_order(X)

    def _read_training(self, X: Any, split: Split) -> Inputs:
        if not isinstance(self.estimator, str):
            return super()._read_training(X, split)
        validate_data(self, X := self._in_training_order(X), split.y, skip_check_array=True)
        check_consistent_length(X, split.every_y)
        return read_scores(X).in_order_of(split)

    def _read(self, X: Any, with_numbers: bool = True) -> Inputs:
        if not isinstance(self.estimator, str):
            return super()._read(X, with_numbers)
        rows = read_scores(X := self._in_training_order(X))
        # A lone column cannot be mistaken for another, whatever it is called.
        if max(self.n_features_in_, rows.numbers.shape[1]) > 1:
            validate_data(self, X, reset=False, skip_check_array=True)
        return rows

    def _fitters(self, rows: Inputs, Y: np.ndarray, names: list[str]) -> tuple[list[Fitter], bool]:
        model, is_trained = self._model(rows.given)
        if is_trained or isinstance(model, str):
            outputs = (
                raw_outputs(model, take_rows(rows.given, [0, 1])) if is_trained else rows.given
            )
            if outputs.shape[1] != len(names):
                raise ValueError(
                    f"There are {outputs.shape[1]} score(s) for each row, and y has {len(names)} "
                    "labels. Each label needs one."
                )
        elif not target_tags(model).single_output:
            raise ValueError("A clone learns each label, so wrap a classifier of one label.")
        return super()._fitters(rows, Y, names)

    def _for_label(self, names: list[str], place: int) -> Self:
        model = super()._for_label(names, place)
        named = columns_named(getattr(self, "feature_names_in_", None), names)
        is_scores = isinstance(self.estimator, str)
        model.label_column_ = int(named[place]) if is_scores and named is not None else place
        return model

    def _score_columns(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if hasattr(self, "label_column_"):
            return np.arange(2), np.array([self.label_column_])
        return score_columns(getattr(self, "feature_names_in_", None), self.n_features_in_, y)

    def _trained_classes(self, rows: Inputs, y: np.ndarray) -> np.ndarray | None:
        if isinstance(self.estimator, str):
            return self._score_columns(y)[0]
        model, is_trained = self._model(rows.given)
        if not is_trained or hasattr(self, "label_column_"):
            return np.arange(2) if is_trained else None
        if not is_network(model):
            return np.asarray(model.classes_)
        width = max(raw_outputs(model, take_rows(rows.given, [0, 1])).shape[1], 2)
        return present if len(present := np.unique(y)) == width else np.arange(width)

    def _recipe(self, sample: Sample) -> Recipe:
        if isinstance(self.estimator, str):
            return scores_recipe(sample, self._score_columns(sample.given_y)[1])
        model, is_trained = self._model(sample.given_X)
        keeps_labels = is_trained and self.class_prior is None and not self.costs
        recipe = posthoc_recipe(sample, model, is_trained, keeps_labels)
        if is_trained and hasattr(self, "label_column_"):
            learner: Any = recipe.members[MODEL]
            return recipe._replace(members={MODEL: replace(learner, column=self.label_column_)})
        return recipe


class PostHocRegressor(PostHocEstimator, CommitteeRegressor):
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
    cv : int, splitter or list of splits, default=5
        The number of folds, or a splitter whose test parts cover the labelled rows once. Rows that
        belong together all follow the first of them.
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
        What ``predict_uncertainty`` offers. Around a method of skuq's, ``"epistemic"`` and
        ``"aleatoric"`` are that method's own, and ``"total"`` is calibrated.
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

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        missing_label: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.missing_label = missing_label
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.estimator, str):
            raise ValueError(
                f"estimator is {self.estimator!r}. Only PostHocClassifier takes scores."
            )
        if hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            raise ValueError("The estimator is a classifier. Wrap it in PostHocClassifier.")

    def _recipe(self, sample: Sample) -> Recipe:
        model, is_trained = self._model(sample.given_X)
        return posthoc_regression_recipe(sample, WrapRegressor(model, is_trained), is_trained)

    def _recipes(self, rows: Inputs, Y: np.ndarray) -> tuple[list[MakeRecipe], bool]:
        (model, is_trained), is_complete = self._model(rows.given), not np.isnan(Y).any()
        if is_network(model) and not (is_trained or is_complete):
            raise ValueError(
                "A network learns all targets at once, and some rows of y lack some. Leave those "
                "rows out, or train it first."
            )
        if (
            is_joint := is_trained
            or is_network(model)
            or (is_complete and target_tags(model).multi_output)
        ):
            joint = JointModel(model, is_trained, Y)
            learners = [partial(joint.learn, column) for column in range(Y.shape[1])]
        elif not target_tags(model).single_output:
            learners = [
                partial(JointModel(model, False, y[~np.isnan(y), None]).learn, 0) for y in Y.T
            ]
        else:
            return super()._recipes(rows, Y)
        make = partial(posthoc_regression_recipe, is_trained=is_trained)
        return [partial(make, learner=each) for each in learners], is_joint
