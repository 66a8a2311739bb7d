"""Write files whole or not at all."""

import csv
import io
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_SUFFIX = ".partial"
_LONGEST_HEADER = 2**20
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace ``path``, and keep its mode and links. A crash or a full disk leaves it as it was."""
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not an ordinary file.")
    partial = target.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists() and target.stat().st_nlink > 1:
            # A hard link survives only a write in place, so that follows the complete copy.
            shutil.copyfile(partial, target)
        else:
            partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, table: "pd.DataFrame", float_format: str = "%r") -> None:
    """Write a table in which a spreadsheet finds no formula: such text gets a leading quote."""
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(map(_as_text, table.columns))
    columns = (_cells(column, float_format) for _, column in table.items())
    writer.writerows(zip(*columns, strict=True))
    write_atomically(path, content.getvalue())


def _cells(column: "pd.Series", float_format: str) -> list[Any]:
    """Return a column as it is to be written. pandas takes several times as long over floats."""
    cells = column.tolist()
    if column.dtype.kind == "f":
        cells = [float_format % cell for cell in cells]
    elif column.dtype.kind not in "biu":
        cells = list(map(_as_text, cells))
    for place in column.isna().to_numpy().nonzero()[0]:
        cells[place] = ""
    return cells


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def output_path(out: str, is_ours: Callable[[Path], bool], kind: str, *inputs: str) -> Path:
    """Check where a file will go before any work is spent on it. It may replace only its like."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise ValueError(f"--out {out} is a folder; name a file.")
    if path.is_file():
        if any(Path(each).exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"--out {out} would overwrite the input.")
        if path.stat().st_size and not is_ours(path):
            raise ValueError(f"--out {out} would overwrite a file that is not {kind}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def header_of(path: Path) -> list[str]:
    """Return the names on a file's first line, as :func:`write_csv` writes them."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(_LONGEST_HEADER).rstrip("\n").split(",")
