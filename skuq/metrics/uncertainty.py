"""Ask any estimator for its uncertainty, through the pipelines and searches around it."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

FROM_PROBABILITIES = {
    "entropy": lambda proba: entr(proba).sum(axis=1),
    "max_prob": lambda proba: 1 - proba.max(axis=1),
}


def takes_scores(estimator: Any) -> bool:
    """Tell a post-hoc classifier of another system's scores from one that wraps a model."""
    return isinstance(getattr(estimator, "estimator", None), str)


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the fitted transformers that input passes through, and the estimator it reaches."""
    check_is_fitted(estimator)
    transformers: list[Any] = []
    while True:
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            # Samplers in an imbalanced-learn pipeline act in fit alone.
            transformers += [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "cv_results_") and hasattr(estimator, "refit"):
            raise ValueError("The search kept no fitted estimator. Fit it with refit=True.")
        else:
            return transformers, estimator


def pass_through(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the innermost estimator, and X as it would arrive there."""
    transformers, final = unwrap(estimator)
    for transformer in transformers:
        X = transformer.transform(X)
    return final, X


def offered_measures(estimator: Any) -> tuple[str, ...]:
    """Return the measures that a fitted estimator can give, its own one first."""
    _, final = unwrap(estimator)
    if hasattr(final, "measures_"):
        return tuple(final.measures_)
    if is_regressor(final):
        return ("total",) if "return_std" in signature(final.predict).parameters else ()
    return tuple(FROM_PROBABILITIES) if hasattr(final, "predict_proba") else ()


def predict_with_uncertainty(
    estimator: Any, X: Any, measures: Sequence[str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the probabilities, or a regressor's mean, and the measures, from one pass."""
    final, X = pass_through(estimator, X)
    if hasattr(final, "predict_with_uncertainty"):
        return final.predict_with_uncertainty(X, measures)
    offered = offered_measures(final)
    for measure in measures:
        if not offered or measure not in ("auto", *offered):
            raise ValueError(
                f"{type(final).__name__} has no measure {measure!r}. It offers "
                f"{', '.join(map(repr, offered)) or 'no probabilities or deviations'}."
            )
    if is_regressor(final):
        mean, std = final.predict(X, return_std=True)
        return mean, dict.fromkeys(measures, std)
    proba = final.predict_proba(X)
    formulas = FROM_PROBABILITIES | {"auto": FROM_PROBABILITIES["entropy"]}
    return proba, {measure: formulas[measure](proba) for measure in measures}


def predict_uncertainty(estimator: Any, X: Any, measure: str = "auto") -> np.ndarray:
    """Return one uncertainty per row, from an estimator that may sit in a pipeline or a search.

    Parameters
    ----------
    estimator : fitted estimator
        One of skuq's; any classifier with ``predict_proba``, which offers ``"entropy"`` and
        ``"max_prob"``; or any regressor with ``return_std``, which offers ``"total"``.
    X : array-like
        The rows, as the outermost estimator takes them.
    measure : str, default="auto"
        The measure. ``"auto"`` is the method's own.

    Returns
    -------
    ndarray of shape (n_samples,)
        Higher means less sure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from skuq import DUQClassifier, predict_uncertainty
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(PCA(5), DUQClassifier(random_state=0)).fit(X[::6], y[::6])
    >>> predict_uncertainty(model, X, "kernel").shape
    (178,)
    """
    final, X = pass_through(estimator, X)
    if hasattr(final, "predict_uncertainty"):
        return final.predict_uncertainty(X, measure=measure)
    return predict_with_uncertainty(final, X, [measure])[1][measure]
