"""Write a table as a workbook that is easy to read and to fill in."""

import io
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd
from PIL import Image

from skuq.io.reading import CHOICES, check_limit

_MOST_ROWS, _MOST_COLUMNS = 2**20 - 1, 2**14
# Widths are in characters, and those of the first rows set them.
_NARROWEST, _WIDEST, _ROWS_TO_MEASURE = 12, 70, 200
_PIXELS_OF_A_CHARACTER, _POINTS_OF_A_PIXEL, _MARGIN = 7, 0.75, 4
PICTURE_SIDE = 160
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT, _CUT, _AS_TEXT = 2**15 - 1, " [cut off]", "@"


def write_sheet(table: pd.DataFrame, choices: Mapping[str, Sequence[str]] | None = None) -> bytes:
    """Return a workbook in which text stays text, and a Pillow image lies inside its cell.

    The cells of the columns in ``choices`` offer those, and keep what is typed as text, such as 01.
    """
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    check_limit("rows for a workbook", len(table), _MOST_ROWS)
    check_limit("columns for a workbook", table.shape[1], _MOST_COLUMNS)
    book, content, wrapped = Workbook(write_only=True), io.BytesIO(), Alignment(wrap_text=True)
    sheet = book.create_sheet("skuq")
    sheet.freeze_panes = "A2"
    for place, (name, column) in enumerate(table[:_ROWS_TO_MEASURE].items(), start=1):
        width = max(map(_width, [name, *column]))
        sheet.column_dimensions[get_column_letter(place)].width = min(width, _WIDEST)
    offers = {table.columns.get_loc(name): each for name, each in (choices or {}).items()}
    for column in offers:
        sheet.column_dimensions[get_column_letter(column + 1)].number_format = _AS_TEXT

    def cell(value: Any, row: int, column: int) -> Any:
        if row and column in offers:
            (empty := WriteOnlyCell(sheet)).number_format = _AS_TEXT
            return empty
        if isinstance(value, Image.Image):
            return _add_picture(sheet, value, row, column)
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, storable(value))
        # openpyxl would store =1+1 as a formula, and #N/A as an error.
        text.data_type = "s"
        if len(value) > _WIDEST:
            text.alignment = wrapped
        return text

    for row, values in enumerate([table.columns, *table.to_numpy(object, na_value=None)]):
        sheet.append([cell(value, row, column) for column, value in enumerate(values)])
    if any(offers.values()):
        (known := book.create_sheet(CHOICES)).sheet_state = "hidden"
        for choices_of_a_row in zip_longest(*offers.values()):
            known.append([cell(choice, 0, 0) for choice in choices_of_a_row])
    for place, (column, offered) in enumerate(offers.items(), start=1):
        if offered:
            # The list refuses nothing, so that a person can name a new class.
            source = "'{0}'!${1}$1:${1}${2}".format(CHOICES, get_column_letter(place), len(offered))
            offer = DataValidation("list", formula1=source)
            offer.add("{0}2:{0}{1}".format(get_column_letter(column + 1), len(table) + 1))
            sheet.data_validations.append(offer)
    book.save(content)
    return content.getvalue()


def storable(text: str) -> str:
    """Return a text as a cell can hold it."""
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - len(_CUT)] + _CUT
    return _NOT_IN_XML.sub("\ufffd", text)


def _width(value: Any) -> float:
    if isinstance(value, Image.Image):
        return (PICTURE_SIDE + 2 * _MARGIN) / _PIXELS_OF_A_CHARACTER + 1
    return max(len(value) + 2, _NARROWEST) if isinstance(value, str) else _NARROWEST


def _add_picture(sheet: Any, picture: Image.Image, row: int, column: int) -> None:
    """Tie both corners to the cell, so that the picture follows a sort and a filter."""
    from openpyxl.drawing.image import Image as Drawing
    from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
    from openpyxl.utils.units import pixels_to_EMU

    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    corners = (
        AnchorMarker(column, pixels_to_EMU(_MARGIN + x), row, pixels_to_EMU(_MARGIN + y))
        for x, y in ((0, 0), picture.size)
    )
    sheet.add_image(Drawing(content), TwoCellAnchor("twoCell", *corners))
    sheet.row_dimensions[row + 1].height = (PICTURE_SIDE + 2 * _MARGIN) * _POINTS_OF_A_PIXEL
