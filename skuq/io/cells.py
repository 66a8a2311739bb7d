"""Find the header and the rows of a CSV or TSV file, as a spreadsheet saves it."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from skuq._utils.names import fold, tidy
from skuq.io.reading import MOST_COLUMNS, MOST_TABLE_BYTES, check_limit

# In a file of one column all of them tie, and a comma there is a decimal one.
_DELIMITERS = ";\t,|"
_ROWS_TO_SEARCH = 50


def read_cells(path: Path, wanted: Collection[str], encoding: str) -> tuple[pd.DataFrame, str]:
    """Return the cells as tidy text, indexed by line number, and the delimiter.

    The header is the early row that names most of the ``wanted`` columns.
    """
    check_limit(f"bytes in {path}", path.stat().st_size, MOST_TABLE_BYTES)
    try:
        text = path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {path} as text ({error}). Save it as CSV UTF-8, or pass --encoding."
        ) from error
    delimiter, header_line, header = _find_header(path, text, wanted)
    check_limit(f"columns in {path}", len(header), MOST_COLUMNS)
    folded = [fold(name) for name in header]
    if twice := [name for name, count in Counter(folded).items() if name and count > 1]:
        raise ValueError(f"{path} has more than one column named {twice[0]!r}.")
    n_named = max(index for index, name in enumerate(header) if name) + 1
    rows = {}
    try:
        for line, cells in _rows(text, delimiter, strict=True):
            repeats_header = fold(cells[0]) == folded[0] and list(map(fold, cells)) == folded
            if line <= header_line or repeats_header:
                continue
            if len(cells) < n_named or any(map(tidy, cells[n_named:])):
                raise ValueError(
                    f"{path}, line {line}: {len(cells)} cells under a header of {n_named}. "
                    f"Complete or remove the line, or quote cells that contain {delimiter!r}."
                )
            rows[line] = cells[:n_named]
    except csv.Error as error:
        line = max(rows, default=header_line)
        raise ValueError(f"{path}, after line {line}: {error}. Is a quote left open?") from error
    if not rows:
        raise ValueError(f"{path} has no rows under its header.")
    names = [name or f"Unnamed: {index}" for index, name in enumerate(header[:n_named])]
    raw = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    return raw.apply(lambda cells: cells.map({cell: tidy(cell) for cell in set(cells)})), delimiter


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    for cells in reader:
        if any(map(tidy, cells)):
            yield reader.line_num, cells


def _find_header(path: Path, text: str, wanted: Collection[str]) -> tuple[str, int, list[str]]:
    folded = set(map(fold, wanted))
    candidates = []
    for delimiter in _DELIMITERS:
        # The wrong delimiter can make one overlong cell of a wide row.
        with suppress(csv.Error):
            for line, cells in islice(_rows(text, delimiter, strict=False), _ROWS_TO_SEARCH):
                header = [tidy(cell) for cell in cells]
                score = len(folded & set(map(fold, header))), sum(map(bool, header))
                candidates.append((score, delimiter, line, header))
    if not candidates:
        raise ValueError(f"{path} is empty, or is not a CSV or TSV file.")
    (n_found, _), delimiter, line, header = max(candidates, key=lambda candidate: candidate[0])
    if n_found == 0:
        shown = ", ".join(map(repr, header[:12]))[:300]
        raise ValueError(f"{path} has no column {next(iter(wanted))!r}; line {line} holds {shown}.")
    return delimiter, line, header
