"""Displays in scikit-learn's convention."""

from skuq.plot.band import RegressionBandDisplay
from skuq.plot.cpse import CPSEDisplay
from skuq.plot.curve import LowShotCurveDisplay
from skuq.plot.defects import DefectMapDisplay
from skuq.plot.held_out import AcceptanceDisplay, HeldOutConfusionDisplay, RecallDisplay
from skuq.plot.importance import ColumnImportanceDisplay
from skuq.plot.intervals import IntervalDisplay
from skuq.plot.map import UncertaintyMapDisplay
from skuq.plot.ood import OODDisplay
from skuq.plot.reliability import ReliabilityDisplay
from skuq.plot.risk import RiskCoverageDisplay
from skuq.plot.style import method_style

__all__ = [
    "AcceptanceDisplay",
    "CPSEDisplay",
    "ColumnImportanceDisplay",
    "DefectMapDisplay",
    "HeldOutConfusionDisplay",
    "IntervalDisplay",
    "LowShotCurveDisplay",
    "OODDisplay",
    "RecallDisplay",
    "RegressionBandDisplay",
    "ReliabilityDisplay",
    "RiskCoverageDisplay",
    "UncertaintyMapDisplay",
    "method_style",
]
