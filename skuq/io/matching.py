"""Find the row that each line of a file of answers is for: by identifier first, then by value."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from skuq._utils.cells import distinct_cells, texts_of
from skuq._utils.dates import possible_days
from skuq._utils.images import is_picture
from skuq._utils.names import NAMES_A_SUBJECT, fold, has_identifiers_name, listed, tidy, words_of
from skuq._utils.notes import note
from skuq._utils.numbers import Numbers
from skuq.io.answers import Answers
from skuq.io.reading import Rows
from skuq.io.row_keys import KEY, cell_digests, row_keys, spelled_keys
from skuq.io.sheets import storable

NOT_FOUND = -1
# A spreadsheet saves what it shows: six digits at the least, and a time without its seconds.
_SIX_DIGITS, _MINUTE, _DAYS_TO_1970 = 5e-6, 1 / 1440, 25569
# No spreadsheet has rounded such a number, and floats cannot tell it from the next.
_LONG_AND_WHOLE = re.compile(r"\d{14,}[1-9]")
_CODE = re.compile(r"(?![-+]?[\d.,]+e[-+]?\d+$)(?=.*\d)(?=.*[^\W\d_])\S{1,80}", re.IGNORECASE)
# What a spreadsheet makes of 1-2 or MAR1.
_DAY_OF_A_MONTH = re.compile(r"\d\d?[-. ]+[^\W\d_]{3}\.?|[^\W\d_]{3}[-. ]+\d\d")
# Label Studio puts this before the name of a file that is uploaded.
_UPLOADED = re.compile(r"^[\da-f]{8}-")


class Located(NamedTuple):
    """Each line's row, and what it says otherwise than that row."""

    positions: np.ndarray
    # The cells that a person has corrected, as (line, column), and the lines whose row has changed.
    corrected: Sequence[tuple[int, str]] = ()
    outdated: Sequence[int] = ()
    # The column that names the rows, if one does.
    identifier: str | None = None


class ImageIndex:
    """Find an image by any end of its path, with or without its suffix."""

    def __init__(self, images: Sequence[Path]) -> None:
        self.by_name = defaultdict(list)
        for image in images:
            for name in {fold(image.name), fold(image.stem), fold(image.name).replace(" ", "_")}:
                self.by_name[name].append(image)

    def find(self, cell: object, table: Path) -> list[Path]:
        *folders, name = (fold(part) for part in str(cell).replace("\\", "/").split("/"))
        uploaded = _UPLOADED.sub("", fold(unquote(name)).rpartition("/")[2].removeprefix("?d="))
        found = self.by_name.get(name) or self.by_name.get(uploaded, [])
        # Among namesakes, take those in the written folders, beside the table, or named like it.
        for hint in [*reversed(folders), fold(table.parent.name), *fold(table.stem).split("_")]:
            if len(found) > 1:
                found = [each for each in found if hint in map(fold, each.parts)] or found
        return found

    def naming_column(self, cells: pd.DataFrame, table: Path) -> str | None:
        """Return the column that names most images. Numbers may match some, such as 7.png."""
        names = [name for name in cells if any(is_picture(str(each)) for each in cells[name][:9])]
        found = {
            name: sum(bool(self.find(cell, table)) for cell in set(map(str, cells[name])))
            for name in names or cells
        }
        best = max(found, key=found.__getitem__, default=None)
        if names and not any(found.values()) and KEY not in cells:
            note(f"{table} names images such as {listed(cells[names[0]], 2)}, and none is found.")
        return best if any(found.values()) else None


def locate(answers: Answers, rows: Rows, n_numbered: int) -> Located:
    """Find each answer's row. Of equal rows, it is the first.

    A ``row`` number counts only where a line says nothing else, since the data may have been
    sorted since. It refers to the first ``n_numbered`` rows.
    """
    cells, keys = answers.cells.reindex(columns=[KEY, "row"]), row_keys(rows)
    typed, is_table = (
        texts_of(cells[KEY], key=fold),
        isinstance(rows.X, pd.DataFrame) and not rows.paths,
    )
    found, is_bare = Located(_find(typed, keys, keys)), typed == ""
    if rows.paths is not None:
        found = Located(_among_images(answers, rows.paths, keys, typed))
        is_bare &= "file" not in answers.cells
        if rows.beside is not None and (shown := answers.shown(rows.beside.columns)).size:
            beside = _Comparison(shown, rows.beside[shown.columns], keys, typed)
            beside.check(found.positions, answers.word)
    elif is_table and (shown := answers.shown(rows.X.columns)).size:
        found = _Comparison(shown, rows.X[shown.columns], keys, typed).locate(answers.word)
        is_bare &= (shown.apply(texts_of) == "").all(axis=1).to_numpy()
    numbers = rows.X.index[:n_numbered] - rows.header_line if is_table else range(1, n_numbered + 1)
    by_number = _find(texts_of(cells["row"]), list(map(str, numbers)), keys[:n_numbered])
    is_bare &= found.positions == NOT_FOUND
    return found._replace(positions=np.where(is_bare, by_number, found.positions))


def _find(wanted: Any, among: Any, keys: np.ndarray) -> np.ndarray:
    """Look values up. One that rows of different keys share finds nothing."""
    table = pd.DataFrame({"value": among, "key": keys}).drop_duplicates()
    table = table[table["value"] != ""].drop_duplicates("value", keep=False)
    return np.append(table.index, NOT_FOUND)[pd.Index(table["value"]).get_indexer(wanted)]


def _among_images(
    answers: Answers, paths: list[Path], keys: np.ndarray, typed: np.ndarray
) -> np.ndarray:
    """Find images by their names, or by their keys if they were moved or renamed."""
    index, places = ImageIndex(paths), {path: place for place, path in enumerate(paths)}

    def named(cell: Any) -> int:
        found = [places[each] for each in index.find(cell, answers.file)]
        return found[0] if len(set(keys[found])) == 1 else NOT_FOUND

    column = index.naming_column(answers.cells.drop(columns="row", errors="ignore"), answers.file)
    by_name = np.array([*map(named, answers.cells[column] if column else [""] * len(typed))], int)
    # A line that was copied and typed over keeps the key of the first.
    is_a_copy = pd.Series(typed).duplicated(keep=False).to_numpy() & bool(column)
    by_key = np.where(is_a_copy, NOT_FOUND, _find(typed, keys, keys))
    is_other = (by_name != NOT_FOUND) & (typed != "") & (keys[by_name] != typed) & ~is_a_copy
    if is_other.any():
        raise ValueError(
            f"{paths[by_name[is_other][0]]} is not the image that {answers.word} "
            f"{answers.cells.index[is_other][0]} showed. If the label is for it all the same, "
            f"empty that line's {KEY}. If the image has another name now, empty the old name."
        )
    return np.where(by_name == NOT_FOUND, by_key, by_name)


class _Column:
    """A column's cells as text and, in both of their readings, as numbers and as days."""

    def __init__(self, column: pd.Series) -> None:
        self.codes, self.distinct = distinct_cells(column)
        cells = pd.Series(self.distinct, dtype=object)
        self.texts = texts_of(cells, key=lambda text: fold(storable(text)))
        numbers = Numbers(cells.to_frame())
        self.numbers = np.where(numbers.units(0) == "", numbers.by_mark[:, 0], np.nan)
        self.is_empty = (self.texts == "")[self.codes]

    @cached_property
    def days(self) -> np.ndarray:
        return np.transpose(list(map(possible_days, self.distinct)))

    @cached_property
    def rounding(self) -> np.ndarray:
        """How far each number may be from the one that it shows."""
        decimals = max(len(re.sub(r"^[^.,]*[.,]?|\D.*", "", text)) for text in self.texts)
        is_whole = np.array([text.isdecimal() for text in self.texts])
        sizes = np.fmax(*np.abs(self.numbers))
        scale = np.where([text.endswith("%") for text in self.texts], 0.005, 0.5)
        return np.fmax(1.001 * scale * 0.1**decimals, _SIX_DIGITS * sizes * ~is_whole)

    def shows(self, line: int, other: "_Column", rows: Any, may_round: bool) -> np.ndarray:
        """Mark the other's rows that a spreadsheet may have written as this line's cell."""
        own, theirs = self.codes[line], other.codes[rows]
        same = (other.texts[theirs] == self.texts[own]) | self.is_empty[line]
        if not (np.isnan(self.numbers[:, own]).all() or _LONG_AND_WHOLE.fullmatch(self.texts[own])):
            gaps = np.abs(other.numbers[:, theirs] - self.numbers[:, own, None, None])
            sizes = np.abs(other.numbers[:, theirs])
            same |= (gaps <= 1e-14 * sizes + may_round * self.rounding[own]).any(axis=(0, 1))
        elif not (same.any() and may_round) and not np.isnan(self.days[:, own]).all():
            gaps = np.abs(other.days[:, theirs] - self.days[:, own, None, None])
            same |= (gaps < _MINUTE).any(axis=(0, 1))
        return same

    def changed_kind(self, line: int, other: "_Column", row: int) -> bool:
        """Tell whether a spreadsheet took a code for a date, or wrote a date as a number."""
        own, theirs = self.codes[line], other.distinct[other.codes[row]]
        days = np.array(possible_days(theirs))
        if (np.abs(self.numbers[:, own, None] - _DAYS_TO_1970 - days) < _MINUTE).any():
            return True
        is_date = _DAY_OF_A_MONTH.fullmatch(self.texts[own]) or np.isfinite(self.days[:, own]).any()
        return bool(is_date and tidy(theirs) and np.isnan(days).all())


class _Comparison:
    """The lines of a file of answers, beside the same columns of a table."""

    def __init__(
        self, lines: pd.DataFrame, table: pd.DataFrame, keys: np.ndarray, typed: np.ndarray
    ) -> None:
        self.lines, self.table, self.keys, self.typed = lines, table, keys, typed
        self.columns = cache(lambda name: (_Column(lines[name]), _Column(table[name])))
        self.identifier = next(filter(self._identifies, table), None)

    def _identifies(self, name: str) -> bool:
        """Tell whether a column holds names or codes, and no two rows share one."""
        column, first = self.table[name], tidy(self.table[name].iat[0])
        is_named = has_identifiers_name(name) or NAMES_A_SUBJECT.match(words_of(name))
        if not (is_named or (_CODE.fullmatch(first) and np.isnan(possible_days(first)).all())):
            return False
        cells = pd.DataFrame({"name": texts_of(column, key=fold), "key": self.keys})
        names = cells[cells["name"] != ""].drop_duplicates()["name"]
        return bool(names.is_unique and (is_named or all(map(_CODE.fullmatch, names))))

    def locate(self, word: str) -> Located:
        by_key, digests = _find(self.typed, self.keys, self.keys), cell_digests(self.lines)
        by_name = np.full(len(self.lines), NOT_FOUND)
        by_cells = _find(digests, cell_digests(self.table), self.keys)
        if (name := self.identifier) is not None:
            own, theirs = (texts_of(each[name], key=fold) for each in (self.lines, self.table))
            by_name = _find(own, theirs, self.keys)
            by_cells[by_cells != by_name] = NOT_FOUND
        # A line without a filled cell has the digest 0.
        by_cells[digests == 0] = NOT_FOUND
        is_a_copy = pd.Series(self.typed).duplicated(keep=False).to_numpy()
        is_untouched = spelled_keys(digests) == self.typed
        positions, corrected, outdated = np.where(by_name == NOT_FOUND, by_key, by_name), [], []
        positions = np.where(by_cells == NOT_FOUND, positions, by_cells)
        n_cells = self.table.shape[1] - (self.identifier is not None)
        for line, changed in self._changes(np.flatnonzero(by_cells == NOT_FOUND), positions):
            row = positions[line]
            if row != NOT_FOUND and not changed:
                continue
            are_few = len(changed) <= n_cells / 2 and self.identifier not in changed
            if by_name[line] == NOT_FOUND:
                # Unless it is a correction, a line with other cells is another row or a new one.
                found = self._search(line)
                if found != NOT_FOUND or row == NOT_FOUND or is_a_copy[line] or not are_few:
                    positions[line] = found
                    continue
            if self.typed[line] == self.keys[row]:
                corrected += [(line, name) for name in changed]
            elif is_untouched[line] and are_few:
                outdated.append(line)
            else:
                raise self._conflict(word, line, row, changed[0])
        for line, name in corrected:
            cells = self.columns(name)[0]
            for other in np.flatnonzero(positions == positions[line]).tolist():
                if not cells.shows(other, cells, [line], False)[0]:
                    raise self._conflict(word, line, positions[line], name)
        return Located(positions, corrected, outdated, self.identifier)

    def check(self, positions: np.ndarray, word: str) -> None:
        """Refuse lines that differ from their rows, where no key tells which has changed."""
        for line, changed in self._changes(np.flatnonzero(positions != NOT_FOUND), positions):
            if changed:
                raise self._conflict(word, line, positions[line], changed[0])

    def _changes(self, lines: np.ndarray, positions: np.ndarray) -> Iterator[tuple[int, list[str]]]:
        """Yield each line, and the columns in which it differs from its row if it has one."""
        if not len(lines):
            return
        # Most cells of a wide table are plain fractions, which are compared all at once.
        own, theirs = Numbers(self.lines.iloc[lines]), Numbers(self.table.iloc[positions[lines]])
        is_near = np.isclose(own.by_mark[:, None], theirs.by_mark, _SIX_DIGITS, 0)
        is_near = (is_near & (theirs.by_mark % 1 > 0)).any(axis=(0, 1)) & own.is_plain[:, None]
        for line, are_same in zip(lines.tolist(), is_near.T, strict=True):
            names = [] if (row := positions[line]) == NOT_FOUND else self.table.columns[~are_same]
            yield line, [name for name in names if self._differs(name, line, row)]

    def _differs(self, name: str, line: int, row: int) -> bool:
        own, theirs = self.columns(name)
        return not (own.shows(line, theirs, [row], True)[0] or own.changed_kind(line, theirs, row))

    def _search(self, line: int) -> int:
        """Return the one row that has a line's filled cells."""
        rows, columns = np.arange(len(self.table)), []
        for own, theirs in map(self.columns, self.table):
            columns.append((own.is_empty[line], theirs.is_empty))
            if not len(rows := rows[own.shows(line, theirs, rows, False)]):
                return NOT_FOUND
        if len(set(self.keys[rows])) > 1:
            rows = rows[np.all([theirs[rows] == own for own, theirs in columns], axis=0)]
        is_bare = all(own for own, _ in columns)
        return int(rows[0]) if len(set(self.keys[rows])) == 1 and not is_bare else NOT_FOUND

    def _conflict(self, word: str, line: int, row: int, name: str) -> ValueError:
        own, theirs = (
            listed([tidy(each)])
            for each in (self.lines[name].iloc[line], self.table[name].iloc[row])
        )
        return ValueError(
            f"Under {name!r}, {word} {self.lines.index[line]} has {own}, but the data has {theirs} "
            f"for the same {self.identifier or 'row'}. Correct or empty one of them. If it is "
            "another case, give it an identifier of its own."
        )
