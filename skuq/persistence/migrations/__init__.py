"""Bring an estimator from an older model file into today's form, in which it predicts as it did."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from skuq.persistence.names import make_part

# By format: the parts that a later one changed or dropped, and those that it called otherwise.
_CHANGED_IN_4 = {
    *("Judgement", "RegressionJudgement", "Record", "LabelSets", "Alarm", "HeldOutTargets"),
    *("JointJudgement", "Gaps", "KeptRows"),
}
_CHANGED_IN_3 = {"Pool", "Forecaster", "Blend", "Panel", "Spread", "Places"}
_RENAMED_IN_3 = {"Reach": "ColumnRanges", "ProcessMember": "WeightedProcess"}
_BEFORE_FORMAT_3 = {"whole": False, "precision": "float32", "sentence_settings": False}
# The parameters with which PretrainedFeatures sees its input as it did in each format.
FORMER_SETTINGS: dict[int, dict[str, Any]] = {
    1: _BEFORE_FORMAT_3 | {"pooling": "first", "levels": "full", "reduce_jpegs": False},
    2: _BEFORE_FORMAT_3 | {"pooling": "vision", "levels": "each"},
}
# The module whose ``upgrade`` knows each estimator.
_UPGRADES = {
    **dict.fromkeys(["LowShotClassifier", "LowShotRegressor"], "committees"),
    **dict.fromkeys(["PostHocClassifier", "PostHocRegressor"], "committees"),
    **dict.fromkeys(["LaplaceClassifier", "SNGPClassifier"], "methods"),
    "PretrainedFeatures": "pretrained",
    **dict.fromkeys(["TableEncoder", "TextFeatures"], "encoders"),
}


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> str:
    """Change the parameters and fitted attributes in place, and name the class that takes them."""
    if version > 3 or name not in _UPGRADES:
        return name
    module = import_module(f"{__name__}.{_UPGRADES[name]}")
    return module.upgrade(name, version, parameters, fitted) or name


def restore_part(name: str, version: int, fields: dict[str, Any]) -> Any:
    """Return a fitted part. One whose form has changed is left as plain fields for ``upgrade``."""
    if (version < 4 and name in _CHANGED_IN_4) or (version < 3 and name in _CHANGED_IN_3):
        return SimpleNamespace(**fields)
    return make_part(_RENAMED_IN_3.get(name, name) if version < 3 else name, fields)
