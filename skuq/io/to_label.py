"""The file in which a person labels rows: what each shows, beside an empty cell for the answer."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from skuq._utils.deep_images import deep_pixels, on_scale
from skuq._utils.images import own_pixel_limit, to_rgb
from skuq._utils.names import fold, tidy
from skuq.io.answers import label_columns
from skuq.io.reading import Rows
from skuq.io.row_keys import KEY, row_keys
from skuq.io.sheets import PICTURE_SIDE

PICTURE = "picture"
_MOST_NUMBERS_SHOWN = 100


def to_label(
    rows: Rows, targets: list[str], names: pd.DataFrame, guesses: pd.DataFrame, with_pictures: bool
) -> pd.DataFrame:
    """Return the rows' names, the empty labels, the cells or pictures, the guesses and the keys."""
    names, guesses = (each.reset_index(drop=True) for each in (names, guesses))
    labels = pd.DataFrame(None, names.index, label_columns(targets), dtype="string")
    own = pd.concat([labels, guesses.assign(**{KEY: row_keys(rows)})], axis=1)
    table = rows.beside if rows.paths is not None else rows.X
    if isinstance(table, pd.DataFrame):
        cells = table.reset_index(drop=True).apply(_as_shown)
        # The identifiers are cells too, and "row" is skuq's own if the table has none.
        first = [name for name in names if name in cells and _are_alike(names[name], cells[name])]
        names = names.drop(columns=first)
        taken = set(map(fold, [*own, *names, PICTURE]))
        ending = {name: f"{name}_input" for name in cells if fold(name) in taken}
        names = names.join(cells[first].rename(columns=ending))
        cells = cells.drop(columns=first).rename(columns=ending)
    else:
        is_shown = table is not None and table.ndim == 2 and table.shape[1] <= _MOST_NUMBERS_SHOWN
        cells = pd.DataFrame(table if is_shown else None).rename(columns=lambda n: f"x{n + 1}")
    if with_pictures and (rows.paths is not None or rows.X.ndim > 2):
        labels[PICTURE] = pd.Series(thumbnails(rows.paths or rows.X), dtype=object)
    return pd.concat([names, labels, cells, own.drop(columns=label_columns(targets))], axis=1)


def _are_alike(names: pd.Series, cells: pd.Series) -> bool:
    return all(pd.isna(b) or tidy(a) == tidy(b) for a, b in zip(names, cells, strict=True))


def _as_shown(column: pd.Series) -> pd.Series:
    """Return numbers if all cells would be written as they are, and otherwise their text."""
    texts = [None if pd.isna(cell) or not tidy(cell) else str(cell).strip() for cell in column]
    numbers = [text and _plain_number(text) for text in texts]
    are_numbers = [each is None for each in numbers] == [each is None for each in texts]
    return pd.Series(numbers if are_numbers else texts, dtype=object)


def _plain_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    # A spreadsheet keeps 15 digits, and no leading zero.
    if not np.isfinite(number) or f"{number:.15g}" != tidy(text):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def thumbnails(images: Iterable[Any]) -> list[Image.Image]:
    """Return paths or arrays as pictures for a workbook's cells."""
    found = []
    with own_pixel_limit():
        for image in images:
            shown = image if (pixels := deep_pixels(image)) is None else on_scale(pixels, None)
            found.append(
                ImageOps.contain(to_rgb(shown, stretch=True), (PICTURE_SIDE, PICTURE_SIDE))
            )
    return found
