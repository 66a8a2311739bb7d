"""Write files whole or not at all."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_SUFFIX = ".partial"
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace ``path``; a crash or a full disk leaves the old file as it was."""
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not an ordinary file.")
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, table: "pd.DataFrame", **options: Any) -> None:
    """Write a table in which a spreadsheet finds no formula: such text gets a leading quote."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(as_text))
    safe = safe.rename(columns=as_text)
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n", **options))


def output_path(out: str, *inputs: str) -> Path:
    """Check where a file will go before any work is spent on it."""
    path = Path(out)
    if path.is_dir():
        raise ValueError(f"--out {out} is a folder; name a file.")
    if any(path.exists() and Path(each).exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"--out {out} would overwrite the input.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
