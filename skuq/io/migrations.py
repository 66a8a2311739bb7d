"""Bring the fitted attributes in a model file of format 1 into today's form."""

from typing import Any

from skuq.lowshot import format1


def upgrade(name: str, fitted: dict[str, Any], weights: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes, with which it predicts as it did."""
    if name == "LowShotClassifier":
        return format1.upgrade(fitted, weights)
    if name == "PretrainedFeatures":
        return {"format_1_": True}
    if name == "TableEncoder":
        # A spelling such as "na" could be a category of its own.
        styles = {column: {"known": values} for column, values in fitted["categories_"].items()}
        return fitted | {"styles_": styles, "closed_": [], "marked_": [], "text_features_": None}
    return fitted
