"""An audit's folder: its record, the sheets that people fill in, and the results."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from skuq._utils.notes import note
from skuq.io.answers import read_answers
from skuq.io.files import PARTIAL_SUFFIX, write_atomically
from skuq.io.matching import NOT_FOUND, locate
from skuq.io.reading import LABEL, ReadOptions, Rows
from skuq.io.table_files import is_table

FORMAT_VERSION = 1
LABELS, MODEL, REPORT = "labels.csv", "model.skops", "report.html"
_RECORD, _LOCK, _PLAIN = "audit.npz", ".lock", "plain"


class AuditFolder:
    """The record is one file, so a kill leaves it whole. No file of a person's is ever replaced."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self.settings = path, settings
        self.record: dict[str, Any] | None = None
        if not (path / _RECORD).exists():
            return
        try:
            with np.load(path / _RECORD, allow_pickle=False) as stored:
                arrays = dict(stored)
            plain = json.loads(arrays.pop(_PLAIN).item())
            if (version := plain["format_version"]) == FORMAT_VERSION:
                self.record, first = arrays | plain["record"], plain["settings"]
        # One changed byte can fail anywhere in zipfile, json or NumPy, with any error.
        except Exception as error:
            raise ValueError(f"{path / _RECORD} is damaged ({error}). Restore a copy.") from error
        if self.record is None:
            raise ValueError(
                f"{path} has format version {version}, and this skuq reads up to "
                f"{FORMAT_VERSION}. Upgrade skuq."
            )
        for name in (name for name in first | settings if first.get(name) != settings.get(name)):
            old, new = first.get(name), settings.get(name)
            was = f" ({old}, not {new})" * isinstance(old, int | float)
            raise ValueError(
                f"{path} holds an audit that differs in its {name}{was}. Repeat the first "
                "command, or choose another folder with --out."
            )

    def save(self, record: dict[str, Any]) -> None:
        arrays = {name: each for name, each in record.items() if isinstance(each, np.ndarray)}
        rest = {name: each for name, each in record.items() if name not in arrays}
        plain = {"format_version": FORMAT_VERSION, "settings": self.settings, "record": rest}
        named: dict[str, Any] = arrays | {_PLAIN: json.dumps(plain)}
        np.savez_compressed(content := io.BytesIO(), **named)
        write_atomically(self.path / _RECORD, content.getvalue())

    def read_sheets(self, rows: Rows, options: ReadOptions) -> pd.DataFrame:
        """Return each line's ``sheet``, ``line``, ``label`` or None, and position in ``rows``."""
        found = [pd.DataFrame({"row": 0, "sheet": "", "line": "", LABEL: None}, index=[])]
        for path in sorted(self.path.glob("round-*")):
            if not is_table(path):
                note(f"{path} is not read. Save it as .xlsx or .csv, if it holds answers.")
                continue
            answers = read_answers(str(path), [LABEL], options, with_open=True)
            located = locate(answers, rows, 0)
            for line, name in located.corrected[:1]:
                note(
                    f"{len(located.corrected):,} cell(s) of {path} were changed, the first under "
                    f"{name!r} on {answers.word} {answers.cells.index[line]}. An audit reads only "
                    "the labels, so correct the data once it is over."
                )
            lines = answers.labels.assign(
                row=located.positions,
                sheet=str(path),
                line=f"{answers.word} " + answers.labels.index,
            )
            is_lost = lines["row"] == NOT_FOUND
            if len(lost := lines["line"][is_lost & lines[LABEL].notna()]):
                raise ValueError(
                    f"The label on {lost.iloc[0]} is for no row that was asked about. Restore its "
                    "cells, or empty the label."
                )
            found.append(lines[~is_lost])
        return pd.concat(found, ignore_index=True)

    def add_sheet(self, content: bytes) -> Path:
        numbers = (path.stem.removeprefix("round-") for path in self.path.glob("round-*"))
        last = max(map(int, filter(str.isdecimal, numbers)), default=0)
        write_atomically(path := self.path / f"round-{last + 1}.xlsx", content)
        return path

    def set_results_aside(self) -> None:
        """Move the results that changed answers have outdated. Someone may have edited them."""
        if results := list(filter(Path.exists, map(self.path.joinpath, (REPORT, LABELS, MODEL)))):
            places = (self.path / f"outdated-{number}" for number in count(1))
            (place := next(each for each in places if not each.exists())).mkdir()
            for path in results:
                path.rename(place / path.name)
            note(f"The answers have changed, so the earlier results are now in {place}.")


@contextmanager
def open_audit(path: Path, settings: dict[str, Any]) -> Iterator[AuditFolder]:
    """Hold the folder against other processes. The system frees the lock if this one dies."""
    if not (path / _RECORD).exists() and (path.is_file() or any(path.glob("[!.]*"))):
        raise ValueError(f"{path} is in use and has no {_RECORD}. Choose another with --out.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise OSError(f"Another skuq process is already running in {path}.") from error
    with lock:
        for leftover in path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield AuditFolder(path, settings)
