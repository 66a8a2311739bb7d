"""How likely the rows above each level of confidence are to stay within a rate of errors.

Probabilities that were calibrated on a few rows are themselves uncertain, and the best of many
thresholds flatters its own errors. So no single calibration is trusted. Many are weighed by how
well they explain the held-out rows, and choosing a threshold does not bias that weighing.
"""

import math
from functools import cache

import numpy as np
from scipy.special import expit, ndtr, softmax

# Confidence is sorted into steps of its log odds, the surest first.
_STEP = 0.1
_LOG_ODDS = np.arange(12, -7, -_STEP)
# A calibration shifts and stretches the log odds. These are the spreads of the shift, and of the
# stretch's logarithm.
_SPREAD_OF_THE_SHIFT, _SPREAD_OF_THE_STRETCH = 0.7, 0.35
# It also has a share of errors that no confidence removes, such as wrong labels.
_FLOORS = {0: 0.6, 0.01: 0.25, 0.03: 0.04, 0.12: 0.11}
# The rate is to hold among the accepted rows of a batch of this size, and not just in the long run.
_BATCH = 400
# How often a fitted model may pass its rate on such a batch. It leaves room under one in twenty.
_CHANCE_OF_PASSING = 0.037


def count_by_step(confidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up the rows' weights, each at the surest step that its confidence reaches."""
    steps = np.searchsorted(-expit(_LOG_ODDS[:-1]), -confidence)
    return np.bincount(steps, weights, len(_LOG_ODDS))


@cache
def _calibrations() -> tuple[np.ndarray, np.ndarray]:
    """Return each one's log prior, and its (calibrations, steps) chance of an error."""
    shift, stretch, floor = (
        each.reshape(-1, 1)
        for each in np.meshgrid(np.arange(-3, 4, 0.4), np.arange(-4, 3, 0.6), range(len(_FLOORS)))
    )
    floors, chances = np.array(list(_FLOORS.items())).T[:, floor]
    log_odds = (_LOG_ODDS + _STEP / 2) * np.exp(_SPREAD_OF_THE_STRETCH * stretch)
    wrong = floors + (1 - floors) * expit(_SPREAD_OF_THE_SHIFT * shift - log_odds)
    log_prior = np.log(chances) - (shift**2 + stretch**2) / 2
    return log_prior.ravel(), wrong.clip(1e-9, 1 - 1e-9)


def _weigh_calibrations(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return how probable each is."""
    (log_prior, errs), used = _calibrations(), np.flatnonzero(right + wrong)
    explained = np.log1p(-errs[:, used]) @ right[used] + np.log(errs[:, used]) @ wrong[used]
    return softmax(log_prior + explained)


def surest_rows(
    right: np.ndarray, wrong: np.ndarray, new: np.ndarray, n_new: float, rate: float
) -> tuple[float, float]:
    """Return the confidence down to which rows can be accepted, or infinity, and their errors.

    ``right`` and ``wrong`` count the held-out rows by step. ``new`` counts those of ``n_new`` rows
    that could be accepted.
    """
    steps = np.flatnonzero(new)
    belief, errs = _weigh_calibrations(right, wrong), _calibrations()[1][:, steps]
    counts = new[steps].cumsum()
    mean = (errs * new[steps]).cumsum(axis=1) / counts
    variety = (np.square(errs) * new[steps]).cumsum(axis=1) / counts - np.square(mean)
    spread = np.sqrt(mean * (1 - mean) * n_new / (_BATCH * counts) + variety.clip(0) / counts)
    chances = belief @ ndtr((mean - rate) / spread)
    if not len(passing := np.flatnonzero(chances <= _CHANCE_OF_PASSING)):
        return math.inf, 0
    last = passing[-1]
    lowest = float(expit(_LOG_ODDS[steps[last]])) if steps[last] < len(_LOG_ODDS) - 1 else 0
    return lowest, float(belief @ mean[:, last])
