"""Hand unlabelled rows to the estimators that can learn from them."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier


def takes_pool(estimator: Any) -> bool:
    """Tell whether ``fit`` takes rows whose y is None or NaN."""
    last = _last_step(estimator)
    return isinstance(last, PoolAsMinusOne) or "missing_label" in last.get_params(deep=False)


def ready_for_a_pool(estimator: Any) -> Any:
    """Wrap scikit-learn's semi-supervised estimators, which mark a pool in their own way."""
    kinds = LabelPropagation, LabelSpreading, SelfTrainingClassifier
    return PoolAsMinusOne(estimator) if isinstance(_last_step(estimator), kinds) else estimator


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


class PoolAsMinusOne(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Give an estimator the classes' numbers, with -1 for the pool."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        codes, classes = pd.factorize(np.asarray(y), sort=True)
        self.classes_ = np.array(classes.tolist())
        self.estimator_ = clone(self.estimator).fit(X, codes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        # Where no label has spread to a row's neighbours, scikit-learn divides by zero.
        with np.errstate(invalid="ignore"):
            proba = self.estimator_.predict_proba(X)
        return np.nan_to_num(proba, nan=1 / len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
