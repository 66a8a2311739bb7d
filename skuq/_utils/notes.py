"""Notes on how input was read. Python shows them as warnings, and a command prints them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Note(UserWarning):
    """Something was left out, merged or read in one of several ways."""


def note(text: str) -> None:
    warnings.warn(text, Note, stacklevel=3)


@contextmanager
def printed_notes() -> Iterator[list[str]]:
    """Print each note once, as it comes, and keep it in the list."""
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
        yield notes
