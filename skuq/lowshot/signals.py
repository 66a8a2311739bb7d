"""How the signs of an unfamiliar row add up."""

import math

import numpy as np

_LARGEST_FEATURE_SHARE = 0.75
_COLUMNS_FOR_FULL_WEIGHT = 32
# Added to each signal's spread, so that a few near-identical rows cannot inflate its weight.
_SMALLEST_SPREADS = np.array([0.05, 0.02, 0.2])
# Below this many rows a spread is hardly known, and that addition grows.
_ROWS_FOR_A_SPREAD = 8


def novelty_weights(
    signals: np.ndarray, skill: float, row_shape: tuple[int, ...], share_held_out: float
) -> np.ndarray:
    """Weigh the three signals, each in units of its spread over the held-out rows.

    A network that barely tells the classes apart says little about what is unfamiliar, and
    neither does a plain distance in very many columns.
    """
    if len(row_shape) > 1:
        share = min(skill, _LARGEST_FEATURE_SHARE)
        weights = np.array([1 - share, share, 0])
    else:
        plain = min(1, math.sqrt(_COLUMNS_FOR_FULL_WEIGHT / row_shape[0]))
        weights = np.array([plain, skill, skill * share_held_out])
    floor = _SMALLEST_SPREADS * max(1, _ROWS_FOR_A_SPREAD / len(signals)) ** 2
    return weights / weights.sum() / np.hypot(signals.std(axis=0), floor)
