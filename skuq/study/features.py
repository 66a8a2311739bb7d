"""Choose what the estimators learn from: the input itself, or a pretrained model's features."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from skuq.persistence.migrations.pretrained import FORMER_SETTINGS
from skuq.preprocessing.pretrained import TEXT_MODEL, VISION_MODEL, PretrainedFeatures

NO_FEATURES = "none"
_READING = "way of embedding"


def choose_features(X: Any, asked: str | None, has_text: bool) -> str | None:
    """Return the model for a folder's images or a table's free text. Arrays get none unasked."""
    if asked == NO_FEATURES:
        return None
    if asked is None:
        has_paths = not isinstance(X, pd.DataFrame) and X.dtype == object
        if has_text:
            return TEXT_MODEL
        return VISION_MODEL if has_paths else None
    if X.ndim == 2 and not has_text:
        raise ValueError("--features needs images or a column of free text (see --text).")
    return asked


def lasting_name(name: str) -> str:
    """Return a name that finds the model from any working directory."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def started_with(study: Path) -> tuple[str | None, dict[str, Any]]:
    """Return the model with which a study was started, if it was, and that model's parameters."""
    # Opening the folder is what reports a damaged one.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        manifest = json.loads((study / "study.json").read_bytes())
        former = FORMER_SETTINGS[min(manifest["format_version"], 2)]
        return manifest["settings"]["features"], manifest["settings"].get(_READING, former) or {}
    return None, {}


def study_features(name: str, device: str, study: Path, X: Any) -> tuple[Any, dict[str, Any]]:
    """Return what embeds a study's input as its first run did, and the settings that say so."""
    parameters = started_with(study)[1]
    transformer = PretrainedFeatures(name, device=device, **parameters).fit(X)
    return transformer, {"pretrained weights": transformer.checksum_, _READING: parameters or None}
