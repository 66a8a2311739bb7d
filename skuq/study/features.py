"""Choose what the estimators learn from: the input itself, or a pretrained model's features."""

from pathlib import Path
from typing import Any

import pandas as pd

from skuq.preprocessing.pretrained import TEXT_MODEL, VISION_MODEL

NO_FEATURES = "none"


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
