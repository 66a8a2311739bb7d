"""The temperature that a few held-out rows and a prior point to."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import log_softmax, softmax


class TemperaturePrior(NamedTuple):
    """The usual temperature, and the spread of its logarithm."""

    usual: float
    width: float


# These constants come from design data: see docs/lowshot.rst.
_ROWS_THAT_DOUBLE_THE_TEMPERATURE = 3.3
_SHARPENING_AT_CHANCE, _SHARPENING_PER_SKILL = 0.67, 0.3
_PRIOR_DEGREES_OF_FREEDOM = 4
_LOG_TEMPERATURES = np.linspace(-2.5, 2.5, 201)
_SKILL_WITHOUT_EVIDENCE, _WEIGHT_OF_THAT_GUESS = 0.2, 2


def temperature_prior(usual: float, width: float, n_rows: int) -> TemperaturePrior:
    """Return what to expect of a model that usually needs this temperature."""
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
    sharpening = _SHARPENING_AT_CHANCE + _SHARPENING_PER_SKILL * estimate_skill(logits, y)
    likelihood = [
        log_softmax(logits * sharpening / temperature, axis=1)[np.arange(len(y)), y].sum()
        for temperature in prior.usual * np.exp(_LOG_TEMPERATURES)
    ]
    belief = stats.t.logpdf(_LOG_TEMPERATURES, _PRIOR_DEGREES_OF_FREEDOM, scale=prior.width)
    return prior.usual * math.exp(softmax(likelihood + belief) @ _LOG_TEMPERATURES)
