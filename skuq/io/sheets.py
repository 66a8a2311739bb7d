"""Write a table as a workbook that is easy to read and to fill in."""

import io
from typing import Any

import pandas as pd
from PIL import Image

from skuq.io.reading import check_limit

_MOST_ROWS, _MOST_COLUMNS = 2**20 - 1, 2**14
# Widths are in characters, and those of the first rows set them.
_NARROWEST, _WIDEST, _ROWS_TO_MEASURE = 12, 70, 200
_PIXELS_OF_A_CHARACTER, _POINTS_OF_A_PIXEL, _MARGIN = 7, 0.75, 4
PICTURE_SIDE = 160


def write_sheet(table: pd.DataFrame) -> bytes:
    """Return a workbook in which text stays text, and a Pillow image lies inside its cell."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    check_limit("rows for a workbook", len(table), _MOST_ROWS)
    check_limit("columns for a workbook", table.shape[1], _MOST_COLUMNS)
    book, content, wrapped = Workbook(write_only=True), io.BytesIO(), Alignment(wrap_text=True)
    sheet = book.create_sheet("skuq")
    sheet.freeze_panes = "A2"
    for place, (name, column) in enumerate(table[:_ROWS_TO_MEASURE].items(), start=1):
        width = max(map(_width, [name, *column]))
        sheet.column_dimensions[get_column_letter(place)].width = min(width, _WIDEST)

    def cell(value: Any, row: int, column: int) -> Any:
        if isinstance(value, Image.Image):
            return _add_picture(sheet, value, row, column)
        if not isinstance(value, str):
            return value
        # openpyxl would store =1+1 as a formula, and #N/A as an error.
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        if len(value) > _WIDEST:
            text.alignment = wrapped
        return text

    for row, values in enumerate([table.columns, *table.to_numpy(object, na_value=None)]):
        sheet.append([cell(value, row, column) for column, value in enumerate(values)])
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
