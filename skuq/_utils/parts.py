"""Fitted parts of a model: plain values with behaviour, which a model file stores by name."""

import dataclasses
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, eq_default=False)
def part(cls: _Class) -> _Class:
    """Make a frozen dataclass. ``skuq.persistence.names`` says how a model file calls it."""
    dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    return cls
