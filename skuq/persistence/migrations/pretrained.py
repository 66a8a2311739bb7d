"""Older forms of PretrainedFeatures."""

from typing import Any


def upgrade(version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    if version == 1:
        fitted["format_1_"] = True
