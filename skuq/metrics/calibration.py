"""How well a classifier's confidence matches its accuracy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skuq._utils.constraints import COUNT, check_argument, one_of
from skuq._utils.missing import check_labels


class CalibrationBins(NamedTuple):
    """The bins' edges and, per bin, the rows, mean confidence and accuracy (NaN if empty)."""

    edges: np.ndarray
    counts: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def error(self) -> float:
        """The gap between confidence and accuracy, weighted by the bins' counts."""
        gaps = np.abs(self.confidence - self.accuracy)
        return float(np.nansum(gaps * self.counts) / self.counts.sum())


def calibration_bins(
    correct: np.ndarray, confidence: np.ndarray, n_bins: int = 10, strategy: str = "uniform"
) -> CalibrationBins:
    """Group rows by confidence. A bin holds its upper edge, and ties share a bin."""
    check_argument("expected_calibration_error", "n_bins", n_bins, COUNT)
    check_argument(
        "expected_calibration_error", "strategy", strategy, one_of("uniform", "quantile")
    )
    edges = np.arange(n_bins + 1) / n_bins
    if strategy == "quantile":
        edges = np.quantile(confidence, edges)
    index = np.searchsorted(edges[1:-1], confidence)
    counts = np.bincount(index, minlength=n_bins)
    divisor = np.where(counts > 0, counts, np.nan)
    means = (np.bincount(index, values, n_bins) / divisor for values in (confidence, correct))
    return CalibrationBins(edges, counts, *means)


def true_class_mask(y_true: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Mark each row's column by label. A label with no column leaves its row unmarked."""
    return np.asarray(y_true, dtype=object)[:, None] == np.asarray(labels, dtype=object)


def top_label(
    y_true: ArrayLike, y_proba: ArrayLike, labels: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each row's most probable label is right, and that label's probability."""
    check_labels(y_true, "y_true")
    truth = column_or_1d(y_true)
    proba = check_array(y_proba, ensure_2d=False, dtype=np.float64, input_name="y_proba")
    check_consistent_length(truth, proba)
    if proba.ndim == 1 or proba.shape[1] == 1:
        proba = np.column_stack([1 - proba, proba])
    if proba.min() < -1e-6 or not np.allclose(proba.sum(axis=1), 1, atol=1e-2):
        raise ValueError("y_proba must hold probabilities: between 0 and 1, each row summing to 1.")
    columns = _infer_labels(truth, proba.shape[1]) if labels is None else column_or_1d(labels)
    if len(columns) != proba.shape[1]:
        raise ValueError(f"y_proba has {proba.shape[1]} columns, but labels has {len(columns)}.")
    predicted = columns[proba.argmax(axis=1)]
    return predicted.astype(object) == truth.astype(object), proba.max(axis=1)


def _infer_labels(y_true: np.ndarray, n_columns: int) -> np.ndarray:
    present, numbers = np.unique(y_true), np.arange(n_columns)
    if len(present) == n_columns:
        return present
    if set(present.tolist()) <= set(numbers.tolist()) and (n_columns == 2 or present[0] == 0):
        return numbers
    raise ValueError(
        f"y_true holds {len(present)} classes and y_proba has {n_columns} columns. "
        "Name the columns with labels=, such as the classifier's classes_."
    )


def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    n_bins: int = 10,
    strategy: str = "uniform",
) -> float:
    """Return the mean gap between the top label's probability and how often it is right.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels. One that is not in ``labels`` counts as a wrong prediction.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities. One value per row is the probability of the second of two classes.
    labels : array-like of shape (n_classes,), default=None
        The label of each column. By default the sorted labels of ``y_true``, or 0, 1, ...
    n_bins : int, default=10
        The number of bins.
    strategy : {"uniform", "quantile"}, default="uniform"
        Bins of equal width, or of equal count.

    Returns
    -------
    float
        From 0, the best, to 1.

    Examples
    --------
    >>> from skuq.metrics import expected_calibration_error
    >>> round(expected_calibration_error([1, 1], [0.2, 0.8]), 3)
    0.3
    """
    return calibration_bins(*top_label(y_true, y_proba, labels), n_bins, strategy).error
