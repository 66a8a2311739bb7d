"""Older forms of TableEncoder and TextFeatures."""

from typing import Any


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    if fitted:
        # Only its size told a model that a text without words was unlike the training texts.
        fitted["mark_"] = 1000.0
    if version == 1 and fitted:
        # A spelling such as "na" could be a category of its own.
        styles = {column: {"known": values} for column, values in fitted["categories_"].items()}
        fitted |= {"styles_": styles, "closed_": [], "marked_": [], "text_features_": None}
    if version <= 2 and fitted:
        # Which columns had empty cells was not stored, except as a category of its own.
        optional = [column for column, values in fitted["categories_"].items() if "" in values]
        fitted |= {"optional_": optional, "group_columns_": [], "wordless_": fitted["marked_"]}
        # One transformer served all columns of text.
        step = fitted["text_features_"]
        texts = [column for column, kind in fitted["kinds_"].items() if kind == "text"]
        fitted["text_features_"] = {} if step is None else dict.fromkeys(texts, step)
