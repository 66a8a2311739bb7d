"""Older forms of the neural methods."""

from typing import Any


def upgrade_laplace(version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    if version <= 2:
        _average_draws({"link": "sampling"}, parameters, fitted)


def upgrade_sngp(version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    if version <= 2:
        _average_draws({"covariance": "per_class"}, parameters, fitted)


def _average_draws(
    setting: dict[str, str], parameters: dict[str, Any], fitted: dict[str, Any]
) -> None:
    """The file holds draws of the last layer, and not their covariance."""
    parameters |= setting
    if fitted:
        fitted["net_"].parameters.update(setting)
        fitted["score_variance_"] = None
