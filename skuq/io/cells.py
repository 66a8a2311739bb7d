"""Read a CSV, TSV, Excel or Parquet file into cells under their header, and decide nothing else."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from skuq._utils.names import listed, tidy
from skuq._utils.notes import note
from skuq.io.grids import split_grid
from skuq.io.header import ROWS_TO_SEARCH, filled_width, find_header, under_header
from skuq.io.reading import (
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_TABLE_BYTES,
    MOST_WORKBOOK_CELLS,
    ReadOptions,
    check_limit,
)

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", *_WORKBOOKS, *_PARQUET)
_SEPARATORS = ";\t,| "
# It is in no text, so that a file of one column may hold any of the others.
_NO_SEPARATOR = "\x1f"


def read_cells(path: Path, wanted: Collection[str], options: ReadOptions) -> pd.DataFrame:
    """Return the rows under the header, which is the first row to name most of ``wanted``.

    The index holds line numbers. An empty line is dropped, and a row of empty cells is kept.
    """
    check_limit(f"bytes in {path}", path.stat().st_size, MOST_TABLE_BYTES)
    separator, suffix = "", path.suffix.lower()
    if suffix in _PARQUET:
        table, header_line = _read_parquet(path), 0
    elif suffix in _WORKBOOKS:
        grid = _read_workbook(path, wanted)
        table, header_line = under_header(path, grid, wanted, options.no_header, False)
    else:
        text = _decode(path, options.encoding)
        grid, separator = _split_text(path, text, wanted, options.no_header)
        # R quotes its header. Between commas, one cell too many may also be a decimal comma.
        may_be_from_r = separator != "," or text.startswith('"')
        table, header_line = under_header(path, grid, wanted, options.no_header, may_be_from_r)
    if table.empty:
        raise ValueError(f"{path} has no rows under its header.")
    table.index.name = "line" if separator else "row"
    table.attrs = {"source": str(path), "separator": separator, "header": header_line}
    return table


def _decode(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {path} as text ({error}). Save it as CSV UTF-8, or pass --encoding."
        ) from error


def _split_text(
    path: Path, text: str, wanted: Collection[str], no_header: bool
) -> tuple[pd.DataFrame, str]:
    lines, samples = io.StringIO(text), {}
    # Those that the text lacks would all give the same one column.
    absent = [each for each in _SEPARATORS if each not in text]
    for separator in (each for each in _SEPARATORS if each not in absent[1:]):
        lines.seek(0)
        # The wrong separator can make one overlong cell of a wide row.
        with suppress(csv.Error):
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            samples[separator] = list(islice(filter(filled_width, rows), ROWS_TO_SEARCH))
    if not any(samples.values()):
        raise ValueError(f"{path} is empty, or is not a CSV or TSV file.")
    separator = _choose_separator(samples, wanted, no_header)
    width = max(map(len, samples.get(separator, [[""]])))
    check_limit(f"columns in {path}", width, MOST_COLUMNS)
    check_limit(f"cells in {path}", width * text.count("\n"), MOST_CELLS)
    try:
        return split_grid(text, separator, width), separator
    except csv.Error as error:
        raise ValueError(
            f"Cannot read {path}: {error}. Is a quote left open, or does a cell hold {separator!r}?"
        ) from error


def _choose_separator(
    samples: dict[str, list[list[str]]], wanted: Collection[str], no_header: bool
) -> str:
    """Take the first that gives the best header or, without one, rows of one width."""
    if no_header:
        even = (each for each, rows in samples.items() if len({len(row) for row in rows}) == 1)
        return next((each for each in even if len(samples[each][0]) > 1), _NO_SEPARATOR)
    headers = {each: find_header(rows, wanted) for each, rows in samples.items() if rows}
    # A space separates only where nothing else finds as many of the names.
    best = max(headers, key=lambda each: (headers[each][0][0], each != " ", headers[each][0][1]))
    return _NO_SEPARATOR if len(samples[best][headers[best][1]]) == 1 else best


def _read_workbook(path: Path, wanted: Collection[str]) -> pd.DataFrame:
    with _reading(path), ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_limit("bytes unpacked", size, MOST_TABLE_BYTES)
        for name in archive.namelist():
            check_limit("cells", _extent(archive.read(name)), MOST_WORKBOOK_CELLS)
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    sheets = {
        name: grid.astype(object).where(grid.notna(), "")
        for name, grid in sheets.items()
        if grid.size
    }
    if not sheets:
        raise ValueError(f"{path} is empty.")

    def names_found(name: str) -> int:
        (n_found, _), _ = find_header(sheets[name][:ROWS_TO_SEARCH].to_numpy().tolist(), wanted)
        return n_found

    name = max(sheets, key=names_found)
    if others := [each for each in sheets if each != name]:
        note(f"Sheet {name!r} of {path} is read, and not {listed(others)}.")
    return sheets[name]


def _extent(sheet: bytes) -> int:
    """Return the size of a sheet's grid. One far cell is a few bytes here, and vast in memory."""
    from openpyxl.utils import column_index_from_string

    letters = set(re.findall(rb"""\sr=["']([A-Z]{1,3})\d""", sheet))
    width = max((column_index_from_string(each.decode()) for each in letters), default=1)
    rows = re.findall(rb"""row\s+(?:[^<>]*?\s)?r=["'](\d+)""", sheet)
    return width * max(map(int, rows), default=sheet.count(b"<row"))


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with _reading(path):
        about = parquet.read_metadata(path)
        check_limit("columns", about.num_columns, MOST_COLUMNS)
        check_limit("cells", about.num_columns * about.num_rows, MOST_CELLS)
        size = sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups))
        check_limit("bytes unpacked", size, MOST_TABLE_BYTES)
        # A long text that is repeated is then held once.
        table = pd.read_parquet(path, read_dictionary=about.schema.names)
    table = table.reset_index(drop=table.index.names == [None]).rename(columns=tidy)
    texts = [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    return table.astype(dict.fromkeys(texts, object)).set_axis(range(1, len(table) + 1))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    # A damaged file can fail anywhere in these libraries, with any error.
    except Exception as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
