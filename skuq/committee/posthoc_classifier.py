"""Calibrated probabilities and decisions for any classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from skuq._utils.constraints import check_argument
from skuq._utils.names import listed
from skuq._utils.sklearn_private import take_rows
from skuq.committee.classifier import CommitteeClassifier
from skuq.committee.crossfit import Committee, Training
from skuq.committee.inputs import Inputs
from skuq.committee.members.wrapped import fitted_copy_of, is_network, raw_outputs, wrap_classifier
from skuq.committee.posthoc import MODEL, PostHocEstimator
from skuq.committee.recipes import Recipe, table_distances
from skuq.heldout.growth import share_of_errors_to_gain
from skuq.heldout.judgement import Arrays
from skuq.heldout.weights import WeightPrior, WeightsPrior
from skuq.novelty.signals import Signal

# Both scores rise with a class's probability, so no weights change which class leads. The second
# mends a model whose probabilities of 0 and 1 mean less than they say.
_WEIGHTS = {MODEL: WeightPrior(0.8, spread=0.6), "probability": WeightPrior(0.1, spread=1.5)}
_CROSS_FITTED = WeightsPrior(_WEIGHTS, shared_spread=0.1, degrees_of_freedom=4, lean=(1, 0.3))
_TRAINED = _CROSS_FITTED._replace(lean=(1, 0))
_WEAK_TOP_CLASS = {MODEL: Signal(weight=0.3, handicap=2, smallest_spread=0.2)}
_SMALLEST_PROBABILITY = 1e-5


class PostHocClassifier(CommitteeClassifier, PostHocEstimator):
    """Give any classifier calibrated probabilities, label sets, a novelty flag and decisions.

    An unfitted classifier is fitted on all rows, and once more without each fold; the held-out
    rows calibrate it. A model that is already trained is left as it is and keeps its predicted
    labels. ``fit`` must then get rows that the model has never seen.

    Parameters
    ----------
    estimator : classifier, skorch net or torch module
        A ``FrozenEstimator``, a fitted skorch net and a torch module count as trained. A
        module's outputs are in the order of the sorted labels.
    cv : int, default=5
        The number of folds.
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
    measures_ : tuple of str
        What ``predict_uncertainty`` offers.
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

    def __init__(
        self,
        estimator: Any,
        *,
        cv: int = 5,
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

    def _measures(self) -> tuple[str, ...]:
        return "novelty", "entropy", "max_prob"

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        """A trained model settles the classes, which need not all be in y."""
        model, is_trained = self._model(inputs.given)
        if not is_trained:
            return super()._encode_target(inputs, y)
        if is_network(model):
            width = max(raw_outputs(model, take_rows(inputs.given, [0, 1])).shape[1], 2)
            self.classes_ = present if len(present := np.unique(y)) == width else np.arange(width)
        else:
            self.classes_ = np.asarray(model.classes_)
        codes = pd.Index(self.classes_).get_indexer(y)
        if (codes < 0).any():
            raise ValueError(
                f"y holds {y[codes < 0].tolist()[0]!r}, but the model's {len(self.classes_)} "
                f"classes are {listed(self.classes_, 10)}."
            )
        return codes

    def _recipe(self, training: Training) -> tuple[Training, Recipe]:
        (model, is_trained), folds = self._model(training.given_X), training.folds
        self.keeps_labels_ = is_trained and self.class_prior is None and not self.costs
        seat = wrap_classifier(model, is_trained, training, _SMALLEST_PROBABILITY)
        if is_trained:
            folds = folds._replace(held_out=np.ones(len(folds.y), bool))
        distances, signals = table_distances(folds) if self.reader_ else ({}, {})
        if folds.held_out.any() or not signals:
            signals = signals | _WEAK_TOP_CLASS
        prior = _TRAINED if is_trained else _CROSS_FITTED
        recipe = Recipe([], {MODEL: seat}, prior, distances, signals, not is_trained)
        return training._replace(folds=folds), recipe

    def _share_to_gain(self, training: Training, recipe: Recipe, held_out: Arrays) -> float:
        def probe(learned: np.ndarray, judged: np.ndarray) -> np.ndarray:
            model = fitted_copy_of(self.estimator, training, np.flatnonzero(learned))
            rows = take_rows(training.given_X, np.flatnonzero(judged))
            return replace(self._member().whole, model=model)(rows).argmax(axis=1)

        predicted = held_out[MODEL].argmax(axis=1)
        try:
            return share_of_errors_to_gain(probe, predicted, training.folds)
        except ValueError:
            # The model's own settings, such as its neighbours or folds, ask for more rows.
            return share_of_errors_to_gain(None, predicted, training.folds)

    def _terms(self, scores: Arrays) -> Arrays:
        return scores | {"probability": softmax(scores[MODEL], axis=-1)}

    def _own_labels(self, committee: Committee, X: Any, scores: Arrays) -> np.ndarray | None:
        if not self.keeps_labels_:
            return None
        member: Any = committee.members[MODEL]
        if is_network(member.whole.model):
            return scores[MODEL].argmax(axis=1)
        return pd.Index(self.classes_).get_indexer(member.whole.model.predict(X))
