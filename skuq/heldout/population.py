"""The whole file is the population: its labelled rows and its pool together.

The held-out rows speak for the pool only as far as they are like it. This finds where they are
not, by comparing how sure and how novel the rows of each are.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import ward
from scipy.special import expit, kl_div
from scipy.stats import rankdata

from skuq._utils.targets import varying
from skuq.committee.crossfit import Committee, look
from skuq.committee.priors import Population
from skuq.committee.views.neighbourhoods import fit_pool_space
from skuq.committee.views.tables import is_embedding
from skuq.heldout.prevalence import Labelled, estimate_prevalence
from skuq.heldout.record import Unexplained, effective
from skuq.sample.preparation import Pool, Sample

_MOST_ROWS_SCANNED, _CONFIDENCE_BANDS, _COMPARED_UP_TO = 1000, 4, 0.8


class Compared(NamedTuple):
    """The held-out rows beside the pool's, with likelihoods as if all classes were as common."""

    labelled: Labelled
    novelty: np.ndarray
    # Of the pool: by the committee in use, and by one fold's, as a held-out row is.
    pool: np.ndarray
    pool_by_one_fold: np.ndarray
    pool_novelty: np.ndarray
    is_familiar: np.ndarray


class PoolFindings(NamedTuple):
    """What the pool says of the file."""

    # The classes' shares of it, and those that the probabilities should assume.
    shares: np.ndarray
    assumed: np.ndarray
    unexplained: Unexplained


def compare_with_the_pool(
    rows: Compared, counts: np.ndarray, committee: Committee, sample: Sample, pool: Pool
) -> PoolFindings:
    """``counts`` are the labelled rows' by class.

    If some classes were sought, the probabilities must move to the file's shares. If rows were
    picked for being hard, the pool is surer than they are, and the probabilities are right.
    """
    own, (held, y, weights, _) = counts / counts.sum(), rows.labelled
    in_the_pool = _shares_of_the_pool(rows, own)
    like_the_pool = effective(weights, (in_the_pool / own)[y])
    known, new = (
        _with_shares(each, in_the_pool).max(axis=1) for each in (held, rows.pool_by_one_fold)
    )
    ranks, worth = _ranks(new, known, like_the_pool), float(like_the_pool.sum())
    is_picked = _belief(_lead(ranks, worth), Population.picked_from)

    # Surer rows than the labelled ones may lie further out, so only those as doubtful are compared.
    is_as_doubtful = ranks <= _COMPARED_UP_TO
    alike = like_the_pool * (_ranks(known, known, like_the_pool) <= _COMPARED_UP_TO)
    surprise = _lead(_ranks(rows.pool_novelty[is_as_doubtful], rows.novelty, alike), alike.sum())

    # Picking hard rows leaves every class's other rows surer. Another source does not.
    known, new = (_with_shares(each, own) for each in (held, rows.pool_by_one_fold))
    by_class = [
        _lead(
            _ranks(new[new.argmax(axis=1) == label, label], known[:, label], theirs), theirs.sum()
        )
        for label in np.unique(new.argmax(axis=1))
        for theirs in [weights * (known.argmax(axis=1) == label)]
    ]
    is_elsewhere = max(surprise, -min(by_class) * (is_picked > 0.5)) > Population.elsewhere_from

    n_unlabelled, probabilities = pool.sample_weight.sum(), _with_shares(rows.pool, own)
    sought, picked = (
        (counts + n_unlabelled * each) / (counts.sum() + n_unlabelled)
        for each in (in_the_pool, probabilities.mean(axis=0))
    )
    uncovered = _uncovered(
        committee,
        sample,
        pool,
        known[sample.references].max(axis=1),
        probabilities.max(axis=1),
        len(own),
    )
    unexplained = Unexplained(
        _skipped(ranks, worth, pool.may_be_skipped, uncovered), uncovered, bool(is_elsewhere)
    )
    if is_elsewhere:
        return PoolFindings(own, own, unexplained)
    return PoolFindings(
        sought + is_picked * (picked - sought), sought + is_picked * (own - sought), unexplained
    )


def _shares_of_the_pool(rows: Compared, own: np.ndarray) -> np.ndarray:
    """Leave the labelled rows' ``own`` shares as far as the estimate's errors cannot explain."""
    if not rows.is_familiar.any():
        return own
    # The others may be of classes that nobody labelled.
    found, draws = estimate_prevalence(rows.pool[rows.is_familiar], rows.labelled, own)
    gap = np.square(found - own).sum()
    return own + (found - own) * gap / (gap + draws.var(axis=0).sum() + 1 / len(rows.pool))


def _skipped(
    ranks: np.ndarray, worth: float, candidates: np.ndarray, uncovered: float
) -> np.ndarray:
    """Where unclear rows were passed over, the pool has more doubtful ones than were labelled."""
    if not (worth and candidates.any()):
        return np.zeros(len(ranks))
    belief = _belief(-_lead(ranks[candidates], worth), Population.skipped_from)
    # If they were the least sure of all, this share of the candidates would explain their ranks.
    excess = belief * max(1 - 2 * ranks[candidates].mean(), 0) * Population.skipped_beyond_the_ranks
    share = min(excess, 1) * candidates.sum() / (candidates.sum() + worth)
    # A group without labels is doubtful too, and must not count twice.
    share = max(share - uncovered, 0)
    weights = candidates * (1 - ranks + 1e-9)
    return weights * worth * share / (1 - share) / weights.sum()


def _uncovered(
    committee: Committee,
    sample: Sample,
    pool: Pool,
    known: np.ndarray,
    new: np.ndarray,
    n_classes: int,
) -> float:
    """Return the share of the file in a doubtful cluster that has far too few labels, or 0.

    ``known`` and ``new`` are the reference rows' and the pool's confidences. Every cluster of a
    hierarchy is tested, as in Kulldorff's scan statistic.
    """
    if sample.X is None:
        return 0
    rows, new = (
        [sample.reference_X, pool.rows.numbers[:_MOST_ROWS_SCANNED]],
        new[:_MOST_ROWS_SCANNED],
    )
    if sample.X.ndim > 2:
        rows = [look(committee.views[:1], each)["direction"] for each in rows]
    if not varying(rows[1]).any():
        return 0
    origin = rows[1].mean(axis=0) if sample.X.ndim > 2 or is_embedding(rows[0]) else None
    space = fit_pool_space(rows[1], n_classes, origin, sample.seed)
    points = np.vstack([space(space.scale(rows[0])).points, space.points])

    # How many labels a row of the pool leads one to expect. Surer rows may have had fewer.
    ranks = (rankdata(np.append(known, new)) - 0.5) / len(points)
    own, others = np.split((ranks * _CONFIDENCE_BANDS).astype(int), [len(known)])
    n_own, n_others = (np.bincount(each, minlength=_CONFIDENCE_BANDS) + 1 for each in (own, others))
    density = (n_own / n_others)[others].clip(
        max=min(len(own) / len(others), Population.most_labels_per_row)
    )
    sums = np.zeros((2 * len(points) - 1, 4))
    sums[: len(own), 0] = 1
    sums[len(own) : len(points), 1:] = np.column_stack(
        [density, np.ones(len(new)), ranks[len(own) :]]
    )
    for cluster, (first, second) in enumerate(
        ward(points)[:, :2].astype(int).tolist(), len(points)
    ):
        sums[cluster] = sums[first] + sums[second]
    labels, expected, sizes, sureness = sums.T
    is_suspect = (labels < expected / 5) & (sureness <= Population.surest_uncovered * sizes)
    surprise = np.where(is_suspect, kl_div(labels, expected), 0)
    n_unlabelled = pool.sample_weight.sum()
    share = sizes[surprise.argmax()] / len(new) * n_unlabelled / (n_unlabelled + len(sample.y))
    return float(share) if surprise.max() > Population.uncovered_from else 0


def _with_shares(likelihoods: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return likelihoods * shares / (likelihoods @ shares)[:, None]


def _ranks(new: np.ndarray, known: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of the known values below each new one."""
    order, worth = np.argsort(known), float(weights.sum())
    below = np.append(0, weights[order].cumsum()) / (worth or 1)
    sides: Any = "left", "right"
    return np.mean([below[known[order].searchsorted(new, side)] for side in sides], axis=0)


def _lead(ranks: np.ndarray, worth: float) -> float:
    """Return how far the mean rank lies above a half, in standard errors."""
    if not (worth and len(ranks)):
        return 0
    return float((ranks.mean() - 0.5) / np.sqrt((1 / worth + 1 / len(ranks)) / 12))


def _belief(lead: float, by_chance: float) -> float:
    return float(expit(2 * (lead - by_chance)))
