"""Older forms of PretrainedFeatures."""

from typing import Any

_BEFORE_FORMAT_3 = {"whole": False, "precision": "float32", "sentence_settings": False}
# The parameters with which it sees its input as it did in each format, of models and of studies.
FORMER_SETTINGS: dict[int, dict[str, Any]] = {
    1: _BEFORE_FORMAT_3 | {"pooling": "first", "levels": "full", "reduce_jpegs": False},
    2: _BEFORE_FORMAT_3 | {"pooling": "vision", "levels": "each"},
}


def upgrade(version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    # A model of format 1 could be saved again in format 2.
    parameters |= FORMER_SETTINGS.get(1 if fitted.pop("format_1_", False) else version, {})
