"""Newton's method for a loss whose settings have a standard Gaussian prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_MOST_STEPS = 30
# In nats: a step that promises less is taken on trust, and is the last.
_SMALLEST_GAIN = 0.3
# In deviations of the prior.
_LONGEST_STEP = 1.5


class Expansion(NamedTuple):
    """A loss near some settings. Its curvature is ``I + roots.T @ roots``."""

    loss: float
    slope: np.ndarray
    roots: np.ndarray


def descend(
    expand: Callable[[np.ndarray], Expansion], settings: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the settings of the least loss near these, and that loss."""
    here, damping = expand(settings), 1.0
    for _ in range(_MOST_STEPS):
        step = _step(here, damping)
        step *= _LONGEST_STEP / max(_LONGEST_STEP, np.abs(step).max())
        gain = -float(here.slope @ step) / 2
        if gain < _SMALLEST_GAIN:
            return settings + step, here.loss - gain
        there = expand(settings + step)
        kept_promise = here.loss - there.loss > gain / 3
        damping = max(1, damping / 2) if kept_promise else damping * 3
        if there.loss < here.loss:
            settings, here = settings + step, there
    return settings, here.loss


def _step(at: Expansion, damping: float) -> np.ndarray:
    """Solve in the space of the settings or, by Woodbury's identity, in a smaller one."""
    roots = at.roots
    if roots.shape[1] <= len(roots):
        return -_solve(roots.T @ roots, damping, at.slope)
    return (_solve(roots @ roots.T, damping, roots @ at.slope) @ roots - at.slope) / damping


def _solve(square: np.ndarray, damping: float, wanted: np.ndarray) -> np.ndarray:
    square.flat[:: len(square) + 1] += damping
    return lapack.dposv(square.T, wanted, overwrite_a=True)[1]
