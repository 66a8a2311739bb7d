"""Read the labels that a person has typed into a file, and find the rows that they are for."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.cells import texts_of
from skuq._utils.names import fold, tidy
from skuq.io.reading import LABEL, ReadOptions, Rows
from skuq.io.results import as_it_was
from skuq.io.row_keys import KEY, cell_digests, row_keys
from skuq.io.table_files import EncodingError, is_table, read_cells
from skuq.io.table_rows import refuse_guesses, told_decimal

NOT_FOUND = -1


class Answers(NamedTuple):
    """The lines of a file that have a label, indexed as "5 of to-label.csv"."""

    # A column for each target, with None in an empty cell, and the other columns by folded name.
    labels: pd.DataFrame
    cells: pd.DataFrame
    # What is known of its decimal mark, as in Rows.
    decimal: str | None

    @property
    def word(self) -> str:
        return str(self.cells.index.name)

    def shown(self, names: pd.Index) -> pd.DataFrame:
        """Return those of a table's columns that the file shows, under the table's names."""
        # skuq's own columns keep their names, and a table's column of such a name gets an ending.
        own = {name: fold(name) for name in names}
        own |= {
            name: each + "_input" for name, each in own.items() if each + "_input" in self.cells
        }
        own = {name: each for name, each in own.items() if each in self.cells}
        return self.cells[list(own.values())].set_axis(list(own), axis=1)


def label_columns(targets: list[str]) -> list[str]:
    """Name the empty columns of a file of rows to label."""
    return [f"{LABEL}({name})" for name in targets] if len(targets) > 1 else [LABEL]


def read_answers(
    file: str, targets: list[str], options: ReadOptions, with_open: bool = False
) -> Answers:
    """Read a file of rows to label, or any table of labels and what names their rows."""
    path, asked = Path(file).expanduser(), label_columns(targets)
    if not path.exists() or not is_table(path):
        raise ValueError(f"--labels {file} is no .csv, .tsv, .xlsx, .parquet or .jsonl file.")
    # An answer counts although a filter hides it now.
    plain, wanted = ReadOptions(with_hidden=True), [*asked, *targets, KEY]
    try:
        table = read_cells(path, wanted, plain)
    except EncodingError:
        # --encoding describes the user's own files. Unless it was saved again, this one is skuq's.
        table = read_cells(path, wanted, replace(plain, encoding=options.encoding))
    if table.uneven:
        raise ValueError(f"{path}, {next(iter(table.uneven.values()))}")
    cells = named_lines(table.cells.astype(object).map(as_it_was).rename(columns=fold), file)
    labels, used = pd.DataFrame(index=cells.index), []
    for target, column in zip(targets, asked, strict=True):
        names = [name for name in dict.fromkeys(map(fold, (target, column))) if name in cells]
        if not names:
            hint = (
                " For several targets, pass --target." if cells.filter(like="label(").size else ""
            )
            raise ValueError(f"{path} has no column {column!r}.{hint}")
        # Without skuq's keys, a column "label" beside the target's is the table's own.
        used += (names := names if KEY in cells else names[:1])
        refuse_guesses(cells, names, path)
        given = (next(filter(_is_typed, row), None) for row in cells[names].to_numpy())
        labels[target] = pd.Series(given, cells.index, dtype=object)
    decimal = told_decimal(table, options)
    is_answered = labels.notna().any(axis=1).to_numpy() | with_open
    return Answers(labels[is_answered], cells[is_answered].drop(columns=used), decimal)


def named_lines(table: pd.DataFrame, file: str) -> pd.DataFrame:
    """Name each line with its file, so that it can stand among another file's."""
    names = [f"{line} of {file}" for line in table.index]
    return table.set_axis(pd.Index(names, dtype=object, name=table.index.name))


def _is_typed(cell: Any) -> bool:
    return not pd.isna(cell) and bool(tidy(cell))


def locate(answers: Answers, rows: Rows, n_numbered: int) -> np.ndarray:
    """Return the position of each answer's row. Of equal rows, it is the first.

    A ``row`` number counts only where the file says nothing else, since the data may have been
    sorted since. It refers to the first ``n_numbered`` rows.
    """
    cells, keys, ways = answers.cells, row_keys(rows), []
    if KEY in cells:
        ways.append(_find(texts_of(cells[KEY], key=fold), keys, keys))
    if isinstance(rows.X, pd.DataFrame) and (shown := answers.shown(rows.X.columns)).size:
        by_cells = _find(cell_digests(shown), cell_digests(rows.X[shown.columns]), keys)
        # A whole row is what the person saw, even if the keys were not sorted along with it.
        ways.insert(0 if shown.shape[1] == rows.X.shape[1] else len(ways), by_cells)
    if not ways and rows.files is not None and "file" in cells:
        files = [fold(each).replace("\\", "/") for each in cells["file"]]
        ways.append(_find(files, list(map(fold, rows.files)), keys))
        ways.append(_find(files, [fold(PurePosixPath(each).name) for each in rows.files], keys))
    if not ways and "row" in cells:
        is_table = isinstance(rows.X, pd.DataFrame)
        numbers = rows.X.index[:n_numbered] - rows.header_line if is_table else range(n_numbered)
        own = [str(each + (not is_table)) for each in numbers]
        ways.append(_find(texts_of(cells["row"]), own, keys[:n_numbered]))
    found = np.full(len(cells), NOT_FOUND)
    for positions in ways:
        found = np.where(found == NOT_FOUND, positions, found)
    return found


def _find(wanted: Any, among: Any, keys: np.ndarray) -> np.ndarray:
    """Look values up. One that rows of different keys share finds nothing."""
    table = pd.DataFrame({"value": among, "key": keys}).drop_duplicates()
    table = table.drop_duplicates("value", keep=False)
    return np.append(table.index, NOT_FOUND)[pd.Index(table["value"]).get_indexer(wanted)]
