"""How well predicted intervals and Gaussians describe a regressor's errors."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm
from sklearn.utils import check_array, check_consistent_length

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq.metrics.ranking import as_vector


def _standardise(y_true: ArrayLike, y_mean: ArrayLike, y_std: ArrayLike) -> tuple[np.ndarray, ...]:
    truth, mean = as_vector(y_true, "y_true"), as_vector(y_mean, "y_mean")
    std = as_vector(y_std, "y_std")
    check_consistent_length(truth, mean, std)
    if std.min() <= 0:
        raise ValueError(f"y_std must be positive, but row {std.argmin()} holds {std.min()}.")
    return (truth - mean) / std, std


def gaussian_nll(y_true: ArrayLike, y_mean: ArrayLike, y_std: ArrayLike) -> float:
    """Return the mean negative log density of the targets, in nats.

    Parameters
    ----------
    y_true, y_mean, y_std : array-like of shape (n_samples,)
        The targets, and their predicted means and standard deviations.

    Returns
    -------
    float
        Lower is better. It includes the constant ``log(2 pi) / 2``.

    Examples
    --------
    >>> from skuq.metrics import gaussian_nll
    >>> round(gaussian_nll([0.0], [0.0], [1.0]), 4)
    0.9189
    """
    residuals, std = _standardise(y_true, y_mean, y_std)
    return float(np.mean(np.log(std) - norm.logpdf(residuals)))


def interval_coverage(y_true: ArrayLike, intervals: ArrayLike) -> float:
    """Return the share of targets inside their interval, ends included.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The targets.
    intervals : array-like of shape (n_samples, 2)
        Lower and upper ends, as from ``predict_interval``.

    Returns
    -------
    float
        Ideally the intervals' confidence level.
    """
    truth, low, high = _with_ends(y_true, intervals)
    return float(np.mean((low <= truth) & (truth <= high)))


def interval_score(y_true: ArrayLike, intervals: ArrayLike, confidence_level: float = 0.9) -> float:
    """Return the intervals' mean width, plus a penalty for how far they miss.

    A miss costs its distance times ``2 / (1 - confidence_level)``, so that the true interval of
    that level scores best (Gneiting and Raftery, 2007).

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The targets.
    intervals : array-like of shape (n_samples, 2)
        Lower and upper ends, as from ``predict_interval``.
    confidence_level : float, default=0.9
        The intervals' level.

    Returns
    -------
    float
        In the units of the target. Lower is better, and an infinite end makes it infinite.

    Examples
    --------
    >>> from skuq.metrics import interval_score
    >>> interval_score([1, 3], [[0, 2], [0, 2]], confidence_level=0.5)
    4.0
    """
    check_argument("interval_score", "confidence_level", confidence_level, FRACTION)
    truth, low, high = _with_ends(y_true, intervals)
    if np.isinf([low, high]).any():
        return np.inf
    miss = np.abs(truth - truth.clip(low, high))
    return float(np.mean(high - low + 2 / (1 - confidence_level) * miss))


def _with_ends(y_true: ArrayLike, intervals: ArrayLike) -> tuple[np.ndarray, ...]:
    truth, ends = as_vector(y_true, "y_true"), check_array(intervals, ensure_all_finite=False)
    if ends.shape != (len(truth), 2):
        raise ValueError(f"intervals must have shape ({len(truth)}, 2), got {ends.shape}.")
    if np.isnan(ends).any():
        raise ValueError(f"Row {np.isnan(ends).any(axis=1).argmax()} of intervals holds NaN.")
    return truth, *ends.T


def regression_calibration_error(
    y_true: ArrayLike, y_mean: ArrayLike, y_std: ArrayLike, *, n_levels: int = 19
) -> float:
    """Return the mean gap between central intervals' confidence levels and their coverage.

    Parameters
    ----------
    y_true, y_mean, y_std : array-like of shape (n_samples,)
        The targets, and their predicted means and standard deviations.
    n_levels : int, default=19
        Evenly spaced levels between 0 and 1; the default is 0.05, 0.10, ... 0.95.

    Returns
    -------
    float
        From 0, the best, to 0.5.
    """
    check_argument("regression_calibration_error", "n_levels", n_levels, COUNT)
    residuals, _ = _standardise(y_true, y_mean, y_std)
    levels = np.arange(1, n_levels + 1) / (n_levels + 1)
    inside = np.searchsorted(np.sort(np.abs(residuals)), norm.interval(levels)[1], side="right")
    return float(np.abs(inside / len(residuals) - levels).mean())
