"""Notes on how input was read, and the names of settings, for Python or for a command."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_IN_A_COMMAND = ContextVar("in a command", default=False)
_IS_SILENT = ContextVar("notes are silent", default=False)


class Note(UserWarning):
    """Something was left out, merged or read in one of several ways."""


def note(text: str) -> None:
    if not _IS_SILENT.get():
        warnings.warn(text, Note, stacklevel=3)


@contextmanager
def without_notes() -> Iterator[None]:
    """Give no notes in this thread meanwhile. A warning filter would hold for all threads."""
    before = _IS_SILENT.set(True)
    try:
        yield
    finally:
        _IS_SILENT.reset(before)


def option(name: str, value: Any = None, *, in_python: str = "") -> str:
    """Name a setting for a message: as a command's option, or as TableEncoder's parameter."""
    if _IN_A_COMMAND.get():
        values = [] if value is None else value if isinstance(value, list) else [value]
        return shlex.join([f"--{name.replace('_', '-')}", *map(str, values)])
    if value is None:
        return in_python or f"TableEncoder's {name}"
    return in_python or f"TableEncoder({name}={value!r})"


@contextmanager
def printed_notes() -> Iterator[list[str]]:
    """Speak as a command: name options, and print each note once and keep it in the list."""
    notes: list[str] = []
    show_other = warnings.showwarning

    def show(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is not Note:
            show_other(message, category, *where, **more)
        elif str(message) not in notes:
            notes.append(str(message))
            print(f"Note: {message}")

    with warnings.catch_warnings(action="always", category=Note):
        warnings.showwarning = show
        before = _IN_A_COMMAND.set(True)
        try:
            yield notes
        finally:
            _IN_A_COMMAND.reset(before)
