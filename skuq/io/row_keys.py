"""Know a row by what it holds, wherever it stands and however its numbers are written."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from skuq._utils.cells import find_columns, texts_of
from skuq._utils.groups import row_digests
from skuq._utils.names import fold
from skuq._utils.numbers import Numbers
from skuq.io.reading import Rows

# The column of these keys in a file of rows to label.
KEY = "row_key"


def row_keys(rows: Rows) -> np.ndarray:
    return spelled_keys(content_digests(rows))


def spelled_keys(digests: np.ndarray) -> np.ndarray:
    """A key's first letter keeps a spreadsheet from taking it for a number."""
    return np.array([f"k{each:016x}" for each in digests.tolist()], dtype=object)


def content_digests(rows: Rows, columns: Iterable[str] | None = None) -> np.ndarray:
    """Sum up each image's file, each row of an array, or each row's cells in these columns."""
    if rows.paths is not None:
        digests = (hashlib.sha256(path.read_bytes()).digest()[:8] for path in rows.paths)
        return np.frombuffer(b"".join(digests), "<u8")
    if not isinstance(rows.X, pd.DataFrame):
        return row_digests(rows.X).view(np.uint64)
    return cell_digests(rows.X if columns is None else rows.X[find_columns(rows.X, columns)])


def cell_digests(cells: pd.DataFrame) -> np.ndarray:
    """Sum up each row's filled cells with their columns' names. The columns' order is no part."""
    numbers, total = Numbers(cells), np.zeros(len(cells), np.uint64)
    for place, mark in enumerate(numbers.proven_marks(slice(None))):
        values = (numbers.comma if mark == "," else numbers.point)[place]
        is_text = (np.isnan(values) | (numbers.units(place) != "")) & ~numbers.is_empty[place]
        # Adding zero turns -0.0 into 0.0.
        digests = pd.util.hash_array(values + 0)
        digests[is_text] = pd.util.hash_array(texts_of(cells.iloc[is_text, place], key=fold))
        name = pd.util.hash_array(np.array([fold(cells.columns[place])], dtype=object))
        total += pd.util.hash_array(digests ^ name) * ~numbers.is_empty[place]
    return total
