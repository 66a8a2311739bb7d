"""Split a CSV file, or one with another separator, into cells."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from skuq._utils.notes import note
from skuq.io.header import ROWS_TO_SEARCH, Lines, filled_width, find_header
from skuq.io.reading import check_size

_SEPARATORS = ";\t,| "
# It is in no text, so that a file of one column may hold any of the others.
_NO_SEPARATOR = "\x1f"


def split_text(
    path: Path, text: str, wanted: Collection[str], no_header: bool
) -> tuple[Lines, str]:
    """Return the cells of each line that has any, and the separator.

    This uses Python's reader, since pandas' cannot tell a short line from one with empty cells.
    """
    text = _without_comments(path, text)
    names, comma, rest = text[: text.find("\n")].partition(",")
    if ";" in names and set(comma + rest) == {","}:
        # A spreadsheet took the decimal commas for separators, and evened out the lines.
        text = re.sub("(?<!,),++$", "", text, flags=re.MULTILINE)
    file, samples = io.StringIO(text), {}
    usual_limit = csv.field_size_limit(len(text) + 1)
    try:
        # Those that the text lacks would all give the same one column.
        absent = [each for each in _SEPARATORS if each not in text]
        for separator in (each for each in _SEPARATORS if each not in absent[1:]):
            file.seek(0)
            rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
            samples[separator] = list(islice(filter(filled_width, rows), ROWS_TO_SEARCH))
        if not any(samples.values()):
            raise ValueError(f"{path} is empty, or is not a CSV or TSV file.")
        separator = _choose_separator(samples, wanted, no_header)
        check_size(path, text.count("\n"), max(map(len, samples.get(separator, [[""]]))))
        file.seek(0)
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        # The garbage collector would search lists again and again, and lets go of tuples.
        return {number: tuple(row) for number, row in enumerate(rows, start=1) if row}, separator
    except csv.Error as error:
        raise ValueError(
            f"Cannot read {path}: {error}. Is a quote left open, or does a cell hold {separator!r}?"
        ) from error
    finally:
        csv.field_size_limit(usual_limit)


def _without_comments(path: Path, text: str) -> str:
    """Empty the first lines that begin with #. Those as wide as the table may be part of it."""
    if not (found := re.match(r"((?:#.*\n+)++)(.+)", text)):
        return text
    lines, below = found[1].splitlines(keepends=True), found[2]
    while lines and any(0 < lines[-1].count(each) == below.count(each) for each in _SEPARATORS):
        lines.pop()
    if comments := "".join(lines):
        note(f"The first {len(lines)} line(s) of {path} are comments, and are left out.")
    return "\n" * comments.count("\n") + text[len(comments) :]


def _choose_separator(
    samples: dict[str, list[list[str]]], wanted: Collection[str], no_header: bool
) -> str:
    """Take the first that gives the best header or, without one, rows of one width."""
    if no_header:
        even = (each for each, rows in samples.items() if len({len(row) for row in rows}) == 1)
        return next((each for each in even if len(samples[each][0]) > 1), _NO_SEPARATOR)
    headers = {each: find_header(rows, wanted) for each, rows in samples.items() if rows}
    # A space separates only where nothing else finds as many of the names.
    best = max(headers, key=lambda each: (headers[each][0][0], each != " ", headers[each][0][2]))
    return _NO_SEPARATOR if len(samples[best][headers[best][1]]) == 1 else best
