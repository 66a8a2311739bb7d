"""Older forms of PretrainedFeatures."""

from typing import Any

# The parameters with which it sees its input as it did in each format, of models and of studies.
FORMER_SETTINGS: dict[int, dict[str, Any]] = {
    1: {"pooling": "first", "bits": "full", "reduce_jpegs": False},
    2: {"pooling": "vision", "sentence_settings": False},
}


def upgrade(version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    # A model of format 1 could be saved again in format 2.
    parameters |= FORMER_SETTINGS.get(1 if fitted.pop("format_1_", False) else version, {})
