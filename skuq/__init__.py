"""Uncertainty for neural networks trained on few samples, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skuq._registry import MODULE_OF_CLASS

__version__ = "0.4.0"

# Imported on first use, so that the command line and the metrics start without torch.
_HOMES = {
    **MODULE_OF_CLASS,
    "LowShotDetector": "estimators.detector",
    "PostHocClassifier": "estimators.posthoc",
    "PostHocRegressor": "estimators.posthoc",
    "predict_uncertainty": "metrics.uncertainty",
    "predict_set": "metrics.decisions",
    "predict_interval": "metrics.decisions",
    "predict_novel": "metrics.decisions",
    "predict_accept": "metrics.decisions",
    "predict_decisions": "metrics.decisions",
    "suggest_labels": "metrics.decisions",
    "assess": "metrics.decisions",
    "explain": "metrics.decisions",
    "estimate_shares": "metrics.decisions",
    "detect_shift": "metrics.decisions",
    "Audit": "audit.rounds",
    "UpdatedClassifier": "audit.learning",
    "Note": "_utils.notes",
    "save": "persistence.models",
    "load": "persistence.models",
}
__all__ = list(_HOMES)

# For editors and type checkers alone, which cannot follow the lazy import.
if TYPE_CHECKING:
    from skuq._utils.notes import Note as Note
    from skuq.audit.learning import UpdatedClassifier as UpdatedClassifier
    from skuq.audit.rounds import Audit as Audit
    from skuq.estimators.detector import LowShotDetector as LowShotDetector
    from skuq.estimators.lowshot import LowShotClassifier as LowShotClassifier
    from skuq.estimators.lowshot import LowShotRegressor as LowShotRegressor
    from skuq.estimators.posthoc import PostHocClassifier as PostHocClassifier
    from skuq.estimators.posthoc import PostHocRegressor as PostHocRegressor
    from skuq.methods.baseline import BaselineClassifier as BaselineClassifier
    from skuq.methods.baseline import BaselineRegressor as BaselineRegressor
    from skuq.methods.dropconnect import MCDropConnectClassifier as MCDropConnectClassifier
    from skuq.methods.dropconnect import MCDropConnectRegressor as MCDropConnectRegressor
    from skuq.methods.dropout import MCDropoutClassifier as MCDropoutClassifier
    from skuq.methods.dropout import MCDropoutRegressor as MCDropoutRegressor
    from skuq.methods.duq import DUQClassifier as DUQClassifier
    from skuq.methods.ensemble import DeepEnsembleClassifier as DeepEnsembleClassifier
    from skuq.methods.ensemble import DeepEnsembleRegressor as DeepEnsembleRegressor
    from skuq.methods.evidential import EvidentialClassifier as EvidentialClassifier
    from skuq.methods.evidential import EvidentialRegressor as EvidentialRegressor
    from skuq.methods.flipout import FlipoutClassifier as FlipoutClassifier
    from skuq.methods.flipout import FlipoutRegressor as FlipoutRegressor
    from skuq.methods.gradient import (
        GradientUncertaintyClassifier as GradientUncertaintyClassifier,
    )
    from skuq.methods.laplace import LaplaceClassifier as LaplaceClassifier
    from skuq.methods.laplace import LaplaceRegressor as LaplaceRegressor
    from skuq.methods.sngp import SNGPClassifier as SNGPClassifier
    from skuq.methods.swag import SWAGClassifier as SWAGClassifier
    from skuq.methods.swag import SWAGRegressor as SWAGRegressor
    from skuq.metrics.decisions import assess as assess
    from skuq.metrics.decisions import detect_shift as detect_shift
    from skuq.metrics.decisions import estimate_shares as estimate_shares
    from skuq.metrics.decisions import explain as explain
    from skuq.metrics.decisions import predict_accept as predict_accept
    from skuq.metrics.decisions import predict_decisions as predict_decisions
    from skuq.metrics.decisions import predict_interval as predict_interval
    from skuq.metrics.decisions import predict_novel as predict_novel
    from skuq.metrics.decisions import predict_set as predict_set
    from skuq.metrics.decisions import suggest_labels as suggest_labels
    from skuq.metrics.uncertainty import predict_uncertainty as predict_uncertainty
    from skuq.persistence.models import load as load
    from skuq.persistence.models import save as save


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skuq' has no attribute {name!r}")
    return getattr(import_module(f"skuq.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
