"""Read the labels that a person has typed into a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from skuq._utils.names import fold, tidy
from skuq.io.reading import LABEL, ReadOptions
from skuq.io.results import as_it_was
from skuq.io.row_keys import KEY
from skuq.io.several_labels import as_one_cell
from skuq.io.table_files import EncodingError, is_table, read_cells
from skuq.io.table_rows import refuse_guesses, told_decimal


class Answers(NamedTuple):
    """The lines of a file that have a label, indexed as "5 of to-label.csv"."""

    # A column for each target, with None in an empty cell, and the other columns by folded name.
    labels: pd.DataFrame
    cells: pd.DataFrame
    # What is known of its decimal mark, as in Rows.
    decimal: str | None
    file: Path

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
        given = (
            next(filter(_is_typed, map(as_one_cell, row)), None) for row in cells[names].to_numpy()
        )
        labels[target] = pd.Series(given, cells.index, dtype=object)
    decimal = told_decimal(table, options)
    is_answered = labels.notna().any(axis=1).to_numpy() | with_open
    return Answers(labels[is_answered], cells[is_answered].drop(columns=used), decimal, path)


def named_lines(table: pd.DataFrame, file: str) -> pd.DataFrame:
    """Name each line with its file, so that it can stand among another file's."""
    names = [f"{line} of {file}" for line in table.index]
    return table.set_axis(pd.Index(names, dtype=object, name=table.index.name))


def _is_typed(cell: Any) -> bool:
    return not pd.isna(cell) and bool(tidy(cell))
