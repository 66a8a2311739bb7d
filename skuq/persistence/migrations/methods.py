"""Older forms of the neural methods."""

from typing import Any

_SETTINGS = {
    "LaplaceClassifier": {"link": "sampling"},
    "SNGPClassifier": {"covariance": "per_class"},
}


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Up to format 2, a file holds draws of the last layer, and not their covariance."""
    if version <= 2:
        parameters |= _SETTINGS[name]
    if version <= 2 and fitted:
        fitted["net_"].parameters.update(_SETTINGS[name])
        fitted["score_variance_"] = None
