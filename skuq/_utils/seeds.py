"""Seeds from scikit-learn's ``random_state``."""

import numpy as np


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """Draw a seed. None takes fresh entropy, and leaves NumPy's global state alone."""
    if not isinstance(random_state, np.random.RandomState):
        random_state = np.random.RandomState(random_state)
    return int(random_state.randint(2**31))
