"""Choose what the estimators learn from: the input itself, or a pretrained model's features."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

from skuq import preprocessing
from skuq._utils.names import listed
from skuq.persistence.migrations import FORMER_SETTINGS
from skuq.preprocessing.pretrained import MULTILINGUAL_MODEL, TEXT_MODEL, VISION_MODEL

NO_FEATURES, BEST_FOR_TEXTS = "none", "best for the texts"
_READING, _PREFIXED, _BLENDED = "way of embedding", "prefix before texts", "blended layers"
_FORMER_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def choose_features(X: Any, asked: str | None, has_text: bool) -> str | None:
    """Return the model for a folder's images or a table's free text. Arrays get none unasked."""
    if asked == NO_FEATURES:
        return None
    if asked is None:
        has_paths = not isinstance(X, pd.DataFrame) and X.dtype == object
        if has_text:
            return BEST_FOR_TEXTS
        return VISION_MODEL if has_paths else None
    if X.ndim == 2 and not has_text:
        raise ValueError(
            "--features needs images or a column of free text (see --text), as does --backbone."
        )
    return asked


def text_column(kinds: dict[str, str]) -> str:
    """Return the column of a table that a backbone is to read."""
    if list(kinds.values()) != ["text"]:
        raise ValueError(
            f"--backbone reads one column of free text, and the table has {listed(list(kinds))}. "
            "Name the text with --text, and leave out the others with --drop."
        )
    return next(iter(kinds))


def lasting_name(name: str) -> str:
    """Return a name that finds the model from any working directory."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def make_features(name: str, device: str, **parameters: Any) -> Any:
    if name == BEST_FOR_TEXTS:
        return preprocessing.TextFeatures(TEXT_MODEL, MULTILINGUAL_MODEL, device=device)
    if parameters:
        from skuq.persistence.migrations.pretrained import FormerFeatures  # It needs torch.

        return FormerFeatures(name, device=device, **parameters)
    return preprocessing.PretrainedFeatures(name, device=device)


def _manifest(study: Path) -> dict[str, Any]:
    # Opening the folder is what reports a damaged one.
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((study / "study.json").read_bytes()))
    return {}


def started_with(study: Path) -> tuple[str | None, dict[str, Any]]:
    """Return the model with which a study was started, if it was, and that model's parameters."""
    with suppress(LookupError, TypeError, AttributeError):
        manifest = _manifest(study)
        former = FORMER_SETTINGS[min(manifest["format_version"], 2)]
        return manifest["settings"]["features"], manifest["settings"].get(_READING, former) or {}
    return None, {}


def is_from_before_format_3(study: Path) -> bool:
    """Such a study marks a text's words, and reads the top 8 bits of a colour image."""
    return bool(started_with(study)[1])


def study_features(
    name: str | None, device: str, study: Path, X: Any
) -> tuple[dict[Any, Any], dict[str, Any]]:
    """Return what embeds a study's input as its first run did, and the settings that say so.

    There is a transformer for each column of text, or one for the images under the key None. They
    see no label, since any row may be one that a trial is tested on.
    """
    started, parameters = started_with(study)
    if name is None:
        return {}, {_READING: parameters or None}
    inputs = X.select_dtypes("string") if isinstance(X, pd.DataFrame) else {None: X}
    features = make_features(name, device, **parameters)
    if started == name == BEST_FOR_TEXTS and not _manifest(study)["settings"].get(_BLENDED):
        features.set_params(english=_FORMER_TEXT_MODEL, blend=False)
    fitted = {key: clone(features).fit(inputs[key]) for key in inputs}
    models: list[Any] = [getattr(each, "model_", each) for each in fitted.values()]
    checksums = {model.checksum_ for model in models}
    settings = {"pretrained weights": " ".join(sorted(checksums)), _READING: parameters or None}
    settings[_BLENDED] = features.blend or None
    if started and not _manifest(study)["settings"].get(_PREFIXED):
        for model in models:
            model.prefix_ = ""
    return fitted, settings | {_PREFIXED: any(model.prefix_ for model in models) or None}
