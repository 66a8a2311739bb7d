"""Set apart the texts that say nothing. Any features would put them near some class."""

from collections.abc import Iterable

import numpy as np

# No training text has this mark, so models ignore it, and find it far from the data.
FAR_MARK = 1000.0
# A text without any word is ordinary only where this share of the training texts had none.
USUAL_SHARE = 0.05


def are_wordless(texts: Iterable[str]) -> np.ndarray:
    """Mark the texts that have neither a letter nor a digit."""
    return np.array([not any(map(str.isalnum, text)) for text in texts], dtype=bool)
