"""Write a class's name as a model expects to read it."""

import re
from collections.abc import Iterable
from typing import Any

_MOST_WORDS_IN_A_NAME = 5
_JOINTS = re.compile(
    r"""_+ | (?<=[^\W\d]) [-./:]+ (?=[^\W\d])  # card_arrival, alarm/set-alarm
    | (?<=[a-z\d]) (?=[A-Z][a-z]) | (?<=[A-Z]) (?=[A-Z][a-z]{2})  # CardArrival, ATMSupport""",
    re.VERBOSE,
)


def checked_names(names: Iterable[Any]) -> list[Any]:
    if isinstance(names, str) or not (listed := list(names)):
        raise ValueError("names must be a sequence of at least one name.")
    return listed


def as_words(name: object) -> str:
    """Split card_arrival or CardArrival into words. A description stays as it is."""
    text = str(name).strip()
    return text if " " in text else _JOINTS.sub(" ", text).strip().lower()


def as_caption(name: object) -> str:
    """Put a short name into a caption, as the photos in a model's training had."""
    words = as_words(name)
    is_caption = len(words.split()) > _MOST_WORDS_IN_A_NAME or "photo of" in words
    return words if is_caption else f"a photo of {words.rstrip('.')}."
