"""How well an uncertainty ranks rows: unfamiliar above familiar, wrong above right."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skuq._utils.missing import check_labels


def as_vector(values: ArrayLike, name: str) -> np.ndarray:
    """Return finite float64 values, one per row."""
    return column_or_1d(check_array(values, ensure_2d=False, dtype=np.float64, input_name=name))


def label_ood(uncertainty_in: ArrayLike, uncertainty_out: ArrayLike) -> tuple[np.ndarray, ...]:
    """Return which rows are out of distribution, and all rows' uncertainties."""
    inside = as_vector(uncertainty_in, "uncertainty_in")
    outside = as_vector(uncertainty_out, "uncertainty_out")
    return np.repeat([False, True], [len(inside), len(outside)]), np.concatenate([inside, outside])


def ood_auc_score(uncertainty_in: ArrayLike, uncertainty_out: ArrayLike) -> float:
    """Return the chance that an unfamiliar row is more uncertain than a familiar one.

    Parameters
    ----------
    uncertainty_in, uncertainty_out : array-like of shape (n_samples,)
        The uncertainty of rows in and out of the training distribution.

    Returns
    -------
    float
        The ROC AUC: 1 is perfect, 0.5 is chance, and less means surer of the unfamiliar.

    Examples
    --------
    >>> from skuq.metrics import ood_auc_score
    >>> ood_auc_score([0.1, 0.4], [0.3, 0.9])
    0.75
    """
    return float(roc_auc_score(*label_ood(uncertainty_in, uncertainty_out)))


def risk_coverage_curve(
    y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Return the error rate among the surest rows, as ever more rows are answered.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The true and the predicted labels.
    uncertainty : array-like of shape (n_samples,)
        Higher means less sure. Tied rows share their errors, so their order is immaterial.

    Returns
    -------
    coverage : ndarray of shape (n_samples,)
        The share of rows answered: 1/n, 2/n, ... 1.
    risk : ndarray of shape (n_samples,)
        The share of those answers that are wrong.
    """
    scores = as_vector(uncertainty, "uncertainty")
    check_labels(y_true, "y_true")
    check_labels(y_pred, "y_pred")
    check_consistent_length(y_true, y_pred, scores)
    wrong = column_or_1d(y_true).astype(object) != column_or_1d(y_pred).astype(object)
    _, level, counts = np.unique(scores, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(level, wrong) / counts, counts).cumsum()
    answered = np.arange(1, len(scores) + 1)
    return answered / len(scores), errors / answered


def area_under_risk_coverage(y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike) -> float:
    """Return the mean risk of :func:`risk_coverage_curve`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The true and the predicted labels.
    uncertainty : array-like of shape (n_samples,)
        Higher means less sure.

    Returns
    -------
    float
        Lower is better. An uncertainty that knows nothing gives the error rate.

    Examples
    --------
    >>> from skuq.metrics import area_under_risk_coverage
    >>> area_under_risk_coverage(["a", "b"], ["a", "a"], [0.1, 0.9])
    0.25
    """
    return float(risk_coverage_curve(y_true, y_pred, uncertainty)[1].mean())
