"""Prevalence: how common each class is, as the user says, in a batch, or in the pool.

A row's *likelihoods* are its probabilities as if all classes were equally common.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, log_softmax, softmax

from skuq._utils.threads import one_blas_thread
from skuq.committee.priors import Prevalence
from skuq.heldout.record import Record, effective

# Shares typed to two digits, such as three times 0.33, may miss 1 by this much each.
_ROUNDING = 0.005
_SMALLEST, _RIDGE = 1e-12, 1e-3
# The shares are fitted on at most this many rows. All rows are then counted.
_MOST_ROWS, _STEPS, _DRAWS = 2000, 40, 600
# A cluster has a dimension for each class, and a model keeps no more probabilities of a row.
_MOST_CLUSTERS = 11


class Labelled(NamedTuple):
    """The held-out rows: their likelihoods, their classes, and how much each counts."""

    likelihoods: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray
    # Such a model keeps its own labels, so calibration has left any lean towards a class in it.
    is_trained: bool

    @property
    def marks(self) -> np.ndarray:
        """(rows, classes): how much each row counts for each class."""
        return self.sample_weight[:, None] * (
            self.y[:, None] == np.arange(self.likelihoods.shape[1])
        )


def class_shares(class_prior: Any, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the given shares. Classes without one divide the rest as their rows do."""
    if class_prior is None:
        return counts / counts.sum()
    labels = classes.tolist()
    if hasattr(class_prior, "items"):
        given: Mapping[Any, Any] = dict(class_prior.items())
    elif len(class_prior) == len(labels):
        given = dict(zip(labels, class_prior, strict=True))
    else:
        raise ValueError(f"class_prior has {len(class_prior)} shares for {len(labels)} classes.")
    for label, share in given.items():
        if label not in labels:
            raise ValueError(f"class_prior names {label!r}, but the classes are {labels}.")
        if isinstance(share, str) or not 0 < share < 1:
            raise ValueError(f"class_prior gives {label!r} {share!r}, not a share between 0 and 1.")

    shares = np.array([given.get(label, 0) for label in labels], dtype=float)
    others, rest = shares == 0, 1 - shares.sum()
    if others.any() and rest > 1e-9:
        shares[others] = rest * counts[others] / counts[others].sum()
    elif others.any():
        raise ValueError(f"class_prior leaves no share for {classes[others].tolist()}.")
    elif abs(rest) > _ROUNDING * len(labels):
        raise ValueError(f"The shares in class_prior add up to {shares.sum():.3g}, not 1.")
    return shares / shares.sum()


def class_costs(costs: Mapping[Any, Any] | None, classes: np.ndarray) -> np.ndarray:
    """Return the cost of missing a case of each class."""
    labels, given = classes.tolist(), dict(costs or {})
    for label, cost in given.items():
        if label not in labels:
            raise ValueError(f"costs names {label!r}, but the classes are {labels}.")
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise ValueError(f"costs gives {label!r} {cost!r}, not a number above 0.")
    return np.array([given.get(label, 1) for label in labels], dtype=float)


def share_table(
    proba: np.ndarray, record: Record, classes: np.ndarray, confidence_level: float
) -> pd.DataFrame:
    """Return a batch's shares, and ends that hold them and are whole numbers of rows."""
    (shares, draws), n_rows, tail = (
        draw_shares(proba, record),
        len(proba),
        (1 - confidence_level) / 2,
    )
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
    low, high = np.minimum(low, shares) * n_rows, np.maximum(high, shares).clip(0, 1) * n_rows
    ends = {"low": np.floor(low) / n_rows, "high": np.ceil(high) / n_rows}
    return pd.DataFrame({"share": shares} | ends, classes)


def draw_shares(proba: np.ndarray, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Return a batch's estimated shares, and (draws, classes) of what they may be."""
    rows, known = (
        softmax(np.log(each.clip(_SMALLEST) / record.shares), axis=1)
        for each in (proba, record.proba)
    )
    return estimate_prevalence(
        rows,
        Labelled(known, record.labels, record.weight_in_class, not record.is_cross_fitted),
        record.shares,
    )


@one_blas_thread()
def estimate_prevalence(
    likelihoods: np.ndarray, labelled: Labelled, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' shares of some rows, by expectation maximisation, and draws of them."""
    if labelled.is_trained:
        likelihoods, labelled = _without_the_lean(likelihoods, labelled)
    # Sorted, the rows give one result in any order, and an even subset is like them all.
    rows = likelihoods[np.lexsort([likelihoods.max(axis=1), likelihoods.argmax(axis=1)])].clip(
        _SMALLEST
    )
    subset = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int)
    marks, prior = labelled.marks, (prior + 1 / len(prior)) / 2
    has_clusters = marks.any(axis=0).all() and len(prior) <= _MOST_CLUSTERS
    logs, known = np.log(rows), np.log(labelled.likelihoods.clip(_SMALLEST))
    belonging = rows[subset]
    say = Prevalence.say_of_the_clusters / (1 + marks.sum() / len(prior) / Prevalence.half_say_at)
    for step in range(_STEPS):
        shares = belonging.mean(axis=0)
        scores = logs[subset] if step < _STEPS - 1 else logs
        if has_clusters:
            weights = np.vstack([belonging, Prevalence.label_weight * marks])
            density = _cluster_density(scores, np.vstack([logs[subset], known]), weights)
            scores = scores + say * (density - scores)
        belonging = softmax(scores + np.log(shares + Prevalence.pull * (prior - shares)), axis=1)
    shares = belonging.mean(axis=0)
    return shares, _draws(shares, belonging, labelled)


def _without_the_lean(likelihoods: np.ndarray, labelled: Labelled) -> tuple[np.ndarray, Labelled]:
    """Give each class the factor that the held-out rows call for."""
    sizes, precision = labelled.marks.sum(axis=0), Prevalence.spread_of_a_lean**-2
    logs = np.log(labelled.likelihoods.clip(_SMALLEST))

    def cost(offsets: np.ndarray) -> float:
        own = log_softmax(logs + offsets + np.log(sizes.clip(_SMALLEST)), axis=1)
        return float(precision * offsets @ offsets / 2 - np.vdot(labelled.marks, own))

    offsets = minimize(cost, np.zeros(len(sizes))).x
    mended = softmax(np.log(likelihoods.clip(_SMALLEST)) + offsets, axis=1)
    return mended, labelled._replace(likelihoods=softmax(logs + offsets, axis=1))


def _cluster_density(rows: np.ndarray, members: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' log density in a Student cluster of log likelihoods for each class.

    Where a few labels have put a boundary in the wrong place, the batch's own clusters show it.
    """
    rows, members = (each - each.mean(axis=1, keepdims=True) for each in (rows, members))
    sizes, freedom = weights.sum(axis=0), Prevalence.degrees_of_freedom
    centres = weights.T @ members / sizes[:, None]
    scatter = (members.T * weights.sum(axis=1)) @ members - (centres.T * sizes) @ centres
    whitening = np.linalg.cholesky(
        np.linalg.inv(scatter / sizes.sum() + _RIDGE * np.eye(len(sizes)))
    )
    squares = cdist(rows @ whitening, centres @ whitening, "sqeuclidean")
    return -(freedom + len(sizes) - 1) / 2 * np.log1p(squares / freedom)


def _draws(shares: np.ndarray, belonging: np.ndarray, labelled: Labelled) -> np.ndarray:
    """The few labels leave open how often each class is taken for each other one.

    Draw that from the held-out rows, by a Bayesian bootstrap, and see how far it moves the shares.
    """
    rng, n_classes = np.random.default_rng(0), len(shares)
    said = labelled.likelihoods * (shares + 1 / n_classes)
    said /= said.sum(axis=1, keepdims=True)
    confusion, errors = np.empty((n_classes, n_classes)), np.zeros((_DRAWS, n_classes))
    for label, counts in enumerate(labelled.marks.T):
        # A sure mistake may have escaped the held-out rows.
        rows = np.vstack(
            [
                said[counts > 0],
                (np.arange(n_classes) != label) / (n_classes - 1),
                np.eye(n_classes)[label],
            ]
        )
        counts = np.append(counts[counts > 0], [Prevalence.unseen_mistakes] * 2)
        confusion[label] = counts @ rows / counts.sum()
        errors += (shares[label] + Prevalence.least_share / n_classes) * (
            rng.dirichlet(counts, _DRAWS) @ rows - confusion[label]
        )
    # The rows' own classes are uncertain too.
    errors += (
        rng.standard_normal(errors.shape)
        * np.sqrt((belonging * (1 - belonging)).sum(axis=0))
        / len(belonging)
    )
    steadied = confusion @ confusion.T + Prevalence.steadying * np.eye(n_classes)
    moves = errors @ confusion.T @ np.linalg.inv(steadied)
    return (shares + np.vstack([moves, -moves])).clip(0, 1)


# In standard errors: labelled rows that are this much harder than the pool may well be chance.
_BY_CHANCE, _STEEPNESS = 2, 2


def shares_of_the_pool(
    labelled: Labelled, familiar: np.ndarray, by_one_fold: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' shares of the pool, and those that its probabilities should assume.

    If so many of each class were sought, the probabilities must move to the pool's shares. If rows
    were picked for being hard, they are right as they are. The likelihoods are of the pool's
    familiar rows, and of all its rows by one fold's committee each.
    """
    own = counts / counts.sum()
    if not len(familiar):
        return own, own
    found, draws = estimate_prevalence(familiar, labelled, own)
    # Leave the labelled rows' shares as far as the estimate's errors cannot explain the gap.
    gap = np.square(found - own).sum()
    sought = own + (found - own) * gap / (gap + draws.var(axis=0).sum() + 1 / len(familiar))
    picked = counts + own * ((1 / (familiar @ own)) @ familiar)
    known, new = (
        (each * sought).max(axis=1) / (each @ sought)
        for each in (labelled.likelihoods, by_one_fold)
    )
    chance = expit(
        _STEEPNESS
        * (
            _lead(new, known, effective(labelled.sample_weight, (sought / own)[labelled.y]))
            - _BY_CHANCE
        )
    )
    return sought + chance * (picked / picked.sum() - sought), sought + chance * (own - sought)


def _lead(new: np.ndarray, known: np.ndarray, weights: np.ndarray) -> float:
    """Return how much higher the new values rank than the known ones, in standard errors."""
    if not weights.any():
        return 0
    new = np.sort(new)
    below = (new.searchsorted(known) + new.searchsorted(known, "right")) / (2 * len(new))
    error = np.sqrt((1 / weights.sum() + 1 / len(new)) / 12)
    return float((0.5 - np.average(below, weights=weights)) / error)
