"""A table's columns of photos, which it names by their paths."""

import os
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from skuq._utils.cells import texts_of


def is_a_photo(cell: Any) -> bool:
    if isinstance(cell, str):
        return PurePath(cell).suffix.lower() in Image.registered_extensions()
    return isinstance(cell, os.PathLike | Image.Image) or np.ndim(cell) > 1


def photo_columns(X: pd.DataFrame) -> dict[Any, Any]:
    """Return the columns whose first filled cell is the name of an image file, with that cell."""
    found = {}
    for name in X.columns[[dtype.kind in "OU" for dtype in X.dtypes]]:
        first = next((cell for cell in X[name].dropna() if str(cell).strip()), None)
        if isinstance(first, str | os.PathLike) and is_a_photo(os.fspath(first)):
            found[name] = first
    return found


def paths_in(column: pd.Series) -> np.ndarray:
    """Return the paths as they are written, since a file's name may hold any spaces."""
    if (is_empty := texts_of(column) == "").any():
        raise ValueError(
            f"Column {column.name!r} names no photo in {column.index.name or 'row'} "
            f"{column.index[is_empty][0]}. Give it one, or leave that row out."
        )
    return np.array(list(map(str, column)), dtype=object)
