"""Write a command's table in the format that its name says, and over nobody's work."""

import bz2
import csv
import gzip
import hashlib
import io
import lzma
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from skuq.io.files import output_path, remove_leftovers, write_atomically
from skuq.io.sheets import write_sheet
from skuq.io.table_files import JSON_LINES, PARQUET, format_of

_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]")
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
# Any other name gets CSV.
_NOT_WRITTEN = re.compile(
    r"\.(7z|arrow|db|docx?|dta|feather|h5|hdf5|html?|np[yz]|numbers|ods|orc|pdf|pickle|pkl|sav"
    r"|skops|sqlite|tar|xls[bm]?|xml|ya?ml|zip|zst)"
)


class ResultFile:
    """A command's ``--out``. A hidden file beside it holds the checksum of what was written."""

    def __init__(self, out: str, kind: str, *inputs: str) -> None:
        self.kind, path = kind, Path(out)
        if any(map(_NOT_WRITTEN.fullmatch, (path.suffix.lower(), format_of(path)))):
            raise ValueError(f"--out {out}: skuq writes .csv, .tsv, .xlsx, .parquet and .jsonl.")
        self._checked = partial(output_path, out, self._is_untouched, f"{kind} as skuq wrote them")
        self.path = self._checked(*inputs)

    @property
    def is_workbook(self) -> bool:
        return format_of(self.path) == ".xlsx"

    def write(self, table: pd.DataFrame, float_format: str, choices: Any = None) -> None:
        """Write a table. A workbook takes Pillow images and ``choices``, as in write_sheet."""
        content = (
            write_sheet(table, choices)
            if self.is_workbook
            else _encode(self.path, table, float_format)
        )
        content = _PACKERS.get(self.path.suffix.lower(), bytes)(content)
        # Someone may have typed into the file while the command ran.
        self._checked()
        # Until the file is replaced, both its old and its new content are skuq's.
        contents = [self.path.read_bytes(), content] if self.path.exists() else [content]
        lines = "".join(map(self._line, contents))
        for path, written in (_checksums(self.path), lines), (self.path, content):
            remove_leftovers(path)
            write_atomically(path, written)

    def _line(self, content: bytes) -> str:
        return f"{self.kind} {hashlib.sha256(content).hexdigest()}\n"

    def _is_untouched(self, path: Path) -> bool:
        known = _checksums(path)
        return known.is_file() and self._line(path.read_bytes()).encode() in known.read_bytes()


def _checksums(path: Path) -> Path:
    return path.resolve().with_name(f".{path.resolve().name}.skuq")


def _encode(path: Path, table: pd.DataFrame, float_format: str) -> bytes:
    if (suffix := format_of(path)) in PARQUET:
        return table.to_parquet(index=False)
    if suffix in (*JSON_LINES, ".json"):
        options = {"lines": suffix != ".json", "double_precision": 15, "force_ascii": False}
        return table.to_json(orient="records", **options).encode()
    return for_excel(as_csv(table, float_format, "\t" if suffix in (".tsv", ".tab") else ","))


def for_excel(text: str) -> bytes:
    """Without a byte-order mark, Excel on Windows misreads all that is not ASCII."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def as_csv(table: pd.DataFrame, float_format: str = "%r", separator: str = ",") -> str:
    """Return a table in which a spreadsheet finds no formula: such text gets a leading quote."""
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_as_text, table.columns))
    columns = (_cells(column, float_format) for _, column in table.items())
    writer.writerows(zip(*columns, strict=True))
    return content.getvalue()


def _cells(column: pd.Series, float_format: str) -> list[Any]:
    """Return a column as it is to be written. pandas takes several times as long over floats."""
    cells = column.tolist()
    if column.dtype.kind == "f":
        cells = [float_format % cell for cell in cells]
    elif column.dtype.kind not in "biu":
        cells = list(map({cell: _as_text(cell) for cell in set(cells)}.get, cells))
    for place in column.isna().to_numpy().nonzero()[0]:
        cells[place] = ""
    return cells


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_it_was(value: Any) -> Any:
    """Take off the quote that :func:`as_csv` put before a text."""
    is_quoted = isinstance(value, str) and value.startswith("'") and _FORMULA.match(value[1:])
    return value[1:] if is_quoted else value
