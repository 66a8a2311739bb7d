"""Read a workbook's sheet as a person sees it."""

import re
import warnings
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from skuq._utils.names import fold, listed
from skuq._utils.notes import note
from skuq.io.header import ROWS_TO_SEARCH, Lines, Score, filled_width, find_header
from skuq.io.reading import CHOICES, MOST_TABLE_BYTES, MOST_WORKBOOK_CELLS, check_limit

_FORMULA = re.compile(rb"<(\w+:)?f[ />]")


def read_sheet(
    path: Path, wanted: Collection[str], also_named: Collection[str], with_hidden: bool
) -> Lines:
    """Return the rows of the first visible sheet that has most of the wanted names."""
    import openpyxl

    has_formulas = awaits_calculation = False
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_limit("bytes unpacked", size, MOST_TABLE_BYTES)
        for content in map(archive.read, archive.namelist()):
            check_limit("cells", _extent(content), MOST_WORKBOOK_CELLS)
            has_formulas |= bool(_FORMULA.search(content))
            awaits_calculation |= b'fullCalcOnLoad="1"' in content
    # openpyxl warns of the styles and extensions that it would lose in saving.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(path, data_only=True, keep_links=False)
        sheets = {each: _lines(each) for each in book.worksheets if each.sheet_state == "visible"}
        if not (sheets := {sheet: lines for sheet, lines in sheets.items() if lines}):
            raise ValueError("its visible sheets are empty.")
        sheet = max(sheets, key=lambda each: _header(sheets[each], wanted)[0][:2])
        if has_formulas:
            with closing(openpyxl.load_workbook(path, read_only=True)) as formulas:
                _check_formulas(sheet, formulas[sheet.title], awaits_calculation)
    others = [each for each in book.worksheets if each in sheets or each.sheet_state != "visible"]
    if titles := [each.title for each in others if each is not sheet and each.title != CHOICES]:
        note(f"Sheet {sheet.title!r} of {path} is read, and not {listed(titles)}.")
    lines = _fill_merged(sheet, sheets[sheet], wanted)
    if with_hidden:
        return lines
    return _visible(path, sheet, lines, {*map(fold, wanted), *map(fold, also_named)} - {""})


def _extent(sheet: bytes) -> int:
    """Return the size of a sheet's grid. One far cell is a few bytes here, and vast in memory."""
    from openpyxl.utils import column_index_from_string

    ends = re.findall(rb"""(?:mergeCell|hyperlink)\s[^<>]*?ref=["']\w+:([A-Z]+)(\d+)""", sheet)
    # A row or a cell that has nothing but a format does not count.
    ends += re.findall(rb"""\sr=["']([A-Z]{1,3})(\d+)[^<>/]*>(?!</)""", sheet)
    letters = {letters.decode() for letters, _ in ends}
    width = max(map(column_index_from_string, letters), default=1)
    return width * max((int(row) for _, row in ends), default=sheet.count(b"<row"))


def _lines(sheet: Any) -> Lines:
    ends = [place for place, cell in sheet._cells.items() if cell.value is not None]
    ends += [(each.max_row, each.max_col) for each in sheet.merged_cells.ranges]
    height, width = map(max, zip((1, 1), *ends, strict=True))
    values = sheet.iter_rows(max_row=height, max_col=width, values_only=True)
    rows = [["" if cell is None else cell for cell in row] for row in values]
    return dict(enumerate(rows, start=1)) if any(map(filled_width, rows)) else {}


def _header(lines: Lines, wanted: Collection[str]) -> tuple[Score, int]:
    """Return how good a sheet's header is, and its row."""
    numbers = [number for number, row in lines.items() if filled_width(row)][:ROWS_TO_SEARCH]
    score, place = find_header([lines[number] for number in numbers], wanted)
    return score, numbers[place]


def _check_formulas(sheet: Any, formulas: Any, awaits_calculation: bool) -> None:
    """Programs that write a formula store no result for it, or 0 with a request to calculate."""
    formulas.reset_dimensions()
    cells = [sheet[cell.coordinate] for row in formulas for cell in row if cell.data_type == "f"]
    lacking = [cell for cell in cells if cell.value is None and cell.data_type == "n"]
    if awaits_calculation and all(cell.value == 0 for cell in cells):
        lacking = cells
    if lacking:
        raise ValueError(
            f"cell {lacking[0].coordinate} of sheet {sheet.title!r} holds a formula without its "
            "result. Open the workbook in a spreadsheet program, let it calculate, and save it."
        )


def _fill_merged(sheet: Any, lines: Lines, wanted: Collection[str]) -> Lines:
    """Give each cell of a merged range its value, unless it is a title or spans several names."""
    wide = []
    for left, top, right, bottom in (each.bounds for each in sheet.merged_cells.ranges):
        for number in range(top, bottom + 1):
            lines[number][left - 1] = lines[top][left - 1]
            wide += [(number, left, right)] * (right > left)
    (n_found, *_), header = _header(lines, wanted)
    spanned = {number for number, _, _ in wide}
    # In a header of two rows, the lower one names the columns.
    while header in spanned and filled_width(lines.get(header + 1, ())):
        if find_header([lines[header + 1]], wanted)[0][0] < max(n_found, 1):
            break
        lines[header], header = lines[header][:1], header + 1
    for number, left, right in wide:
        row = lines[number]
        if number > header and filled_width(row[: left - 1] + row[right:]):
            row[left:right] = [row[left - 1]] * (right - left)
    return lines


def _visible(path: Path, sheet: Any, lines: Lines, named: set[str]) -> Lines:
    """Leave out hidden rows, and the hidden columns that were not asked for by name."""
    header = _header(lines, named)[1]
    names, rows = lines[header], sheet.row_dimensions
    hidden_rows = {
        n for n in rows if rows[n].hidden and n != header and filled_width(lines.get(n, ()))
    }
    hidden_columns = {
        place
        for each in sheet.column_dimensions.values()
        if each.hidden
        for place in range(each.min - 1, min(each.max, len(names)))
        if fold(names[place]) not in named
    }
    if hidden_rows:
        note(f"{len(hidden_rows)} hidden or filtered row(s) of {path} are left out.")
    if titles := [names[place] for place in sorted(hidden_columns) if names[place] != ""]:
        note(f"The hidden column(s) {listed(titles)} of {path} are left out.")
    return {
        number: [cell for place, cell in enumerate(row) if place not in hidden_columns]
        for number, row in lines.items()
        if number not in hidden_rows
    }
