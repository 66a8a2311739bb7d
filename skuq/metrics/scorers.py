"""Scorers for ``scoring=``. Greater is always better, and all of them pickle."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import norm

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.missing import without_the_pool
from skuq._utils.sklearn_private import MetricScorer, count_rows
from skuq.metrics.calibration import expected_calibration_error
from skuq.metrics.pcc import pcc_score
from skuq.metrics.ranking import area_under_risk_coverage, ood_auc_score
from skuq.metrics.regression import gaussian_nll, interval_coverage, regression_calibration_error
from skuq.metrics.uncertainty import predict_uncertainty, predict_with_uncertainty, unwrap

Scorer = Callable[[Any, Any, Any], float]


def _labelled(estimator: Any, y: Any, X: Any) -> list[Any]:
    """A score counts only the rows that have a label."""
    return without_the_pool(y, getattr(unwrap(estimator)[1], "missing_label", None), X)


class PCCScorer(MetricScorer):
    """It is one of scikit-learn's own, so that a threshold can be tuned by it."""

    def _score(self, method_caller: Any, estimator: Any, X: Any, y_true: Any, **more: Any) -> Any:
        y_true, rows = _labelled(estimator, y_true, np.arange(count_rows(X)))
        more = {
            name: each if each is None else np.asarray(each)[rows] for name, each in more.items()
        }
        return super()._score(
            lambda *a, **k: method_caller(*a, **k)[rows], estimator, X, y_true, **more
        )


def _ece(estimator: Any, X: Any, y: Any, **options: Any) -> float:
    y, X = _labelled(estimator, y, X)
    proba = estimator.predict_proba(X)
    return -expected_calibration_error(y, proba, **{"labels": estimator.classes_} | options)


def _ood_auc(estimator: Any, X: Any, y: Any = None, *, X_ood: Any, measure: str) -> float:
    return ood_auc_score(*(predict_uncertainty(estimator, each, measure) for each in (X, X_ood)))


def _risk_coverage(estimator: Any, X: Any, y: Any, *, measure: str) -> float:
    y, X = _labelled(estimator, y, X)
    proba, found = predict_with_uncertainty(estimator, X, [measure])
    return -area_under_risk_coverage(y, estimator.classes_[proba.argmax(axis=1)], found[measure])


def _gaussian(estimator: Any, X: Any, y: Any, *, error: Callable[..., float]) -> float:
    y, X = _labelled(estimator, y, X)
    mean, found = predict_with_uncertainty(estimator, X, ["total"])
    return -error(y, mean, found["total"])


def gaussian_coverage(y: Any, mean: np.ndarray, std: np.ndarray, level: float) -> float:
    """Return the coverage of Gaussians' central intervals."""
    return interval_coverage(y, mean[:, None] + np.outer(std, norm.interval(level)))


def _coverage_gap(y: Any, mean: np.ndarray, std: np.ndarray, *, level: float) -> float:
    return abs(gaussian_coverage(y, mean, std, level) - level)


def make_ece_scorer(**ece_options: Any) -> Scorer:
    """Score a classifier by its expected calibration error, negated.

    Parameters
    ----------
    **ece_options
        ``n_bins`` and ``strategy`` of :func:`expected_calibration_error`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    # Bad options fail here, since a search would turn their error into a score of NaN.
    binning = {name: value for name, value in ece_options.items() if name != "labels"}
    expected_calibration_error([0], [0.0], **binning)
    return partial(_ece, **ece_options)


def make_ood_auc_scorer(X_ood: Any, measure: str = "auto") -> Scorer:
    """Score how well an estimator's uncertainty tells the scored rows from ``X_ood``.

    Parameters
    ----------
    X_ood : array-like
        Unfamiliar rows, used whole in every split.
    measure : str, default="auto"
        As in :func:`skuq.predict_uncertainty`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    return partial(_ood_auc, X_ood=X_ood, measure=measure)


def make_risk_coverage_scorer(measure: str = "auto") -> Scorer:
    """Score a classifier by the area under its risk-coverage curve, negated.

    Parameters
    ----------
    measure : str, default="auto"
        As in :func:`skuq.predict_uncertainty`.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    return partial(_risk_coverage, measure=measure)


def make_pcc_scorer(alpha: float = 0.5, pos_label: Any = None) -> Scorer:
    """Score a binary classifier by PCC; ``TunedThresholdClassifierCV`` accepts this scorer.

    Parameters
    ----------
    alpha : float, default=0.5
        The weight of the positive class.
    pos_label : label, default=None
        The positive class. By default the later of the two in sorted order.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    pcc_score([0, 1], [0, 1], alpha=alpha)
    return PCCScorer(pcc_score, 1, {"alpha": alpha, "pos_label": pos_label})


def make_gaussian_nll_scorer() -> Scorer:
    """Score a regressor by :func:`gaussian_nll`, negated.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    return partial(_gaussian, error=gaussian_nll)


def make_coverage_scorer(confidence_level: float = 0.9) -> Scorer:
    """Score a regressor by the distance of its intervals' coverage from their level, negated.

    Coverage itself would make a search prefer the widest intervals.

    Parameters
    ----------
    confidence_level : float, default=0.9
        The intervals' level.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    check_argument("make_coverage_scorer", "confidence_level", confidence_level, FRACTION)
    return partial(_gaussian, error=partial(_coverage_gap, level=confidence_level))


def make_regression_calibration_scorer(n_levels: int = 19) -> Scorer:
    """Score a regressor by :func:`regression_calibration_error`, negated.

    Parameters
    ----------
    n_levels : int, default=19
        The number of confidence levels.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``.
    """
    return partial(_gaussian, error=partial(regression_calibration_error, n_levels=n_levels))


# The names under which a model file holds the parts of these scorers.
SCORING_FUNCTIONS: dict[str, Callable[..., float]] = {
    "ece": _ece,
    "ood auc": _ood_auc,
    "risk coverage": _risk_coverage,
    "gaussian": _gaussian,
    "gaussian nll": gaussian_nll,
    "coverage gap": _coverage_gap,
}
