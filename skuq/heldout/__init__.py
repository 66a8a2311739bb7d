"""Calibration on out-of-fold scores, and the decisions that rest on it. It needs no torch."""

from skuq.heldout.assessment import Assessment
from skuq.heldout.decisions import Decisions, RegressionDecisions
from skuq.heldout.regression_assessment import RegressionAssessment, TargetsAssessment

__all__ = [
    "Assessment",
    "Decisions",
    "RegressionAssessment",
    "RegressionDecisions",
    "TargetsAssessment",
]
