"""Fitted parts of a model: plain values with behaviour, which a model file stores by name."""

import dataclasses
from typing import TypeVar, dataclass_transform

PARTS: dict[str, type] = {}

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, eq_default=False)
def part(cls: _Class) -> _Class:
    """Make a frozen dataclass. Its name and its fields' names belong to the model format."""
    PARTS[cls.__name__] = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    return cls
