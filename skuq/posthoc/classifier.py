"""Calibrated probabilities and decisions for any classifier."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.preprocessing import scale
from sklearn.utils import Tags, column_or_1d, gen_batches, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.constraints import check_argument
from skuq._utils.missing import check_labels
from skuq._utils.names import listed
from skuq._utils.seeds import draw_seed
from skuq._utils.sklearn_private import Interval, take_rows
from skuq._utils.wild import tame_wild_cells
from skuq.base.classifier import encode_classes
from skuq.base.validation import resolve_measures
from skuq.heldout.copies import drop_copies
from skuq.heldout.decisions import DecisionsMixin
from skuq.heldout.folds import Folds, make_folds
from skuq.heldout.judgement import Arrays, judge
from skuq.heldout.novelty import Signal
from skuq.heldout.pooling import PoolPrior, WeightPrior
from skuq.heldout.shares import class_counts, class_shares
from skuq.lowshot.committee import MOST_REFERENCE_ROWS, fit_committee
from skuq.lowshot.recipes import table_distances
from skuq.posthoc import outputs
from skuq.posthoc.places import fit_places, row_keys

# Both scores rise with a class's probability, so no weights change which class leads. The second
# mends a model whose probabilities of 0 and 1 mean less than they say.
_WEIGHTS = {"logit": WeightPrior(0.8, spread=0.6), "probability": WeightPrior(0.1, spread=1.5)}
_CROSS_FITTED = PoolPrior(_WEIGHTS, shared_spread=0.1, degrees_of_freedom=4, lean=(1, 0.3))
_TRAINED = _CROSS_FITTED._replace(lean=(1, 0))
_WEAK_TOP_CLASS = {"logit": Signal(weight=0.3, handicap=2, smallest_spread=0.2)}
_SMALLEST_PROBABILITY = 1e-5
_ROWS_PER_CHUNK = 1024


class PostHocClassifier(DecisionsMixin, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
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

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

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
        if self.__sklearn_is_fitted__():
            del self.judgement_
        check_argument(
            "PostHocClassifier", "cv", self.cv, Interval(Integral, 2, None, closed="left")
        )
        check_argument(
            "PostHocClassifier", "class_prior", self.class_prior, Mapping, "array-like", None
        )
        validate_data(self, X, y, skip_check_array=True)
        check_labels(y)
        X, labels = indexable(X, column_or_1d(y, warn=True))
        if len(labels) < 2:
            raise ValueError(f"Found {len(labels)} sample(s), and at least 2 are needed.")
        trained = outputs.trained_model(self.estimator)
        codes = self._encode(X, labels, trained)
        self.places_ = fit_places(X)
        places = self.places_(X) if self.places_ else np.arange(len(codes))[:, None] + 0.5
        distinct = drop_copies(places, codes, groups, row_keys(X))
        X, codes, places = take_rows(X, distinct.rows), codes[distinct.rows], places[distinct.rows]
        rng = np.random.RandomState(draw_seed(self.random_state))
        folds = make_folds(codes, distinct.units, self.cv, rng)

        self.fold_estimators_: list[Any] = []
        self.keeps_labels_ = trained is not None and self.class_prior is None
        if trained is None:
            scores = self._cross_fit(X, folds)
        else:
            self.estimator_ = trained
            folds, scores = (
                folds._replace(held_out=np.ones(len(codes), bool)),
                self._scores(trained, X),
            )
        seats, signals = table_distances(folds) if self.places_ else ({}, {})
        places, references = (
            tame_wild_cells(places, codes),
            folds.spread_subset(MOST_REFERENCE_ROWS, rng),
        )
        self.committee_ = fit_committee(places[references], folds.take(references), [], {}, seats)
        distances = self.committee_.held_out(places, folds, _ROWS_PER_CHUNK)[1]
        if folds.held_out.any() or not signals:
            signals = signals | _WEAK_TOP_CLASS

        shares = class_shares(
            self.class_prior, self.classes_, class_counts(codes, len(self.classes_))
        )
        prior = _CROSS_FITTED if trained is None else _TRAINED
        predicted = self._own_labels(X, scores) if self.keeps_labels_ else None
        judgement, held_out = judge(
            scores,
            distances,
            folds,
            prior,
            signals,
            shares,
            predicted,
            is_cross_fitted=trained is None,
        )
        self.n_folds_, self.held_out_scores_ = folds.n_folds, held_out[distinct.stand_in]
        self.judgement_ = judgement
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

    def predict_uncertainty(self, X: Any, measure: str = "auto") -> np.ndarray:
        """Return one value per row; higher means less sure.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        measure : {"auto", "novelty", "entropy", "max_prob"}, default="auto"
            ``"auto"`` is the novelty.

        Returns
        -------
        ndarray of shape (n_samples,)
            The uncertainty.
        """
        return self.predict_with_uncertainty(X, [measure])[1][measure]

    def predict_with_uncertainty(
        self, X: Any, measures: Sequence[str] = ("auto",)
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the probabilities and several measures, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        measures : sequence of str, default=("auto",)
            Measures that ``predict_uncertainty`` accepts.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            As from ``predict_proba``.
        uncertainty : dict of ndarray
            Each measure, under the name it was asked by.
        """
        names = resolve_measures(self, measures)
        found = self._predict(X, names.values())
        return found["proba"], {key: found[name] for key, name in names.items()}

    @property
    def measures_(self) -> tuple[str, ...]:
        check_is_fitted(self)
        return "novelty", "entropy", "max_prob"

    def __sklearn_is_fitted__(self) -> bool:
        return "judgement_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator) and not outputs.is_network(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _encode(self, X: Any, labels: np.ndarray, trained: Any) -> np.ndarray:
        """Settle the classes and the kind of the model's output; return the class numbers."""
        if trained is None:
            if self.__sklearn_tags__().input_tags.pairwise:
                raise ValueError("A precomputed kernel cannot be split into folds by its rows.")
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
        def fitted(rows: np.ndarray) -> Any:
            return outputs.fit_copy(
                self.estimator, take_rows(X, rows), folds.y[rows], self.classes_
            )

        self.estimator_ = fitted(np.arange(len(folds.y)))
        self.gives_probabilities_ = outputs.are_probabilities(
            outputs.raw_outputs(self.estimator_, X), self.estimator_
        )
        scores = {name: np.empty((len(folds.y), len(self.classes_))) for name in _WEIGHTS}
        for fold in range(folds.n_folds):
            learned, own = folds.learned(fold), np.flatnonzero(folds.of_row == fold)
            self.fold_estimators_.append(
                self.estimator_ if learned.all() else fitted(np.flatnonzero(learned))
            )
            if len(own):
                for name, values in self._scores(
                    self.fold_estimators_[-1], take_rows(X, own)
                ).items():
                    scores[name][own] = values
        return scores

    def _scores(self, model: Any, X: Any) -> Arrays:
        found = outputs.raw_outputs(model, X)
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
        found = {
            "proba": proba,
            "entropy": entr(proba).sum(axis=1),
            "max_prob": 1 - proba.max(axis=1),
        }
        if "label" in names:
            found["label"] = (
                self._own_labels(X, scores) if self.keeps_labels_ else proba.argmax(axis=1)
            )
        if "place" in names or "novelty" in names:
            places = self.places_(X) if self.places_ else proba
        if "place" in names:
            found["place"] = scale(places)
        if "p_values" in names or "novelty" in names:
            by_fold = [self._scores(each, X) for each in self.fold_estimators_] or [
                scores
            ] * self.n_folds_
        if "p_values" in names:
            logits = np.stack([judgement.pool(each) for each in by_fold])
            found["p_values"] = judgement.sets.p_values(log_softmax(logits, axis=2))
        if "novelty" in names:
            distances = [self._distances(places, fold) for fold in range(self.n_folds_)]
            found["novelty"] = judgement.novelty_of(by_fold, distances)
        return found

    def _distances(self, places: np.ndarray, fold: int) -> Arrays:
        chunks = gen_batches(len(places), _ROWS_PER_CHUNK)
        found = [self.committee_.fold_distances({"input": places[rows]}, fold) for rows in chunks]
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}
