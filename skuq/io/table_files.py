"""Read a table in any format into cells under their header, and decide nothing else."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from skuq._utils.cells import exact_frame
from skuq._utils.names import tidy
from skuq.io import OPEN_IN_EXCEL
from skuq.io.delimited import split_text
from skuq.io.header import Table, under_header
from skuq.io.reading import MOST_TABLE_BYTES, ReadOptions, check_limit, check_size
from skuq.io.workbooks import read_sheet

WORKBOOKS, PARQUET, JSON_LINES = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".jsonl", ".ndjson")
_TEXTS = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", *JSON_LINES)


class EncodingError(ValueError):
    """A file is not text in the encoding that was given."""


def _open_zip(path: Path) -> IO[bytes]:
    archive = ZipFile(path)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, and must hold one table")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _open_zip,
}


def format_of(path: Path) -> str:
    """Return the suffix that names a file's format, under that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def is_table(path: Path) -> bool:
    """Tell a table by its name. A folder is one if it holds nothing but Parquet files."""
    if not path.is_dir():
        return format_of(path) in _TEXTS or path.suffix.lower() in (*WORKBOOKS, *PARQUET)
    parts = (each for each in path.rglob("[!._]*") if each.is_file())
    is_parquet = (each.suffix.lower() in PARQUET for each in parts)
    return path.suffix.lower() in PARQUET or (next(is_parquet, False) and all(is_parquet))


def read_cells(path: Path, wanted: Collection[str], options: ReadOptions) -> Table:
    """Return the rows under the header, which is the first row to name most of ``wanted``."""
    if path.name.startswith(OPEN_IN_EXCEL):
        raise ValueError(f"{path} only marks a workbook as open in Excel. Name the workbook.")
    check_limit(f"bytes in {path}", path.stat().st_size, MOST_TABLE_BYTES)
    if path.is_dir() or format_of(path) in PARQUET:
        with _reading(path):
            table = Table(_read_parquet(path))
    elif format_of(path) in WORKBOOKS:
        with _reading(path):
            lines = read_sheet(path, wanted, [options.group or ""], options.with_hidden)
        table = under_header(path, lines, wanted, options.no_header)
    elif format_of(path) in JSON_LINES:
        table = Table(_read_json_lines(path, _read_text(path, options.encoding)))
    else:
        text = _read_text(path, options.encoding)
        lines, separator = split_text(path, text, wanted, options.no_header)
        # R quotes its header. Between commas, one cell too many may also be a decimal comma.
        may_be_from_r = separator != "," or text.startswith('"')
        table = under_header(path, lines, wanted, options.no_header, separator, may_be_from_r)
    if table.cells.empty and not table.uneven:
        raise ValueError(f"{path} has no rows under its header.")
    return table


def _read_text(path: Path, encoding: str) -> str:
    opener = _UNPACKERS.get(path.suffix.lower(), lambda path: path.open("rb"))
    with _reading(path), opener(path) as file:
        content = file.read(MOST_TABLE_BYTES + 1)
        check_limit("bytes unpacked", len(content), MOST_TABLE_BYTES)
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except (UnicodeError, LookupError) as error:
        raise EncodingError(
            f"Cannot read {path} as text ({error}). Save it as CSV UTF-8, or pass --encoding."
        ) from error


def _read_json_lines(path: Path, text: str) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(io.StringIO(text), start=1):
        if line.strip():
            with _reading(f"{path}, line {number}"):
                if not isinstance(record := json.loads(line), dict):
                    raise ValueError("each line must hold one JSON object")
            records[number] = record
    check_size(path, len(records), len(set().union(*records.values())))
    lines = pd.Index(records, name="line")
    return pd.DataFrame(list(records.values()), lines, dtype=object).rename(columns=tidy)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import dataset, parquet

    found = dataset.dataset(path, format="parquet", partitioning="hive")
    parts = list(found.get_fragments())
    check_size(path, sum(part.metadata.num_rows for part in parts), len(found.schema))
    size = sum(group.total_byte_size for part in parts for group in part.row_groups)
    check_limit("bytes unpacked", size, MOST_TABLE_BYTES)
    if others := [
        part for part in parts if set(part.physical_schema.names) - {*found.schema.names}
    ]:
        raise ValueError(f"{others[0].path} has columns that {parts[0].path} lacks")
    # A long text that is repeated is then held once.
    table = exact_frame(parquet.read_table(path, read_dictionary=found.schema.names))
    table = table.reset_index(drop=table.index.names == [None]).rename(columns=tidy)
    # pandas' own types of column turn into floats at a null, as soon as they are mapped.
    texts = [name for name, dtype in table.dtypes.items() if not isinstance(dtype, np.dtype)]
    rows = pd.RangeIndex(1, len(table) + 1, name="row")
    return table.astype(dict.fromkeys(texts, object)).set_axis(rows)


@contextmanager
def _reading(place: object) -> Iterator[None]:
    try:
        yield
    # A damaged file can fail anywhere in these libraries, with any error.
    except Exception as error:
        raise ValueError(f"Cannot read {place}: {error}") from error
