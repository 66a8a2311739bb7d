"""Bring an estimator from an older model file into today's form, in which it predicts as it did."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from skuq._utils.parts import PARTS
from skuq.persistence.migrations import committees, methods, pretrained, tables

_UPGRADES = {
    "LaplaceClassifier": methods.upgrade_laplace,
    "LowShotClassifier": committees.upgrade_lowshot_classifier,
    "LowShotRegressor": committees.upgrade_lowshot_regressor,
    "PostHocClassifier": committees.upgrade_posthoc_classifier,
    "PostHocRegressor": committees.upgrade_posthoc_regressor,
    "PretrainedFeatures": pretrained.upgrade,
    "SNGPClassifier": methods.upgrade_sngp,
    "TableEncoder": tables.upgrade,
}


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Change the stored parameters and fitted attributes in place."""
    if name in _UPGRADES:
        _UPGRADES[name](version, parameters, fitted)


def restore_part(name: str, version: int, fields: dict[str, Any]) -> Any:
    """Return a fitted part. One whose form has changed is left as plain fields for ``upgrade``."""
    if version < 3:
        if name in committees.CHANGED_PARTS:
            return SimpleNamespace(**fields)
        name = committees.RENAMED_PARTS.get(name, name)
    if name not in PARTS:
        # Nothing else loads these until images are fitted, since they need torch.
        import_module("skuq.committee.views.images")
    return PARTS[name](**fields)
