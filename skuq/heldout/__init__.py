"""Decisions from held-out scores. Plain NumPy, with no knowledge of networks."""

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
