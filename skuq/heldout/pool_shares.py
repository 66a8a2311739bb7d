"""What the pool says of new rows: how common each class is there.

Labelled rows may differ from the pool in two ways. If so many of each class were sought, the
probabilities must move to the pool's shares. If rows were picked for being hard, the probabilities
are right as they are, but the held-out rows understate the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from skuq.heldout.shares import effective
from skuq.heldout.weights import Weights

_STEPS, _PULL_OF_A_STEP = 30, 0.01
# Scales the squared error of the pool's shares that a model's mistakes cause.
_NOISE_OF_THE_SHARES, _SMALLEST_SEPARATION = 0.7, 0.1
# In standard errors: labelled rows that are this much harder than the pool may well be chance.
_BY_CHANCE, _STEEPNESS = 2, 2


class Compared(NamedTuple):
    """Logits, as if all classes were equally common."""

    held_out: np.ndarray
    y: np.ndarray
    evidence: np.ndarray
    # Of the pool's familiar rows; and of all its rows, each by one fold's committee.
    familiar: np.ndarray
    by_one_fold: np.ndarray


def move_to_the_pool(
    rows: Compared, weights: Weights, counts: np.ndarray
) -> tuple[Weights, np.ndarray]:
    """Return the classes' shares of the pool, and weights whose logits go with those."""
    own, likelihoods = counts / counts.sum(), softmax(rows.familiar, axis=1)
    if not len(likelihoods):
        return weights, own
    sought = _drawn_to(own, _most_likely_shares(likelihoods, own), rows, counts.sum())
    picked = counts + own * ((1 / (likelihoods @ own)) @ likelihoods)
    picked /= picked.sum()
    chance = expit(_STEEPNESS * (_lead_of_the_pool(rows, sought, own) - _BY_CHANCE))
    shares, prior = (sought + chance * (each - sought) for each in (picked, own))
    return replace(weights, offsets=weights.offsets + np.log(prior / shares)), shares


def _most_likely_shares(likelihoods: np.ndarray, start: np.ndarray) -> np.ndarray:
    shares = start
    for _ in range(_STEPS):
        shares = shares * ((1 / (likelihoods @ shares)) @ likelihoods) / len(likelihoods)
        shares += _PULL_OF_A_STEP * (start - shares)
    return shares


def _drawn_to(own: np.ndarray, found: np.ndarray, rows: Compared, n_labels: float) -> np.ndarray:
    """Leave the labelled rows' shares as far as the model's errors cannot explain the gap."""
    error = 1 - softmax(rows.familiar, axis=1).max(axis=1).mean()
    if rows.evidence.any():
        error = max(error, np.average(rows.held_out.argmax(1) != rows.y, weights=rows.evidence))
    error += 1 / n_labels
    separation = max(1 - error * len(own) / (len(own) - 1), _SMALLEST_SEPARATION)
    noise = _NOISE_OF_THE_SHARES * error / np.sqrt(n_labels) / separation**2
    gap = np.square(found - own).sum()
    return own + (found - own) * gap / (gap + noise + 1 / len(rows.familiar))


def _lead_of_the_pool(rows: Compared, shares: np.ndarray, own: np.ndarray) -> float:
    """Return how much surer the pool's rows are than the held-out ones, in standard errors."""
    evidence = effective(rows.evidence, (shares / own)[rows.y])
    if not evidence.any():
        return 0
    known, new = (
        softmax(each + np.log(shares), axis=1).max(axis=1)
        for each in (rows.held_out, rows.by_one_fold)
    )
    new.sort()
    below = (new.searchsorted(known) + new.searchsorted(known, "right")) / (2 * len(new))
    error = np.sqrt((1 / evidence.sum() + 1 / len(new)) / 12)
    return float((0.5 - np.average(below, weights=evidence)) / error)
