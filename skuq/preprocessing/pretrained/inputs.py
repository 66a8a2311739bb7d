"""Take a column of images or texts in any form that users hold one."""

import os
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

MOST_CHARACTERS = 1_000_000


def as_images(X: Any) -> list[Any]:
    images = _as_list(X)
    # An opened file is read now, since two workers may be given the same image.
    for image in images:
        if isinstance(image, Image.Image):
            image.load()
    return images


def as_texts(X: Any, limited: bool = True) -> list[str]:
    """Return the texts. A missing one is empty."""
    texts = ["" if pd.isna(each) is True else each for each in _as_list(X)]
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"This model embeds texts, and row {row} of X holds a {type(text).__name__}."
            )
        if limited and len(text) > MOST_CHARACTERS:
            raise ValueError(
                f"The text that starts {text[:40]!r} has {len(text):,} characters, and the limit "
                f"is {MOST_CHARACTERS:,}. Split it, or leave it out."
            )
    return texts


def _as_list(X: Any) -> list[Any]:
    if hasattr(X, "columns") and X.shape[1] == 1:
        X = np.asarray(X, dtype=object)
    if isinstance(X, str | os.PathLike) or hasattr(X, "columns") or len(X) == 0:
        raise ValueError("X must be a sequence, or one column, of at least one image or text.")
    return [row[0] if _is_one_cell(row) else row for row in X]


def _is_one_cell(row: Any) -> bool:
    if isinstance(row, np.ndarray):
        return row.shape == (1,)
    return isinstance(row, list | tuple) and len(row) == 1 and not isinstance(row[0], list)
