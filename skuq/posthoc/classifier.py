"""Calibrated probabilities and decisions for any classifier."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.preprocessing import scale
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import check_argument
from skuq._utils.missing import check_labels
from skuq._utils.names import listed
from skuq._utils.seeds import draw_seed
from skuq._utils.wild import tame_wild_cells
from skuq.base.classifier import encode_classes
from skuq.heldout.decisions import DecisionsMixin
from skuq.heldout.folds import Folds, make_folds
from skuq.heldout.judgement import Arrays, judge
from skuq.heldout.novelty import Signal
from skuq.heldout.pooling import PoolPrior, WeightPrior
from skuq.heldout.shares import class_counts, class_shares
from skuq.lowshot.committee import MOST_REFERENCE_ROWS
from skuq.lowshot.recipes import table_distances
from skuq.metrics.uncertainty import FROM_PROBABILITIES
from skuq.posthoc import outputs
from skuq.posthoc.estimator import PostHocEstimator

# Both scores rise with a class's probability, so no weights change which class leads. The second
# mends a model whose probabilities of 0 and 1 mean less than they say.
_WEIGHTS = {"logit": WeightPrior(0.8, spread=0.6), "probability": WeightPrior(0.1, spread=1.5)}
_CROSS_FITTED = PoolPrior(_WEIGHTS, shared_spread=0.1, degrees_of_freedom=4, lean=(1, 0.3))
_TRAINED = _CROSS_FITTED._replace(lean=(1, 0))
_WEAK_TOP_CLASS = {"logit": Signal(weight=0.3, handicap=2, smallest_spread=0.2)}
_SMALLEST_PROBABILITY = 1e-5


class PostHocClassifier(DecisionsMixin, ClassifierMixin, PostHocEstimator):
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

    _prediction_name = "proba"

    def __init__(
        self,
        estimator: Any,
        *,
        cv: int = 5,
        class_prior: Mapping[Any, float] | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.class_prior = class_prior
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit or take the model, and calibrate it. Copies of a row count once.

        Parameters
        ----------
        X : array-like
            Whatever the model takes.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row. A subject's rows stay in one fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, labels = self._start_fit(X, y)
        check_argument(
            "PostHocClassifier", "class_prior", self.class_prior, Mapping, "array-like", None
        )
        trained = outputs.trained_model(self.estimator, X)
        codes = self._encode(X, labels, trained)
        X, places, distinct = self._distinct_rows(X, codes, groups)
        codes, rng = codes[distinct.rows], np.random.RandomState(draw_seed(self.random_state))
        folds = make_folds(codes, distinct.units, self.cv, rng)

        self.fold_estimators_: list[Any] = []
        self.keeps_labels_ = trained is not None and self.class_prior is None
        if trained is None:
            scores = self._cross_fit(X, folds)
        else:
            self.estimator_, scores = trained, self._scores(trained, X)
            folds = folds._replace(held_out=np.ones(len(codes), bool))
        seats, signals = table_distances(folds) if self.places_ else ({}, {})
        references = folds.spread_subset(MOST_REFERENCE_ROWS, rng)
        distances = self._fit_distances(tame_wild_cells(places, codes), folds, references, seats)
        if folds.held_out.any() or not signals:
            signals = signals | _WEAK_TOP_CLASS

        counts = class_counts(codes, len(self.classes_))
        judgement, held_out = judge(
            scores,
            distances,
            folds,
            _CROSS_FITTED if trained is None else _TRAINED,
            signals,
            class_shares(self.class_prior, self.classes_, counts),
            self._own_labels(X, scores) if self.keeps_labels_ else None,
            is_cross_fitted=trained is None,
        )
        self.held_out_scores_, self.judgement_ = held_out[distinct.stand_in], judgement
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return self._predict(X, ["proba"])["proba"]

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label or, for a trained model, its own.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        codes = self._predict(X, ["label"])["label"]
        return self.classes_[codes]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of right predictions.

        Parameters
        ----------
        X, y : array-like
            Rows like those given to ``fit``, and their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The accuracy.
        """
        check_labels(y)
        return super().score(X, y, sample_weight)

    def _measures(self) -> tuple[str, ...]:
        return "novelty", "entropy", "max_prob"

    def _encode(self, X: Any, labels: np.ndarray, trained: Any) -> np.ndarray:
        """Settle the classes and the kind of the model's output; return the class numbers."""
        if trained is None:
            self.classes_, codes = encode_classes(labels)
            return codes
        found = outputs.raw_outputs(trained, X)
        self.gives_probabilities_ = outputs.are_probabilities(found, trained)
        width, present = max(found.shape[1], 2), np.unique(labels)
        if not outputs.is_network(trained):
            self.classes_ = np.asarray(trained.classes_)
        else:
            self.classes_ = present if len(present) == width else np.arange(width)
        codes = pd.Index(self.classes_).get_indexer(labels)
        if (codes < 0).any():
            raise ValueError(
                f"y holds {labels[codes < 0].tolist()[0]!r}, but the model's {width} classes are "
                f"{listed(self.classes_, 10)}."
            )
        return codes

    def _cross_fit(self, X: Any, folds: Folds) -> Arrays:
        # A skorch net learns class numbers, and anything else the labels themselves.
        y = folds.y if outputs.is_network(self.estimator) else self.classes_[folds.y]
        self.estimator_, self.fold_estimators_, found = self._fit_copies(
            X, y, folds, outputs.raw_outputs
        )
        self.gives_probabilities_ = outputs.are_probabilities(found, self.estimator_)
        return self._to_scores(found)

    def _scores(self, model: Any, X: Any) -> Arrays:
        return self._to_scores(outputs.raw_outputs(model, X))

    def _to_scores(self, found: np.ndarray) -> Arrays:
        logits = outputs.to_logits(found, self.gives_probabilities_, _SMALLEST_PROBABILITY)
        return {"logit": logits, "probability": softmax(logits, axis=1)}

    def _own_labels(self, X: Any, scores: Arrays) -> np.ndarray:
        if outputs.is_network(self.estimator_):
            return scores["logit"].argmax(axis=1)
        return pd.Index(self.classes_).get_indexer(self.estimator_.predict(X))

    def _predict(self, X: Any, names: Collection[str]) -> Arrays:
        check_is_fitted(self)
        judgement, scores = self.judgement_, self._scores(self.estimator_, X)
        proba = softmax(judgement.pool(scores) + judgement.log_prior, axis=1)
        found = {name: measure(proba) for name, measure in FROM_PROBABILITIES.items()}
        found["proba"] = proba
        if "label" in names:
            found["label"] = (
                self._own_labels(X, scores) if self.keeps_labels_ else proba.argmax(axis=1)
            )
        if "place" in names or "novelty" in names:
            places = self.places_(X) if self.places_ else proba
        if "place" in names:
            found["place"] = scale(places)
        if "p_values" in names or "novelty" in names:
            by_fold = [self._scores(each, X) for each in self.fold_estimators_]
            by_fold = by_fold or [scores] * self.n_folds_
        if "p_values" in names:
            logits = np.stack([judgement.pool(each) for each in by_fold])
            found["p_values"] = judgement.sets.p_values(log_softmax(logits, axis=2))
        if "novelty" in names:
            found["novelty"] = judgement.novelty_of(by_fold, self._distances(places))
        return found
