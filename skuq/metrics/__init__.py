"""Measures of uncertainty's quality on arrays, and scorers for any scikit-learn estimator."""

from skuq.metrics.calibration import expected_calibration_error
from skuq.metrics.pcc import pcc_interval, pcc_score
from skuq.metrics.ranking import area_under_risk_coverage, ood_auc_score, risk_coverage_curve
from skuq.metrics.regression import (
    gaussian_nll,
    interval_coverage,
    interval_score,
    regression_calibration_error,
)
from skuq.metrics.scorers import (
    make_coverage_scorer,
    make_ece_scorer,
    make_gaussian_nll_scorer,
    make_ood_auc_scorer,
    make_pcc_scorer,
    make_regression_calibration_scorer,
    make_risk_coverage_scorer,
)

__all__ = [
    "area_under_risk_coverage",
    "expected_calibration_error",
    "gaussian_nll",
    "interval_coverage",
    "interval_score",
    "make_coverage_scorer",
    "make_ece_scorer",
    "make_gaussian_nll_scorer",
    "make_ood_auc_scorer",
    "make_pcc_scorer",
    "make_regression_calibration_scorer",
    "make_risk_coverage_scorer",
    "ood_auc_score",
    "pcc_interval",
    "pcc_score",
    "regression_calibration_error",
    "risk_coverage_curve",
]
