"""Calibration on out-of-fold scores, and the decisions that rest on it. It needs no torch."""

from skuq.heldout.assessment import Assessment
from skuq.heldout.decisions import Decisions, NoveltyDecisions, RegressionDecisions
from skuq.heldout.detecting import DetectorAssessment
from skuq.heldout.regression_assessment import RegressionAssessment, TargetsAssessment

__all__ = [
    "Assessment",
    "Decisions",
    "DetectorAssessment",
    "NoveltyDecisions",
    "RegressionAssessment",
    "RegressionDecisions",
    "TargetsAssessment",
]
