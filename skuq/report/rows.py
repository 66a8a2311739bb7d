"""Show a user's rows on a page: as photos, as texts, or by their cells."""

import io
import os
from collections.abc import Sequence
from itertools import filterfalse, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from skuq._utils.images import is_picture, own_pixel_limit, to_rgb
from skuq._utils.names import is_personal, tidy
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.explanation.columns import PHOTO, TEXT, as_table, kind_of_rows
from skuq.plot.defects import with_map
from skuq.report.pages import embedded

_SIDE, _LONGEST_TEXT, _MOST_CELLS = 240, 300, 5


class Shown(NamedTuple):
    """One row. It has a photo, a text or cells."""

    name: str
    photo: str = ""
    text: str = ""
    cells: Sequence[tuple[Any, str]] = ()


class Rows:
    """The rows that were given to ``fit``."""

    def __init__(self, X: Any, names: Sequence[str] | None) -> None:
        self.table, self.names = as_table(X), names
        self.X = self.table if hasattr(X, "columns") else X.tocsr() if hasattr(X, "tocsr") else X
        is_one_column = self.table is None or self.table.shape[1] == 1
        self.kind = kind_of_rows(X) if is_one_column else ""
        self.noun = self.kind if self.kind in (PHOTO, TEXT) else "row"
        self.photo_column = (
            None if self.table is None else next(filter(self._has_photos, self.table), None)
        )

    def __len__(self) -> int:
        return int(count_rows(self.X))

    def take(self, rows: np.ndarray) -> Any:
        return take_rows(self.X, rows)

    def show(self, row: int, columns: Sequence[Any] = (), odd: np.ndarray | None = None) -> Shown:
        """Of a table, show the first few of these columns. On a photo, outline what is ``odd``."""
        if self.noun == "row":
            if self.table is None:
                return Shown(self._name(row))
            names = [name for name in columns if name in self.table] or list(self.table)
            names = [name for name in names if name != self.photo_column]
            names = list(islice(filterfalse(self._is_personal, names), _MOST_CELLS))
            cells = [(name, _cell(self.table[name].iloc[row])) for name in names]
            photo = self.photo_column and _thumbnail(self.table[self.photo_column].iloc[row], odd)
            return Shown(self._name(row), photo or "", cells=cells)
        value = (
            next(iter(self.take(np.array([row])))) if self.table is None else self.table.iat[row, 0]
        )
        if self.kind == TEXT:
            return Shown(self._name(row), text=_cell(value))
        is_a_file = isinstance(value, str | os.PathLike) and self.names is None
        name, photo = os.fspath(value) if is_a_file else self._name(row), _thumbnail(value, odd)
        return Shown(name, photo, "" if photo else "This photo cannot be shown.")

    def _has_photos(self, name: Any) -> bool:
        assert self.table is not None
        return self.table[name].dtype.kind == "O" and is_picture(str(self.table[name].iloc[0]))

    def _is_personal(self, name: Any) -> bool:
        assert self.table is not None
        column = self.table[name]
        return column.dtype.kind == "O" and is_personal(str(name), column.map(str).to_numpy())

    def _name(self, row: int) -> str:
        if self.names is not None:
            return str(self.names[row])
        return f"row {self.X.index[row] if isinstance(self.X, pd.DataFrame | pd.Series) else row}"


def _cell(value: Any) -> str:
    if np.all(pd.isna(value)):
        return "(empty)"
    text = f"{value:.6g}" if isinstance(value, float | np.floating) and value % 1 else tidy(value)
    text = text.removesuffix(" 00:00:00")
    return f"{text[:_LONGEST_TEXT]}…" if len(text) > _LONGEST_TEXT else text


def _thumbnail(photo: Any, odd: np.ndarray | None) -> str:
    """Return an image's source, or "" for a photo that cannot be read."""
    if isinstance(photo, np.ndarray) and photo.dtype != np.uint8:
        # An array may be on any scale.
        photo = (photo.astype(float) - photo.min()) / (float(photo.max()) - float(photo.min()) or 1)
    try:
        with own_pixel_limit():
            image, buffer = to_rgb(photo, stretch=True), io.BytesIO()
    except ValueError:
        return ""
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    if odd is not None:
        image = with_map(ImageOps.contain(image, (_SIDE, _SIDE)), odd)
    # Without its metadata, which may say where a photo was taken.
    Image.fromarray(np.asarray(image)).save(buffer, "JPEG", quality=85)
    return embedded(buffer.getvalue(), "jpeg")
