"""How users' names, labels and categories are matched."""

import re
import unicodedata


def tidy(name: object) -> str:
    """Remove what nobody means: stray or invisible spaces, and a whole number's ``.0``."""
    text = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", str(name)))
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(text.split()))


def fold(name: object) -> str:
    """Reduce a name, label or category to what matters when matching it."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()
