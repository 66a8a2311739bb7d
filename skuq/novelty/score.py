"""One novelty score from several signs of an unfamiliar row, and the threshold that flags it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from skuq._utils.parts import part

FALSE_ALARM_RATE = 0.05
# Below this many rows a spread is hardly known, and the smallest spread grows.
_ROWS_FOR_A_SPREAD = 8


class Signal(NamedTuple):
    """How one sign counts. Signs are measured in their spreads over the held-out rows."""

    # Its share of the sum of all signs.
    weight: float
    # What is taken off it where it speaks alone, so that it does not drown the sum in noise.
    handicap: float
    # Added to its spread, so that a few near-identical rows cannot inflate it.
    smallest_spread: float


@part
class Novelty:
    """The larger of the signals' sum and of any one alone, so that none can cancel another."""

    names: list[str]
    centres: np.ndarray
    gains: np.ndarray
    weights: np.ndarray
    handicaps: np.ndarray

    def __call__(self, signals: Mapping[str, np.ndarray]) -> np.ndarray:
        values = np.column_stack([signals[name] for name in self.names])
        excess = (values - self.centres) * self.gains
        return np.maximum(excess @ self.weights, (excess - self.handicaps).max(axis=1))


def fit_novelty(
    signals: Mapping[str, np.ndarray], settings: Mapping[str, Signal], n_units: int
) -> Novelty:
    """Scale the signals, and their sum, by their held-out values."""
    values = np.column_stack([signals[name] for name in settings])
    weights, handicaps, smallest = np.array(list(settings.values())).T
    floors = smallest * max(1, _ROWS_FOR_A_SPREAD / n_units) ** 2
    gains = 1 / np.hypot(values.std(axis=0), floors)
    covariance = np.atleast_2d(np.cov(values.T, ddof=0)) + np.diag(floors**2)
    spread_of_sum = math.sqrt((weights * gains) @ covariance @ (weights * gains))
    return Novelty(list(settings), values.mean(axis=0), gains, weights / spread_of_sum, handicaps)


@part
class NoveltyThreshold:
    """The held-out rows' novelty, and how much each of them counts."""

    scores: np.ndarray
    sample_weight: np.ndarray

    def at(self, false_alarm_rate: float) -> float:
        """Return the score that a new familiar row exceeds at most this often.

        With too few scores for that rank to exist, extrapolate by Student's prediction interval.
        Scores are in units of their spread, so a smaller one is taken for chance.
        """
        order, count = np.argsort(self.scores), self.sample_weight.sum()
        needed = (count + 1) * (1 - false_alarm_rate) - 1e-9
        if needed <= count:
            return float(np.interp(needed, self.sample_weight[order].cumsum(), self.scores[order]))
        margin = stats.t.isf(false_alarm_rate, max(count - 1, 1)) * math.sqrt(1 + 1 / count)
        spread = max(self.scores.std(ddof=1), 1)
        return float(max(self.scores.max(), self.scores.mean() + margin * spread))
