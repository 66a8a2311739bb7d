"""Split text into a grid of cells, with a row for each line and None after a short line's end."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

_LONG = 1000


def split_grid(text: str, separator: str, width: int) -> pd.DataFrame:
    """Return ``width`` columns, and one more in which a line that is too long shows."""
    grid = _split_even(text, separator, width) if text.count("\n") > max(_LONG, width) else None
    return _split_any(text, separator, width) if grid is None else grid


def _split_any(text: str, separator: str, width: int) -> pd.DataFrame:
    """Use Python's reader, since pandas' fast one cannot tell a short line from empty cells."""
    cells: list[str] = []
    ends = [0]
    for row in csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
    ):
        cells += row
        ends.append(len(cells))
    lengths = np.diff(ends)
    if (is_long := lengths > width + 1).any():
        line = is_long.argmax()
        raise csv.Error(f"line {line + 1} has {lengths[line]} cells, more than the first lines")
    grid = np.full((len(lengths), width + 1), None)
    grid[np.arange(width + 1) < lengths[:, None]] = np.fromiter(cells, object, len(cells))
    return pd.DataFrame(grid, dtype=object, copy=False)


def _split_even(text: str, separator: str, width: int) -> pd.DataFrame | None:
    """Use Arrow, which makes no object per cell, if every line is one whole row."""
    if separator == " " or ' "' in text or text.count('"') % 2:
        return None
    names = [str(place) for place in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.rstrip("\n").count("\n") + 1:
        return None
    columns = [pyarrow.compute.ascii_ltrim(column, " ") for column in table.columns]
    columns.append(pa.nulls(len(table), pa.large_string()))
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowExtensionArray, columns))), copy=False)
