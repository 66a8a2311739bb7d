"""The novelty above which a row is flagged."""

import math

import numpy as np
from scipy import stats

from skuq._utils.parts import part

FALSE_ALARM_RATE = 0.05


@part
class Alarm:
    """The held-out rows' novelty, and how much each of them counts."""

    scores: np.ndarray
    evidence: np.ndarray
    # Whether a rank that is no whole number falls between two scores, or on the higher one.
    interpolates: bool = True

    def threshold(self, false_alarm_rate: float) -> float:
        """Return the score that a new familiar row exceeds at most this often.

        With too few scores for that rank to exist, extrapolate by Student's prediction interval.
        Scores are in units of their spread, so a smaller one is taken for chance.
        """
        order, count = np.argsort(self.scores), self.evidence.sum()
        needed = (count + 1) * (1 - false_alarm_rate) - 1e-9
        if needed <= count:
            rank = needed if self.interpolates else math.ceil(needed)
            return float(np.interp(rank, self.evidence[order].cumsum(), self.scores[order]))
        margin = stats.t.isf(false_alarm_rate, max(count - 1, 1)) * math.sqrt(1 + 1 / count)
        spread = max(self.scores.std(ddof=1), 1)
        return float(max(self.scores.max(), self.scores.mean() + margin * spread))
