"""What a few held-out rows say about a temperature, label sets and a novelty threshold."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import log_softmax, softmax

from skuq.nn import MLP, ConvNet


class TemperaturePrior(NamedTuple):
    """The usual temperature, and the spread of its logarithm."""

    usual: float
    width: float


# These constants, and those in temperature_prior, come from design data: see docs/lowshot.rst.
_ROWS_THAT_DOUBLE_THE_TEMPERATURE = 3.3
_PRIOR_DEGREES_OF_FREEDOM = 4
_LOG_TEMPERATURES = np.linspace(-2.5, 2.5, 201)
_SKILL_WITHOUT_EVIDENCE, _WEIGHT_OF_THAT_GUESS = 0.2, 2
_LARGEST_FEATURE_SHARE = 0.75
_COLUMNS_FOR_FULL_WEIGHT = 32
# Added to each signal's spread, so that a few near-identical rows cannot inflate its weight.
_SMALLEST_SPREADS = np.array([0.05, 0.02, 0.2])
# Below this many rows a spread is hardly known, and that addition grows.
_ROWS_FOR_A_SPREAD = 8


def temperature_prior(backbone: object, n_classes: int, n_rows: int) -> TemperaturePrior:
    """Return what to expect before seeing any held-out row."""
    if isinstance(backbone, ConvNet):
        usual, width = 1.9, 0.15
    elif isinstance(backbone, MLP):
        usual, width = 0.6 + 1.8 / n_classes, 0.3
    else:
        usual, width = 1.5, 0.4
    return TemperaturePrior(usual * (1 + _ROWS_THAT_DOUBLE_THE_TEMPERATURE / n_rows), width)


def estimate_skill(logits: np.ndarray, y: np.ndarray) -> float:
    """Return the held-out accuracy on a scale from 0, chance, to 1."""
    chance = 1 / logits.shape[1]
    above_chance = ((logits.argmax(axis=1) == y) - chance).sum() / (1 - chance)
    guess = _SKILL_WITHOUT_EVIDENCE * _WEIGHT_OF_THAT_GUESS
    return float(np.clip((above_chance + guess) / (len(y) + _WEIGHT_OF_THAT_GUESS), 0, 1))


def fit_temperature(logits: np.ndarray, y: np.ndarray, prior: TemperaturePrior) -> float:
    """Return the posterior mean, in logarithms, of the temperature for the members' mean.

    The prior stops a collapse when all held-out rows are right, and has heavy tails so that
    enough rows overrule it.
    """
    # A held-out row is scored by one member. The mean of all is less noisy and can be sharper,
    # the more so the weaker the members are.
    sharpening = 0.67 + 0.3 * estimate_skill(logits, y)
    likelihood = [
        log_softmax(logits * sharpening / temperature, axis=1)[np.arange(len(y)), y].sum()
        for temperature in prior.usual * np.exp(_LOG_TEMPERATURES)
    ]
    belief = stats.t.logpdf(_LOG_TEMPERATURES, _PRIOR_DEGREES_OF_FREEDOM, scale=prior.width)
    return prior.usual * math.exp(softmax(likelihood + belief) @ _LOG_TEMPERATURES)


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
