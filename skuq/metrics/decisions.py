"""Ask an estimator for its decisions, through the pipelines and searches around it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from skuq._utils.missing import pass_and_watch, unless_filled
from skuq.metrics.uncertainty import pass_through, unwrap

_FOR_CLASSES = "predict_set", "predict_accept", "estimate_shares"


def _method(estimator: Any, name: str) -> Any:
    if not hasattr(estimator, name):
        advice = ""
        if is_classifier(estimator) and name != "predict_interval":
            advice = " Wrap it in skuq.PostHocClassifier."
        elif is_regressor(estimator) and name not in _FOR_CLASSES:
            advice = " Wrap it in skuq.PostHocRegressor."
        raise TypeError(f"{type(estimator).__name__} has no {name}.{advice}")
    return getattr(estimator, name)


def _pass_and_watch(estimator: Any, X: Any) -> tuple[Any, Any, np.ndarray]:
    """Pass X to the innermost estimator, and mark the rows that lose empty cells on the way."""
    transformers, final = unwrap(estimator)
    return final, *pass_and_watch(transformers, X)


def predict_set(estimator: Any, X: Any, confidence_level: float = 0.9) -> np.ndarray:
    """Return each row's set of plausible labels.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    confidence_level : float, default=0.9
        How often a set should hold the true label.

    Returns
    -------
    ndarray of bool, of shape (n_samples, n_classes)
        The sets, with columns in the order of ``classes_``.
    """
    final, rows = pass_through(estimator, X)
    return _method(final, "predict_set")(rows, confidence_level)


def predict_interval(estimator: Any, X: Any, confidence_level: float = 0.9) -> np.ndarray:
    """Return a regressor's interval for each row.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    confidence_level : float, default=0.9
        The intervals' level.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        The lower and upper ends.
    """
    final, rows = pass_through(estimator, X)
    return _method(final, "predict_interval")(rows, confidence_level)


def predict_novel(estimator: Any, X: Any, false_alarm_rate: float | None = None) -> np.ndarray:
    """Flag the rows that are unlike the training data.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    false_alarm_rate : float, default=None
        The share of familiar rows that may be flagged. By default 0.05, or a detector's own.

    Returns
    -------
    ndarray of bool, of shape (n_samples,)
        The flags.
    """
    final, rows = pass_through(estimator, X)
    return _method(final, "predict_novel")(rows, false_alarm_rate)


def predict_accept(estimator: Any, X: Any, error_rate: Any = 0.05) -> np.ndarray:
    """Mark the rows whose prediction can go through without a person.

    A row whose empty cell a step of a pipeline fills in is not accepted, since the model would
    take the filling for a measurement.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    error_rate : float or dict, default=0.05
        The share of the accepted rows that may be wrong, and of each class's cases that may be
        accepted as something else. A dict gives a rate by label.

    Returns
    -------
    ndarray of bool, of shape (n_samples,) or (n_samples, n_labels)
        Whether each row, or each of its labels, is accepted.
    """
    final, rows, is_filled = _pass_and_watch(estimator, X)
    return unless_filled(_method(final, "predict_accept")(rows, error_rate).T, is_filled).T


def predict_decisions(estimator: Any, X: Any, **rates: Any) -> Any:
    """Return the predictions and every decision, from one pass over X.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    **rates : float
        Any of ``confidence_level``, ``false_alarm_rate`` and a classifier's ``error_rate``.

    Returns
    -------
    Decisions, RegressionDecisions or NoveltyDecisions
        A named tuple of arrays.
    """
    return _decide(*_pass_and_watch(estimator, X), rates)


def _decide(final: Any, rows: Any, is_filled: np.ndarray, rates: dict[str, Any]) -> Any:
    found = _method(final, "predict_decisions")(rows, **rates)
    if hasattr(found, "accept"):
        found = found._replace(accept=unless_filled(found.accept.T, is_filled).T)
    return found


def explain(estimator: Any, X: Any, *, contributions: bool = True, **rates: Any) -> Any:
    """Say which cells speak for each answer, which are unusual, and which rows are alike.

    The result speaks of X's own columns. If a step of a pipeline mixes them, as PCA does, it
    speaks of that step's outputs.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    contributions : bool, default=True
        Whether to find the contributions, which take nearly all of the time.
    **rates : float
        As for :func:`predict_decisions`.

    Returns
    -------
    Explanation
        With ``contributions``, ``unusual``, ``neighbours`` and ``why``.
    """
    return explain_decisions(estimator, X, None, rates, contributions)


def explain_decisions(
    estimator: Any, X: Any, decisions: Any, rates: dict[str, Any], contributions: bool
) -> Any:
    """Explain X's decisions at these rates. They are made here if they are None."""
    steps, final = unwrap(estimator)
    _method(final, "explain")
    _, rows, is_filled = _pass_and_watch(estimator, X)
    if decisions is None:
        decisions = _decide(final, rows, is_filled, rates)
    return final._explain(X, steps, rows, decisions, rates, contributions, is_filled)


def estimate_shares(estimator: Any, X: Any, confidence_level: float = 0.9) -> pd.DataFrame:
    """Estimate how much of a batch is of each class.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    confidence_level : float, default=0.9
        How often an interval should hold its class's true share of these rows.

    Returns
    -------
    DataFrame
        For each class its ``share``, and the interval's ends ``low`` and ``high``.
    """
    final, rows = pass_through(estimator, X)
    return _method(final, "estimate_shares")(rows, confidence_level)


def detect_shift(estimator: Any, X: Any, false_alarm_rate: float = 0.05) -> Any:
    """Tell whether a batch as a whole is unlike the labelled rows, and in which columns.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    X : array-like
        The rows, as the outermost estimator takes them.
    false_alarm_rate : float, default=0.05
        The share of the batches like the labelled rows that may be taken for shifted.

    Returns
    -------
    Shift
        With ``is_shifted``, ``columns`` and ``p_value``. It prints as a sentence.
    """
    steps, final = unwrap(estimator)
    _method(final, "detect_shift")
    return final._detect_shift(X, steps, pass_through(estimator, X)[1], false_alarm_rate)


def suggest_labels(estimator: Any, X_pool: Any, n: int, goal: Any = None) -> np.ndarray:
    """Choose the rows whose labels would teach the model most, or the next experiments.

    Parameters
    ----------
    estimator : estimator
        One that has this method, or a pipeline or a search around one. If it is not fitted yet,
        the rows are chosen to cover the pool.
    X_pool : array-like
        The rows, as the outermost estimator takes them.
    n : int
        How many to choose.
    goal : {"max", "min"}, dict or list, default=None
        For a regressor: look for high or low targets, as in its own ``suggest_labels``.

    Returns
    -------
    ndarray of int
        Positions in ``X_pool``, the best first.
    """
    try:
        final, rows = pass_through(estimator, X_pool)
    except NotFittedError:
        final, rows = _pass_unfitted(estimator, X_pool)
    suggest = _method(final, "suggest_labels")
    if goal is None:
        return suggest(rows, n)
    if not is_regressor(final):
        raise TypeError(f"goal needs a regressor, and the model is a {type(final).__name__}.")
    return suggest(rows, n, goal=goal)


def _pass_unfitted(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the innermost estimator, and what copies of the steps before it make of X."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            X = clone(step).fit_transform(X) if hasattr(step, "transform") else X
        return _pass_unfitted(estimator[-1], X)
    return _pass_unfitted(estimator.estimator, X) if hasattr(estimator, "refit") else (estimator, X)


def assess(estimator: Any, **rates: Any) -> Any:
    """Say how good a model is, from its held-out rows.

    Parameters
    ----------
    estimator : fitted estimator
        One that has this method, or a pipeline or a search around one.
    **rates : float
        A classifier's ``error_rate``, or a regressor's ``confidence_level``.

    Returns
    -------
    Assessment or RegressionAssessment
        It prints as a scorecard.
    """
    return _method(unwrap(estimator)[1], "assess")(**rates)
