"""What the readers share: their options, their result and their limits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skuq._utils.names import case_matters, fold_label, listed, merged_spellings, tidy
from skuq._utils.notes import note

MOST_TABLE_BYTES = 2**28
MOST_COLUMNS = 20_000
MOST_CELLS = 2**27
MOST_WORKBOOK_CELLS = 2**24
MOST_ARRAY_BYTES = 2**33
MOST_IMAGE_FILES = 200_000
MOST_CLASSES = 1_000
CLASSIFICATION, REGRESSION = "classification", "regression"


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options for reading data."""

    data_home: str | None = None
    target: str | None = None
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
    # Whether a faulty line costs only itself, as in a file to predict.
    row_by_row: bool = False

    @classmethod
    def of(cls, args: object) -> Self:
        """Take those of the options that a command has and the user gave."""
        given = {each.name: getattr(args, each.name, None) for each in fields(cls)}
        if targets := list(dict.fromkeys(getattr(args, "targets", None) or ())):
            given["target"] = _only_target(targets)
        return cls(**{name: value for name, value in given.items() if value is not None})

    def following(self, training: "Rows") -> Self:
        """Return the options that read further rows' target as that of ``training`` was read."""
        return replace(self, task=training.task, target_style=training.target_style)


def _only_target(names: list[str]) -> str:
    if len(names) > 1:
        raise ValueError(
            f"--target names {listed(names)}, and a model predicts one column. Fit a model for "
            "each, and leave out the others with --drop."
        )
    return names[0]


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
    # The images' paths inside their folder.
    files: list[str] | None = None
    # A table's column of labels, and its lines that hold no row to predict.
    target: str | None = None
    blanks: list[int] = field(default_factory=list)
    # The line of a table's header, and its lines that have too many or too few cells.
    header_line: int = 0
    uneven: dict[int, str] = field(default_factory=dict)
    # What to tell an encoder of the decimal mark, which the option, separator or target may show.
    decimal: str | None = None
    # A table's target as it is written. Once the task is settled, y holds classes or floats.
    target_cells: pd.Series | None = None
    task: str = CLASSIFICATION
    target_style: Mapping[str, Any] | None = None

    @property
    def labels(self) -> np.ndarray:
        assert self.y is not None
        return self.y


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
