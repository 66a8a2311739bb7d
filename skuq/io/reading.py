"""What the readers share: their options, their result and their limits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skuq._utils.names import (
    case_matters,
    fold,
    fold_label,
    listed,
    merged_spellings,
    one_slip_apart,
    tidy,
)
from skuq._utils.notes import note
from skuq._utils.numbers import Numbers

MOST_TABLE_BYTES = 2**28
MOST_COLUMNS = 20_000
MOST_CELLS = 2**27
MOST_WORKBOOK_CELLS = 2**24
MOST_ARRAY_BYTES = 2**33
MOST_IMAGE_FILES = 200_000
MOST_CLASSES = 1_000
CLASSIFICATION, REGRESSION, NOVELTY = "classification", "regression", "novelty"
# The column for a person's answers.
LABEL = "label"
# The hidden sheet from which a workbook's cells offer the known labels.
CHOICES = "skuq labels"
# A label that is more common than this, beside one of nearly its spelling, is no slip.
_MOST_SLIPS = 0.5
_BY_ROW = "X", "y", "groups", "files", "paths", "beside", "target_cells"


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options for reading data."""

    data_home: str | None = None
    target: str | None = None
    further_targets: tuple[str, ...] = ()
    group: str | None = None
    encoding: str = "utf-8-sig"
    no_header: bool = False
    task: str | None = None
    decimal: str | None = None
    # The unit and decimal mark of a numeric target, once training has settled them.
    target_style: Mapping[str, Any] | None = None
    image_size: int | None = None
    # Whether a pretrained model will open the image files itself.
    as_paths: bool = False
    # How 16-bit colour was read for a model or a study from before format 3.
    top_8_bits: bool = False
    # Whether a faulty line costs only itself, as in a file to predict.
    row_by_row: bool = False
    # Whether the rows without a label stay, and whether the source may have no labels at all.
    keeps_pool: bool = False
    may_lack_labels: bool = False
    # Whether a sheet's hidden and filtered cells are read.
    with_hidden: bool = False
    # Whether a table beside images is read, even if no label is needed from it.
    with_columns: bool = False
    # The columns that nobody is to learn from, and those of another system's scores.
    drop: Sequence[str] = ()
    scores: Sequence[str] = ()

    @property
    def targets(self) -> list[str]:
        return [self.target, *self.further_targets] if self.target else []

    @classmethod
    def of(cls, args: object) -> Self:
        """Take those of the options that a command has and the user gave."""
        given = {each.name: getattr(args, each.name, None) for each in fields(cls)}
        named = getattr(args, "targets", None) or ()
        if targets := list({fold(name): name for name in named}.values()):
            given["target"], given["further_targets"] = targets[0], tuple(targets[1:])
        return cls(**{name: value for name, value in given.items() if value is not None})

    def following(self, training: "Rows") -> Self:
        """Return the options that read further rows' target as that of ``training`` was read."""
        return replace(self, task=training.task, target_style=training.target_style)


class Columns(NamedTuple):
    """The columns that a model reads, and all that it was given, in their order."""

    used: Sequence[str]
    given: Sequence[str]


@dataclass
class Rows:
    """Inputs, with their labels and groups if asked for."""

    X: Any
    y: np.ndarray | None = None
    groups: np.ndarray | None = None
    # The images' names inside their folder, and where they lie.
    files: list[str] | None = None
    paths: list[Path] | None = None
    # The further cells that a table has for each image.
    beside: pd.DataFrame | None = None
    # A table's lines that hold no row to predict.
    blanks: list[int] = field(default_factory=list)
    # The line of a table's header, and its lines that have too many or too few cells.
    header_line: int = 0
    uneven: dict[int, str] = field(default_factory=dict)
    # What to tell an encoder of the decimal mark, which the option, separator or target may show.
    decimal: str | None = None
    # A table's targets as they are written. Once the task is settled, y holds classes or floats,
    # with None or NaN for a row of the pool, and a column for each of several targets.
    target_cells: pd.DataFrame | None = None
    # What those columns are called. Each of several labels has one, of 1 and 0.
    y_names: list[str] = field(default_factory=list)
    task: str = CLASSIFICATION
    target_style: Mapping[str, Any] | None = None

    @property
    def labels(self) -> np.ndarray:
        assert self.y is not None
        return self.y

    @property
    def targets(self) -> list[str]:
        return [] if self.target_cells is None else self.target_cells.columns.tolist()

    @property
    def is_labelled(self) -> np.ndarray:
        given = (
            self.labels if self.y is not None or self.target_cells is None else self.target_cells
        )
        return pd.DataFrame(pd.notna(given)).any(axis=1).to_numpy()

    def only(self, chosen: np.ndarray) -> Self:
        """Return the rows that are marked, or those at these positions."""
        positions = np.arange(len(self.X))[chosen]

        def part(values: Any) -> Any:
            if isinstance(values, list):
                return [values[each] for each in positions]
            return values.take(positions, axis=0)

        each = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{name: part(v) for name, v in each.items() if v is not None})


def check_limit(what: str, found: int, limit: int) -> None:
    """Refuse input past one of the limits."""
    if found > limit:
        raise ValueError(f"Too many {what}: {found:,}, and the limit is {limit:,}.")


def check_size(table: object, n_rows: int, n_columns: int) -> None:
    check_limit(f"columns in {table}", n_columns, MOST_COLUMNS)
    check_limit(f"cells in {table}", n_rows * n_columns, MOST_CELLS)


def unify_labels(labels: Sequence[object]) -> np.ndarray:
    """Give labels that differ only in case, spacing or a full stop their most common spelling."""
    tidied = [tidy(label) for label in labels]
    by_count = [spelling for spelling, _ in Counter(tidied).most_common()]
    usual: dict[str, str] = {}
    for group in [] if case_matters(by_count) else merged_spellings(by_count, fold_label):
        note(f"Labels {listed(group)} are read as one class.")
        usual |= dict.fromkeys(group, group[0])
    return np.array([usual.get(label, label) for label in tidied], dtype=object)


def doubtful_labels(labels: Sequence[object]) -> tuple[str, ...]:
    """Return a label and a commoner one that it may mean, if there are such.

    It may be a slip of the finger, or a number that a spreadsheet has written anew, as 1 for 01.
    """
    counts = Counter(map(tidy, labels))
    names = [name for name, _ in counts.most_common(MOST_CLASSES)]
    numbers = Numbers(pd.DataFrame({LABEL: names}, dtype=object))
    values = np.where(numbers.units(0) == "", numbers.point[0], np.nan)
    # Measurements seldom repeat, and their spelling is no matter.
    do_repeat = 2 * len(counts) <= len(labels)
    for (i, usual), (j, rare) in combinations(enumerate(names), 2):
        is_rare = _MOST_SLIPS * counts[usual] >= counts[rare] and np.isnan(values[j])
        is_slip = is_rare and one_slip_apart(fold_label(usual), fold_label(rare))
        if is_slip or (do_repeat and values[i] == values[j]):
            return rare, usual
    return ()
