"""What the readers share: their options, their result and their limits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from skuq._utils.names import fold, tidy

MOST_TABLE_BYTES = 2**28
MOST_COLUMNS = 20_000
MOST_ARRAY_BYTES = 2**33
MOST_IMAGE_FILES = 200_000
MOST_CLASSES = 1_000


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options for reading data."""

    data_home: str | None = None
    target: str | None = None
    group: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    image_size: int | None = None
    features: str | None = None

    @classmethod
    def of(cls, args: object) -> Self:
        """Take those of the options that a command has and the user gave."""
        given = {each.name: getattr(args, each.name, None) for each in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})


@dataclass
class Rows:
    """Inputs, their labels if asked for, what names each row, and what the user should know."""

    X: Any
    y: np.ndarray | None = None
    names: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    groups: np.ndarray | None = None

    @property
    def labels(self) -> np.ndarray:
        assert self.y is not None
        return self.y


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"Note: {note}")


def check_limit(what: str, found: int, limit: int) -> None:
    """Refuse input past one of the limits."""
    if found > limit:
        raise ValueError(f"Too many {what}: {found:,}, and the limit is {limit:,}.")


def unify_labels(labels: Sequence[str], notes: list[str]) -> np.ndarray:
    """Give labels that differ only in case or spacing their most common spelling."""
    spellings: dict[str, list[str]] = {}
    for spelling, _ in Counter(map(tidy, labels)).most_common():
        spellings.setdefault(fold(spelling), []).append(spelling)
    notes += [
        f"Labels {', '.join(map(repr, group))} are read as one class."
        for group in spellings.values()
        if len(group) > 1
    ]
    return np.array([spellings[fold(label)][0] for label in labels], dtype=object)
