"""How many rows of each class a batch holds, and how well a few labels can tell.

A row's *likelihoods* are its probabilities as if all classes were equally common. Two estimates
are averaged. One trusts the likelihoods as far as the held-out rows allow, and its draws give the
intervals. The other lets the batch's own clusters mend them. The constants were chosen on design
data: see docs/explaining.rst.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skuq.heldout.record import Record

_SMALLEST = 1e-12
# The shares are fitted on at most this many rows. All rows are then counted.
_MOST_ROWS, _STEPS = 2000, 40
# The prior on the shares is worth this many rows per class, and is this far from the model's own
# shares towards equal ones.
_PRIOR_ROWS, _EVENNESS = 0.7, 0.25
# Each class's log likelihoods are off by some amount. The held-out rows correct that under a prior
# of the first spread. They miss part of it, so the draws around the correction have the second.
_SPREAD_OF_A_CORRECTION, _SPREAD_OF_AN_OFFSET = 0.4, 0.5
_SHARPNESSES, _DRAWS_FOR_EACH = (0.8, 1.1, 1.5), 200
# How many sure mistakes, in either direction, a class's held-out rows may have missed.
_UNSEEN_MISTAKES = 0.3
# A class's cluster is a Student distribution of log likelihoods. It has this say in a row's class,
# and in the estimate.
_FREEDOM, _SAY_IN_A_ROW, _SAY_IN_THE_ESTIMATE = 4, 0.4, 0.7
_WEIGHT_OF_A_LABEL, _PULL_TO_THE_PRIOR, _RIDGE = 2, 0.015, 1e-3


class _Labelled(NamedTuple):
    """The held-out rows: their likelihoods, and how much each counts for its own class."""

    likelihoods: np.ndarray
    counts: np.ndarray


def likelihoods_of(proba: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Take the classes' shares out of probabilities that assume them."""
    return softmax(np.log(proba.clip(_SMALLEST) / shares), axis=1)


def draw_shares(likelihoods: np.ndarray, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Return the batch's estimated shares, and (draws, classes) of what they may be."""
    rng, labelled = np.random.default_rng(0), _labelled(record)
    prior = (1 - _EVENNESS) * record.shares + _EVENNESS / len(record.shares)
    # Sorted, the rows give one result in any order, and an even subset is like them all.
    rows = likelihoods[np.lexsort([likelihoods.max(axis=1), likelihoods.argmax(axis=1)])]
    subset = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int)
    correction, root = _offsets(labelled)
    found = []
    for sharpness in _SHARPNESSES:
        noise = rng.standard_normal((_DRAWS_FOR_EACH // 2, len(prior))) @ root
        factors = np.exp(sharpness * (correction + np.vstack([noise, -noise])))
        found.append(_sample(rows**sharpness, subset, factors, prior, rng))
    draws = np.vstack(found)
    shares = mean = draws.mean(axis=0)
    sizes = labelled.counts.sum(axis=0)
    # The record of more classes lacks the small likelihoods, which shape the clusters.
    if sizes.all() and record.held_out.rivals.shape[1] == len(sizes) - 1:
        shares = mean + _SAY_IN_THE_ESTIMATE * (_by_clusters(rows, subset, labelled, prior) - mean)
    return shares, _with_unseen_mistakes(draws + (shares - mean), sizes, rng)


def share_intervals(
    shares: np.ndarray, draws: np.ndarray, n_rows: int, confidence_level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ends that hold the estimate, and are whole numbers of rows."""
    tail = (1 - confidence_level) / 2
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
    low, high = np.minimum(low, shares), np.maximum(high, shares).clip(0, 1)
    return np.floor(low * n_rows) / n_rows, np.ceil(high * n_rows) / n_rows


def held_out_proba(record: Record) -> np.ndarray:
    """Return (rows, classes). The classes that the record leaves out divide the rest evenly."""
    held, n_classes = record.held_out, len(record.shares)
    rest = (1 - held.confidence - held.rival_proba.sum(axis=1)).clip(0)
    proba = np.outer(rest / max(1, n_classes - 1 - held.rivals.shape[1]), np.ones(n_classes))
    np.put_along_axis(proba, held.rivals, held.rival_proba, axis=1)
    proba[np.arange(len(proba)), held.predicted] = held.confidence
    return proba


def _labelled(record: Record) -> _Labelled:
    proba, n_classes = held_out_proba(record), len(record.shares)
    counts = record.evidence_in_class[:, None] * (record.labels[:, None] == np.arange(n_classes))
    used = record.evidence_in_class > 0
    return _Labelled(likelihoods_of(proba[used], record.shares), counts[used])


def _offsets(labelled: _Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Return what to add to each class's log likelihoods, and a root of its covariance."""
    sizes, evidence = labelled.counts.sum(axis=0), labelled.counts.sum(axis=1)
    logits, identity = np.log(labelled.likelihoods * sizes.clip(_SMALLEST)), np.eye(len(sizes))
    offsets, precision = np.zeros(len(sizes)), _SPREAD_OF_A_CORRECTION**-2
    for _ in range(_STEPS):
        proba = softmax(logits + offsets, axis=1)
        # A bound on the curvature, with which no step overshoots.
        offsets += (sizes - evidence @ proba - precision * offsets) / (sizes / 2 + precision)
    curvature = np.diag(evidence @ proba) - (proba.T * evidence) @ proba
    factor = np.linalg.cholesky(curvature + identity / _SPREAD_OF_AN_OFFSET**2)
    return offsets, np.linalg.inv(factor)


def _sample(
    likelihoods: np.ndarray,
    subset: np.ndarray,
    factors: np.ndarray,
    prior: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return one draw for each row of ``factors``, by Gibbs sampling of the counts and shares."""

    def count(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # A sum of many rows' classes is nearly Gaussian, so no row needs a draw of its own.
        inverse = 1 / (weights @ rows.T)
        mean = weights * (inverse @ rows)
        variance = (mean - weights**2 * (inverse**2 @ rows**2)).clip(0)
        counts = (mean + np.sqrt(variance) * rng.standard_normal(mean.shape)).clip(_SMALLEST)
        return np.asarray(counts * len(rows) / counts.sum(axis=1, keepdims=True))

    weights, few = factors * prior, likelihoods[subset]
    for _ in range(_STEPS):
        rows = count(few, weights) + _PRIOR_ROWS * len(prior) * prior
        weights = factors * rng.gamma(rows).clip(_SMALLEST)
    parts = np.array_split(likelihoods, -(-len(likelihoods) // _MOST_ROWS))
    return np.asarray(sum(count(part, weights) for part in parts) / len(likelihoods))


def _by_clusters(
    likelihoods: np.ndarray, subset: np.ndarray, labelled: _Labelled, prior: np.ndarray
) -> np.ndarray:
    """Fit a cluster for each class to the held-out rows and the batch together, by EM."""
    logs, n_classes = np.log(likelihoods), len(prior)
    points, known = (
        each - each.mean(axis=1, keepdims=True) for each in (logs, np.log(labelled.likelihoods))
    )
    both, belonging = np.vstack([points[subset], known]), likelihoods[subset]
    for step in range(_STEPS):
        shares = belonging.mean(axis=0)
        weights = np.vstack([belonging, _WEIGHT_OF_A_LABEL * labelled.counts])
        sizes = weights.sum(axis=0)
        centres = weights.T @ both / sizes[:, None]
        scatter = (both.T * weights.sum(axis=1)) @ both - (centres.T * sizes) @ centres
        precision = np.linalg.inv(scatter / sizes.sum() + _RIDGE * np.eye(n_classes))
        rows = subset if step < _STEPS - 1 else slice(None)
        gaps = points[rows, None] - centres
        squares = np.einsum("ijk,ijk->ij", gaps @ precision, gaps)
        density = -(_FREEDOM + n_classes - 1) / 2 * np.log1p(squares / _FREEDOM)
        log_shares = np.log(shares + _PULL_TO_THE_PRIOR * (prior - shares))
        scores = _SAY_IN_A_ROW * density + (1 - _SAY_IN_A_ROW) * logs[rows] + log_shares
        belonging = softmax(scores, axis=1)
    return belonging.mean(axis=0)


def _with_unseen_mistakes(
    draws: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move a little of each class to the others, and back: the fewer its labels, the more."""
    lost, regained = draws.clip(0) * rng.beta(_UNSEEN_MISTAKES, sizes + 1, (2, *draws.shape))
    moved = lost - regained
    arrived = (moved.sum(axis=1, keepdims=True) - moved) / max(1, len(sizes) - 1)
    return np.asarray(draws - moved + arrived).clip(0, 1)
