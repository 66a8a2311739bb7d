"""Teach any classifier a batch's answers, without losing what it knew."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import skuq
from skuq._utils.notes import without_notes
from skuq._utils.sklearn_private import take_rows
from skuq.metrics.decisions import suggest_labels
from skuq.model_selection.unlabelled_rows import takes_pool
from skuq.preprocessing.pretrained.cache import cache_folder, kept_in

_WEIGHTS = np.linspace(0.02, 0.98, 25)
# Before held-out rows speak, the earlier model counts as this many rows, in a vote of this size.
_ROWS_OF_THE_EARLIER, _SIZE_OF_THE_VOTE = 150, 4
_N_FOLDS = 3


def is_frozen(model: Any) -> bool:
    """Tell whether the classifier inside pipelines and wrappers is frozen, or cannot be cloned."""
    if isinstance(model, FrozenEstimator) or not hasattr(model, "get_params"):
        return not (model is None or isinstance(model, str))
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "estimator", None)
    return is_frozen(inner)


def joined(first: Any, second: Any) -> Any:
    """Put two sets of rows end to end."""
    if set(getattr(first, "columns", ())) != set(getattr(second, "columns", ())):
        raise ValueError("The labelled rows must have the same columns as X.")
    if isinstance(second, pd.DataFrame | pd.Series):
        return pd.concat([type(second)(first), second], ignore_index=True)
    if sparse.issparse(second):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second]) if hasattr(second, "shape") else [*first, *second]


def fitted_clone(estimator: Any, X: Any, y: np.ndarray) -> Any:
    """Fit a clone. The rows whose y is None are a pool, for an estimator that takes one."""
    rows = np.flatnonzero(pd.notna(y))
    if len(set(y[rows])) == 1:
        estimator = DummyClassifier()
    if len(rows) < len(y) and takes_pool(estimator):
        # A step of a pipeline may need a label for every row.
        with suppress(*((TypeError, ValueError) if isinstance(estimator, Pipeline) else ())):
            return clone(estimator).fit(X, y)
    return clone(estimator).fit(take_rows(X, rows), np.array(y[rows].tolist()))


def update_in(model: Any) -> "UpdatedClassifier | None":
    """Return the fitted update that an earlier audit's model is or wraps, if it has one."""
    inner = model, getattr(model, "estimator_", None)
    return next((each for each in inner if isinstance(each, UpdatedClassifier)), None)


def updated(model: Any, X: Any, y: np.ndarray, is_final: bool) -> Any:
    """Add rows to a fitted model. The final one keeps a scorecard, unless that costs a class."""
    update = update_in(model)
    parts = FrozenEstimator(update or model), clone(update.estimator if update else model)
    found = UpdatedClassifier(*parts, forgets=not is_final).fit(X, y)
    if not is_final or not hasattr(model, "assess") or set(found.classes_) - set(y):
        return found
    settled, costs = clone(found).set_params(weight=found.weight_), getattr(model, "costs", None)
    return skuq.PostHocClassifier(settled, costs=costs, random_state=0).fit(X, y)


def suggested(model: Any, X: Any, rows: np.ndarray, n: int) -> np.ndarray:
    """Return those of the rows that the model would learn most from, or else the first."""
    picks: Any = []
    last = model[-1] if isinstance(model, Pipeline) else model
    if len(rows) > n and hasattr(last, "suggest_labels"):
        # An unfitted step of a pipeline may need labels.
        with suppress(TypeError):
            picks = suggest_labels(model, take_rows(X, rows), n)
    return pd.unique(np.append(rows[picks], rows))[:n]


@contextmanager
def embedding_once() -> Iterator[None]:
    """Keep texts' features from round to round."""
    with kept_in(cache_folder(of_images=False) or Path(_scratch().name)):
        yield


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


class UpdatedClassifier(ClassifierMixin, BaseEstimator):
    """Add new labelled rows to a fitted classifier whose own rows are not at hand.

    A second classifier learns the new rows, and the two models' probabilities are averaged with
    the weight that held-out rows call for. A class that only one of them knows is left to that one.

    Parameters
    ----------
    earlier : FrozenEstimator
        The fitted classifier.
    estimator : classifier
        What is cloned to learn the new rows.
    weight : float, default=None
        The second classifier's share of the average, if it is not to be found from the rows.
    forgets : bool, default=False
        Whether to average away a class that the earlier model gives to some of the new rows, and
        that none of them has. That suits only further rows like those.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of both.
    estimator_ : classifier
        The second classifier.
    weight_ : float
        Its share of the average.
    """

    def __init__(
        self, earlier: Any, estimator: Any, *, weight: float | None = None, forgets: bool = False
    ) -> None:
        self.earlier = earlier
        self.estimator = estimator
        self.weight = weight
        self.forgets = forgets

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the new rows.

        Parameters
        ----------
        X, y : array-like
            Rows that the earlier model has not learned, and their labels or None.

        Returns
        -------
        self
            The fitted estimator.
        """
        y = np.asarray(y, dtype=object)
        self.estimator_ = fitted_clone(self.estimator, X, y)
        self.classes_ = np.union1d(self.earlier.classes_, self.estimator_.classes_)
        X, y = take_rows(X, np.flatnonzero(pd.notna(y))), y[pd.notna(y)]
        earlier, truth = self._proba(self.earlier, X), pd.Index(self.classes_).get_indexer(y)
        self.is_new_ = ~np.isin(self.classes_, self.earlier.classes_)
        refuted = earlier.argmax(axis=1) if self.forgets else []
        self.is_old_ = ~np.isin(np.arange(len(self.classes_)), [*truth, *refuted])
        self.weight_ = self._best_weight(X, y, earlier) if self.weight is None else self.weight
        return self

    def _best_weight(self, X: Any, y: np.ndarray, earlier: np.ndarray) -> float:
        truth = pd.Index(self.classes_).get_indexer(y)
        share = len(y) / (len(y) + _ROWS_OF_THE_EARLIER)
        fits = _SIZE_OF_THE_VOTE * (share * np.log(_WEIGHTS) + (1 - share) * np.log1p(-_WEIGHTS))
        for learned, judged in KFold(min(_N_FOLDS, len(y)), shuffle=True, random_state=0).split(y):
            with suppress(ValueError), without_notes():
                model = fitted_clone(self.estimator, take_rows(X, learned), y[learned])
                both = self._completed(earlier[judged], self._proba(model, take_rows(X, judged)))
                old, new = (each[np.arange(len(judged)), truth[judged], None] for each in both)
                fits += np.log(old + _WEIGHTS * (new - old) + 1e-6).sum(axis=0)
        return float(_WEIGHTS[fits.argmax()])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the averaged probabilities.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        check_is_fitted(self)
        old, new = self._completed(self._proba(self.earlier, X), self._proba(self.estimator_, X))
        return old + self.weight_ * (new - old)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable labels or, if the estimator has ``costs``, the cheapest.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        proba, costs = self.predict_proba(X), getattr(self.estimator, "costs", None) or {}
        gains = proba * [costs.get(each, 1) for each in self.classes_]
        return self.classes_[gains.argmax(axis=1)]

    def _proba(self, model: Any, X: Any) -> np.ndarray:
        proba = model.predict_proba(X)
        found = np.zeros((len(proba), len(self.classes_)))
        found[:, pd.Index(self.classes_).get_indexer(model.classes_)] = proba
        return found

    def _completed(self, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each model the other's word on the classes that it does not know."""
        to_old, to_new = new * self.is_new_, old * self.is_old_
        return (
            old * (1 - to_old.sum(axis=1, keepdims=True)) + to_old,
            new * (1 - to_new.sum(axis=1, keepdims=True)) + to_new,
        )
