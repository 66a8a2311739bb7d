"""The probability of correct classification (PCC) of a binary classifier."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.missing import check_labels
from skuq._utils.sklearn_private import Interval


def _hits_by_class(
    y_true: ArrayLike, y_pred: ArrayLike, alpha: float, pos_label: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each positive row, and each negative row, was labelled correctly."""
    check_argument("pcc_score", "alpha", alpha, Interval(Real, 0, 1, closed="both"))
    check_consistent_length(y_true, y_pred)
    check_labels(y_true, "y_true")
    check_labels(y_pred, "y_pred")
    truth, predicted = column_or_1d(y_true).astype(object), column_or_1d(y_pred).astype(object)
    classes = np.unique(truth).tolist()
    if len(classes) != 2:
        cause = "the other class is absent" if len(classes) == 1 else "it is for two classes"
        raise ValueError(
            f"PCC needs rows of both classes, but y_true holds {classes[:10]}: {cause}."
        )
    if unknown := set(predicted.tolist()) - set(classes):
        raise ValueError(f"y_pred holds {unknown.pop()!r}, which is absent from y_true {classes}.")
    if pos_label is not None and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is absent from y_true, which holds {classes}.")
    positive = truth == (classes[1] if pos_label is None else pos_label)
    hits = (truth == predicted).astype(np.float64)
    return hits[positive], hits[~positive]


def pcc_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, alpha: float = 0.5, pos_label: Any = None
) -> float:
    """Return ``alpha * TPR + (1 - alpha) * TNR``.

    This is the chance of a correct label for a case that is positive with chance ``alpha``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The true and the predicted labels, of two classes.
    alpha : float, default=0.5
        The weight of the positive class. 0.5 gives the balanced accuracy.
    pos_label : label, default=None
        The positive class. By default the later of the two in sorted order.

    Returns
    -------
    float
        From 0 to 1, the best.

    References
    ----------
    Süzen, "A simple and interpretable performance measure for a binary classifier", 2020.

    Examples
    --------
    >>> from skuq.metrics import pcc_score
    >>> pcc_score(["ill", "ill", "well"], ["ill", "well", "well"], alpha=0.8, pos_label="ill")
    0.6
    """
    positives, negatives = _hits_by_class(y_true, y_pred, alpha, pos_label)
    return float(alpha * positives.mean() + (1 - alpha) * negatives.mean())


def pcc_interval(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: float = 0.5,
    pos_label: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 2000,
    random_state: int | np.random.Generator | None = None,
) -> tuple[float, float]:
    """Return an interval of PCC that keeps about its level at any number of rows.

    Each class's rate is drawn from its Jeffreys posterior, so even one without errors adds width.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The true and the predicted labels, of two classes.
    alpha : float, default=0.5
        The weight of the positive class.
    pos_label : label, default=None
        The positive class. By default the later of the two in sorted order.
    confidence_level : float, default=0.95
        The interval's level.
    n_resamples : int, default=2000
        The number of draws.
    random_state : int or Generator, default=None
        Fixes the draws.

    Returns
    -------
    low, high : float
        The interval's ends.
    """
    check_argument("pcc_interval", "confidence_level", confidence_level, FRACTION)
    check_argument("pcc_interval", "n_resamples", n_resamples, COUNT)
    rng, samples = np.random.default_rng(random_state), np.zeros(n_resamples)
    estimate = 0.0
    for weight, hits in zip(
        (alpha, 1 - alpha), _hits_by_class(y_true, y_pred, alpha, pos_label), strict=True
    ):
        samples += weight * rng.beta(hits.sum() + 0.5, len(hits) - hits.sum() + 0.5, n_resamples)
        estimate += weight * hits.mean()
    low, high = np.quantile(samples, [(1 - confidence_level) / 2, (1 + confidence_level) / 2])
    return float(min(low, estimate)), float(max(high, estimate))
