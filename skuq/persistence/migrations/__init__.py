"""Bring an estimator from an older model file into today's form, in which it predicts as it did."""

from typing import Any

from skuq.persistence.migrations import committees, pretrained, tables

_UPGRADES = {
    "LowShotClassifier": committees.upgrade,
    "PretrainedFeatures": pretrained.upgrade,
    "TableEncoder": tables.upgrade,
}


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Change the stored parameters and fitted attributes in place."""
    if name in _UPGRADES:
        _UPGRADES[name](version, parameters, fitted)
