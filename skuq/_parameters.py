"""Declare an estimator's parameter once: its default, its check and its documentation."""

import dataclasses
import inspect
import textwrap
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

from skuq._sklearn import Interval, StrOptions, validate_parameter_constraints

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
RATE = Interval(Real, 0, 1, closed="left")
FRACTION = Interval(Real, 0, 1, closed="neither")

_Class = TypeVar("_Class", bound=type)


def one_of(*options: str) -> Any:
    """Allow only these strings."""
    return StrOptions(set(options))


def parameter(*, default: Any, kind: str, allowed: list[Any], doc: str) -> Any:
    """Declare a parameter; ``allowed`` is in the form of scikit-learn's constraints."""
    return dataclasses.field(
        default=default, metadata={"kind": kind, "allowed": allowed, "doc": doc}
    )


def with_default(owner: Any, name: str, *, default: Any) -> Any:
    """Declare an inherited parameter again, with another default."""
    return dataclasses.field(default=default, metadata=owner.__dataclass_fields__[name].metadata)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(parameter,))
def estimator(cls: _Class) -> _Class:
    """Write the keyword-only ``__init__``, and fill ``{parameters}`` and ``{attributes}``."""
    doc = inspect.cleandoc(cls.__doc__ or "")
    dataclasses.dataclass(kw_only=True, repr=False, eq=False)(cls)
    entries = [
        f"{field.name} : {field.metadata['kind']}, default={field.default!r}\n"
        + textwrap.indent(textwrap.fill(field.metadata["doc"], 88), "    ")
        for field in dataclasses.fields(cls)
        if field.metadata
    ]
    attributes = [vars(base).get("_attribute_docs", "") for base in reversed(cls.__mro__)]
    cls.__doc__ = doc.replace("{parameters}", "\n".join(entries)).replace(
        "{attributes}", "\n".join(inspect.cleandoc(text) for text in attributes if text)
    )
    return cls


def check_parameters(instance: Any) -> None:
    """Raise scikit-learn's error for the first parameter that is not allowed."""
    fields = [field for field in dataclasses.fields(instance) if field.metadata]
    validate_parameter_constraints(
        {field.name: field.metadata["allowed"] for field in fields},
        {field.name: getattr(instance, field.name) for field in fields},
        caller_name=type(instance).__name__,
    )


def check_argument(function: str, name: str, value: Any, *allowed: Any) -> None:
    """Check one argument of a function or method in the same way."""
    validate_parameter_constraints({name: list(allowed)}, {name: value}, caller_name=function)
