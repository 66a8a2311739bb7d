"""Read all of a table's columns of plain numbers at once, however many or long they are.

This only saves time: each column gets the numbers, and the verdicts, that it would cell by cell.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from skuq._utils.missing import SPELLINGS

_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]?\d\d?)?$"
# In the first, the mark could also group thousands. The second is the same under either mark.
_DOUBTFUL, _WHOLE = r"^-?[1-9]\d{0,2}[.,]\d{3}([eE]|$)", r"^-?\d+([.,]00?$|[eE]|$)"


class Writing(NamedTuple):
    """The mark in a column's numbers, and whether some cell can be read with no other."""

    mark: str
    is_proven: bool


_WRITINGS = [Writing(mark, is_proven) for mark in ("", ".", ",") for is_proven in (False, True)]


class PlainColumns:
    """Those of the labelled columns that have a numeric dtype, or text of nothing but numbers.

    ``places`` finds their ``values``. ``writings`` has an entry for each that is text.
    """

    def __init__(self, X: pd.DataFrame, labels: Sequence[Any]) -> None:
        dtypes = dict(zip(X.columns.tolist(), X.dtypes.tolist(), strict=True))
        is_text = {dtype: pd.api.types.is_string_dtype(dtype) for dtype in set(dtypes.values())}
        numeric = [label for label in labels if dtypes[label].kind in "iuf"]
        texts = [label for label in labels if is_text[dtypes[label]]]
        found, values, writings = _read_texts(_take(X, texts))
        self.writings = {texts[place]: each for place, each in zip(found, writings, strict=True)}
        self.places = {label: place for place, label in enumerate([*numeric, *self.writings])}
        self.values = np.hstack([_take(X, numeric).to_numpy(float, na_value=np.nan), values])


def _take(X: pd.DataFrame, labels: list[Any]) -> pd.DataFrame:
    places = {label: place for place, label in enumerate(X.columns.tolist())} if labels else {}
    return X.take([places[label] for label in labels], axis=1)


def _end_to_end(block: pd.DataFrame) -> pa.Array:
    """Return the cells, column after column. A long table may hold them as Arrow's already."""
    is_wide = block.shape[1] > len(block) or block.empty
    parts = [block.to_numpy(object).ravel("F")] if is_wide else [each for _, each in block.items()]
    chunks: list[pa.Array] = []
    for array in (pa.array(part, pa.large_string(), from_pandas=True) for part in parts):
        chunks += array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    return pa.concat_arrays(chunks).fill_null("")


def _read_texts(block: pd.DataFrame) -> tuple[list[int], np.ndarray, list[Writing]]:
    """Return the plain columns' places in the block, their numbers, and how they are written."""
    try:
        cells = _end_to_end(block)
    except (pa.ArrowException, UnicodeError):
        return [], np.empty((len(block), 0)), []

    def by_column(marked: Any) -> np.ndarray:
        return np.asarray(marked).reshape(block.shape, order="F")

    is_number = np.asarray(compute.match_substring_regex(cells, _NUMBER))
    is_plain = is_number.copy()
    is_plain[~is_number] = compute.is_in(
        compute.ascii_lower(cells.filter(~is_number)), pa.array(sorted(SPELLINGS))
    )
    cells = compute.if_else(is_number, cells, "0")
    is_fraction = ~by_column(compute.match_substring_regex(cells, _WHOLE))
    is_proof = is_fraction & ~by_column(compute.match_substring_regex(cells, _DOUBTFUL))
    has_comma = by_column(compute.match_substring(cells, ","))
    points, commas = ((is_fraction & each).any(axis=0) for each in (~has_comma, has_comma))
    if has_comma.any():
        cells = compute.replace_substring(cells, ",", ".")
    values = by_column(np.where(is_number, cells.cast(pa.float64()), np.nan))
    found = np.flatnonzero(by_column(is_plain).all(axis=0) & ~(points & commas))
    codes = 2 * points + 4 * commas + is_proof.any(axis=0)
    return found.tolist(), values[:, found], [_WRITINGS[code] for code in codes[found]]
