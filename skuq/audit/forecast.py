"""How likely each label is to be wrong, and which rows a class cannot afford to lose.

A poor forecast costs answers. It never weakens the proof.
"""

from functools import cache

import numpy as np
from scipy.special import expit, softmax

# A doubt is the log odds that the model gives against its label. It is sorted into steps.
_STEPS = np.arange(-11, 5, 0.2)


@cache
def _calibrations(rate: float) -> tuple[np.ndarray, ...]:
    """Return each one's log prior, and its chances of an error by step, without and with a floor.

    A calibration shifts and stretches the log odds, above a floor of errors that no doubt shows.
    """
    grid = np.meshgrid(np.arange(-6, 4, 0.4), np.arange(-3, 4), np.geomspace(rate / 50, 0.5, 10))
    shift, stretch, floor = (each.reshape(-1, 1) for each in grid)
    # Stretches around 1 would, on average, raise a small doubt above the model's own word.
    shown = expit(shift + _STEPS * np.exp(0.15 + 0.17 * stretch)).clip(0, 0.99)
    log_prior = -(1.3 * np.log(floor) + 3 * np.log1p(shift**2) + stretch**2 / 2)
    return log_prior.ravel(), shown, floor + (1 - floor) * shown


def error_chances(
    doubts: np.ndarray, past: np.ndarray, was_wrong: np.ndarray, weights: np.ndarray, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each doubt's chance of an error, with and without the floor.

    ``past`` holds the doubts of other rows, from before they were answered.
    """
    (log_prior, shown, chances), steps = _calibrations(rate), _steps(doubts)
    wrong, right = (
        np.bincount(_steps(past), weights * each, len(_STEPS)) for each in (was_wrong, ~was_wrong)
    )
    belief = softmax(log_prior + np.log(chances) @ wrong + np.log1p(-chances) @ right)
    return (belief @ chances)[steps], (belief @ shown)[steps]


def _steps(doubts: np.ndarray) -> np.ndarray:
    return np.searchsorted(_STEPS[:-1], doubts)


def rows_to_rescue(losses: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Mark the fewest rows without which no class is expected to lose more cases than it may.

    ``losses`` holds each row's chance of being a case of each class under another label.
    """
    rescued = np.zeros(len(losses), dtype=bool)
    for code in np.flatnonzero(losses.sum(axis=0) > allowed):
        own = np.where(rescued, 0, losses[:, code])
        order = np.argsort(own, kind="stable")
        rescued[order[own[order].cumsum() > allowed[code]]] = True
    return rescued
