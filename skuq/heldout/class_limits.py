"""For each class, the probability that rules out accepting a row as anything else.

A small class's probabilities may be far off: its cases can lie where the model does not expect
them. So several ways in which they could be spread over the rows are weighed, by how well each
explains where the class's own held-out rows fell.
"""

import numpy as np
from scipy.special import softmax

from skuq.committee.priors import ClassRates
from skuq.heldout.record import Predictions, Record

_LEAST_PROBABILITY = 1e-12


def expected_cases(record: Record, new: Predictions) -> np.ndarray:
    """Return the (rows, classes) share of each class's cases that each new row stands for."""
    powers, chances_of_powers = np.array(ClassRates.powers).T
    scattered, chances_of_scatter = np.array(ClassRates.scattered).T[:, :, None, None]
    own, tested = _own_rows(record), record.held_out.sample_weight * (record.weight_in_class > 0)
    held, place = record.proba, (np.arange(len(own)), record.labels)
    # How much likelier each row is among its class's cases than among all rows.
    ratios = np.array([_densities(held, tested, power)[place] for power in powers]) * tested.sum()
    # A wrong label can be anywhere, and is no lost case.
    anywhere = 1 - (1 - scattered) * (1 - ClassRates.wrong_labels)
    explained = np.log(anywhere + (1 - anywhere) * ratios) @ own
    log_prior = np.log(chances_of_scatter * chances_of_powers[:, None])
    belief = softmax(log_prior + explained, axis=(0, 1))

    proba = new.proba(len(record.shares))
    densities = (belief * scattered).sum(axis=(0, 1)) / new.sample_weight.sum()
    for power, share in zip(powers, (belief * (1 - scattered)).sum(axis=0), strict=True):
        densities = densities + share * _densities(proba, new.sample_weight, power)
    return densities * new.sample_weight[:, None]


def counted_losses(record: Record, is_lost: np.ndarray) -> np.ndarray:
    """Return the (rows, classes) share of each class's held-out rows that these rows are."""
    own = _own_rows(record)
    lost = own * is_lost[:, None]
    # A single lost case may be a wrong label, however small its class.
    return lost * (lost.sum(axis=0) > 1 + 1e-9) / own.sum(axis=0).clip(1)


def class_limits(
    record: Record, proba: np.ndarray, lost: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    """Return the probability below which rows hold too few of a class's cases to matter.

    ``lost`` is the (rows, classes) share of the cases that would go through as something else.
    """
    # The fewer lost cases a class's held-out rows could have shown, the wider is its margin. A
    # class with none is judged by the prior alone, which has a margin of its own.
    could_show = rates * np.bincount(record.labels, record.weight_in_class, len(rates))
    margin = (could_show > 0) * ClassRates.margin / (1 + could_show / ClassRates.half_margin_at)
    order, classes = np.argsort(proba, axis=0), np.arange(len(rates))
    is_over = np.take_along_axis(lost, order, axis=0).cumsum(axis=0) > (1 - margin) * rates
    first = order[is_over.argmax(axis=0), classes]
    return np.where(is_over.any(axis=0), proba[first, classes], np.inf)


def _own_rows(record: Record) -> np.ndarray:
    is_own = record.labels[:, None] == np.arange(len(record.shares))
    return is_own * record.weight_in_class[:, None]


def _densities(proba: np.ndarray, weights: np.ndarray, power: float) -> np.ndarray:
    """Spread each class's cases over the rows, by a power of its probability."""
    tilted = proba.clip(_LEAST_PROBABILITY) ** power
    return tilted / (weights @ tilted)
