"""Uncertainty for neural networks trained on few samples, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that the command line and the metrics start without torch.
_HOMES = {
    "BaselineClassifier": "classification.baseline",
    "MCDropoutClassifier": "classification.dropout",
    "MCDropConnectClassifier": "classification.dropconnect",
    "DeepEnsembleClassifier": "classification.ensemble",
    "DUQClassifier": "classification.duq",
    "FlipoutClassifier": "classification.flipout",
    "GradientUncertaintyClassifier": "classification.gradient",
    "LowShotClassifier": "classification.lowshot",
    "BaselineRegressor": "regression.baseline",
    "MCDropoutRegressor": "regression.dropout",
    "MCDropConnectRegressor": "regression.dropconnect",
    "DeepEnsembleRegressor": "regression.ensemble",
    "FlipoutRegressor": "regression.flipout",
    "predict_uncertainty": "metrics.uncertainty",
    "save": "persistence",
    "load": "persistence",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from skuq.classification.baseline import BaselineClassifier as BaselineClassifier
    from skuq.classification.dropconnect import MCDropConnectClassifier as MCDropConnectClassifier
    from skuq.classification.dropout import MCDropoutClassifier as MCDropoutClassifier
    from skuq.classification.duq import DUQClassifier as DUQClassifier
    from skuq.classification.ensemble import DeepEnsembleClassifier as DeepEnsembleClassifier
    from skuq.classification.flipout import FlipoutClassifier as FlipoutClassifier
    from skuq.classification.gradient import (
        GradientUncertaintyClassifier as GradientUncertaintyClassifier,
    )
    from skuq.classification.lowshot import LowShotClassifier as LowShotClassifier
    from skuq.metrics.uncertainty import predict_uncertainty as predict_uncertainty
    from skuq.persistence import load as load
    from skuq.persistence import save as save
    from skuq.regression.baseline import BaselineRegressor as BaselineRegressor
    from skuq.regression.dropconnect import MCDropConnectRegressor as MCDropConnectRegressor
    from skuq.regression.dropout import MCDropoutRegressor as MCDropoutRegressor
    from skuq.regression.ensemble import DeepEnsembleRegressor as DeepEnsembleRegressor
    from skuq.regression.flipout import FlipoutRegressor as FlipoutRegressor


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skuq' has no attribute {name!r}")
    return getattr(import_module(f"skuq.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
