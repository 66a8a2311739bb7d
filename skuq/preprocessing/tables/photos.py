"""A table's columns of photos, which it names by their paths."""

import os
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from skuq._utils.cells import texts_of
from skuq._utils.images import is_picture

_CELLS_TO_INSPECT = 20


def is_a_photo(cell: Any) -> bool:
    if isinstance(cell, str):
        return is_picture(cell)
    return isinstance(cell, os.PathLike | Image.Image) or np.ndim(cell) > 1


def photo_columns(X: pd.DataFrame) -> dict[Any, list[str]]:
    """Return the columns whose first filled cells mostly name image files, with those cells."""
    found = {}
    for name in X.columns[[dtype.kind in "OU" for dtype in X.dtypes]]:
        first = X[name].dropna().iloc[:_CELLS_TO_INSPECT]
        cells = [cell for cell in map(str, first) if cell.strip()]
        if 2 * sum(map(is_picture, cells)) > len(cells):
            found[name] = cells
    return found


def paths_in(column: pd.Series) -> np.ndarray:
    """Return the paths as they are written, since a file's name may hold any spaces."""
    if (is_empty := texts_of(column) == "").any():
        raise ValueError(
            f"Column {column.name!r} names no photo in {column.index.name or 'row'} "
            f"{column.index[is_empty][0]}. Give it one, or leave that row out."
        )
    return np.array(list(map(str, column)), dtype=object)
