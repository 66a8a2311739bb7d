"""The novelty above which a row is flagged."""

import math

import numpy as np
from scipy import stats


def novelty_threshold(scores: np.ndarray, false_alarm_rate: float) -> float:
    """Return the score that a new familiar row exceeds at most this often.

    With too few scores for that rank to exist, extrapolate by Student's prediction interval.
    Scores are in units of their spread, so a smaller one is taken for chance.
    """
    count = len(scores)
    rank = math.ceil((count + 1) * (1 - false_alarm_rate) - 1e-9)
    if rank <= count:
        return float(np.sort(scores)[max(rank, 1) - 1])
    margin = stats.t.isf(false_alarm_rate, count - 1) * math.sqrt(1 + 1 / count)
    return float(max(scores.max(), scores.mean() + margin * max(scores.std(ddof=1), 1)))
