"""Declare an estimator's parameter once: its default, its check and its documentation."""

import dataclasses
import functools
import inspect
import textwrap
from typing import Any, TypeVar, dataclass_transform

from skuq._utils.sklearn_private import validate_parameter_constraints

_Class = TypeVar("_Class", bound=type)


def parameter(*, default: Any, kind: str, allowed: list[Any], doc: str) -> Any:
    """Declare a parameter in the body of a class that has the :func:`estimator` decorator.

    Parameters
    ----------
    default : object
        The default value.
    kind : str
        The type, as the docstring should show it.
    allowed : list
        What ``fit`` accepts: any of types, None, ``"boolean"``, :func:`one_of`, ``COUNT``,
        ``POSITIVE``, ``NON_NEGATIVE``, ``RATE`` (from 0 to below 1) and ``FRACTION`` (strictly
        between 0 and 1).
    doc : str
        The description.

    Returns
    -------
    object
        The declaration.
    """
    return dataclasses.field(
        default=default, metadata={"kind": kind, "allowed": allowed, "doc": doc}
    )


def with_default(owner: Any, name: str, *, default: Any) -> Any:
    """Declare an inherited parameter again, with another default.

    Parameters
    ----------
    owner : class
        The base class that declares the parameter.
    name : str
        The parameter's name.
    default : object
        The new default.

    Returns
    -------
    object
        The declaration.
    """
    return dataclasses.field(default=default, metadata=owner.__dataclass_fields__[name].metadata)


def same_as(owner: Any, name: str) -> Any:
    """Declare a parameter as another class does, without inheriting from it."""
    return with_default(owner, name, default=owner.__dataclass_fields__[name].default)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(parameter,))
def estimator(cls: _Class) -> _Class:
    """Write a class's keyword-only ``__init__`` from its own and its bases' parameters.

    ``{parameters}`` and ``{attributes}`` in its docstring are filled in too.

    Parameters
    ----------
    cls : class
        The estimator.

    Returns
    -------
    class
        The same class.
    """
    doc = inspect.cleandoc(cls.__doc__ or "")
    dataclasses.dataclass(kw_only=True, repr=False, eq=False)(cls)
    if hasattr(cls, "_setting_prefix"):
        _take_settings(cls)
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


def _take_settings(cls: Any) -> None:
    """Let ``__init__`` also store a part's settings, such as ``optimizer__momentum``."""
    store = cls.__init__

    @functools.wraps(store)
    def init(self: Any, **given: Any) -> None:
        settings = {key: given.pop(key) for key in [*given] if key.startswith(cls._setting_prefix)}
        store(self, **given)
        vars(self).update(settings)

    cls.__init__ = init
