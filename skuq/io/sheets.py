"""Write a table as a workbook that is easy to read and to fill in."""

import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from PIL import Image

from skuq.io.reading import CHOICES, LABEL, check_limit

_MOST_ROWS, _MOST_COLUMNS = 2**20 - 1, 2**14
# Widths are in characters, and those of the first rows set them.
_NARROWEST, _WIDEST, _ROWS_TO_MEASURE = 12, 70, 200
_PIXELS_OF_A_CHARACTER, _POINTS_OF_A_PIXEL, _MARGIN = 7, 0.75, 4
PICTURE_SIDE = 160
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT, _CUT, _AS_TEXT = 2**15 - 1, " [cut off]", "@"


def write_sheet(table: pd.DataFrame, choices: Sequence[str] = ()) -> bytes:
    """Return a workbook in which text stays text, and a Pillow image lies inside its cell.

    With ``choices``, the label cells offer those, and keep what is typed as text, such as 01.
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
    answered = table.columns.get_loc(LABEL) if choices else None

    def cell(value: Any, row: int, column: int) -> Any:
        if row and column == answered:
            (empty := WriteOnlyCell(sheet)).number_format = _AS_TEXT
            return empty
        if isinstance(value, Image.Image):
            return _add_picture(sheet, value, row, column)
        if not isinstance(value, str):
            return value
        if len(value) > _LONGEST_TEXT:
            value = value[: _LONGEST_TEXT - len(_CUT)] + _CUT
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", value))
        # openpyxl would store =1+1 as a formula, and #N/A as an error.
        text.data_type = "s"
        if len(value) > _WIDEST:
            text.alignment = wrapped
        return text

    for row, values in enumerate([table.columns, *table.to_numpy(object, na_value=None)]):
        sheet.append([cell(value, row, column) for column, value in enumerate(values)])
    if answered is not None:
        # The list refuses nothing, so that a person can name a new class.
        offer = DataValidation("list", formula1=f"'{CHOICES}'!$A$1:$A${len(choices)}")
        offer.add("{0}2:{0}{1}".format(get_column_letter(answered + 1), len(table) + 1))
        sheet.data_validations.append(offer)
        (known := book.create_sheet(CHOICES)).sheet_state = "hidden"
        for choice in choices:
            known.append([cell(choice, 0, 0)])
    book.save(content)
    return content.getvalue()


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
