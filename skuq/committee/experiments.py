"""Which rows to try next, in search of high or low targets.

The search has Gaussian processes of its own, without the trends that a committee's follow. A trend
predicts well, but sends every experiment to a corner of the pool.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.stats import norm
from sklearn.utils import gen_batches

from skuq._utils.parts import part
from skuq.committee.members.processes import fit_processes
from skuq.committee.regression_recipes import search_choices

# So many of a batch's picks allow for those before them, among so many of the likeliest rows.
_MOST_CAREFUL_PICKS, _MOST_CANDIDATES = 200, 1000
_ROWS_PER_CHUNK = 1024
_SMALLEST_DOUBT = 1e-12
# Further below the best, in deviations, the expected improvement would underflow.
_LOWEST_PLACE = -30


@part
class Tried:
    """The reference rows as the search sees them, their targets and their units."""

    rows: np.ndarray
    y: np.ndarray
    units: np.ndarray


class Outlook:
    """One target's merit in each candidate: its warped value in deviations, higher for better."""

    def __init__(self, tried: Tried, candidates: np.ndarray, sign: int) -> None:
        choices, rng = search_choices(tried.rows), np.random.RandomState(0)
        self.mixture = fit_processes(
            {"input": tried.rows}, tried.y, tried.units, choices, rng
        ).whole
        warped = self.mixture.warp(tried.y)
        self.limits = warped.min(), warped.max()
        self.origin, self.gain = warped.mean(), sign / (warped.std() or 1)
        chunks = gen_batches(len(candidates), _ROWS_PER_CHUNK)
        centre, variance, noise = np.vstack(
            [self.mixture.opinion({"input": candidates[rows]}, False).scores for rows in chunks]
        ).T
        self.candidates, self.merit = candidates, (centre - self.origin) * self.gain
        self.doubt, self.noise = (variance - noise) * self.gain**2, noise * self.gain**2

    def merit_of(self, targets: np.ndarray) -> np.ndarray:
        """A target that a row lacks counts as a usual one, and a wild one is drawn in."""
        return np.nan_to_num(
            (self.mixture.warp(targets).clip(*self.limits) - self.origin) * self.gain
        )

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        """Return that of these candidates' merits, which correlate as in the weightiest process."""
        member = self.mixture.weightiest
        covariance = member.process.covariance(member.projection(self.candidates[rows]))
        gains = np.sqrt(self.doubt[rows].clip(0) / covariance.diagonal().clip(_SMALLEST_DOUBT))
        return covariance * np.outer(gains, gains)


def pick_experiments(outlooks: Sequence[Outlook], known: np.ndarray, n: int) -> np.ndarray:
    """Pick the candidates that are expected to beat the best row's summed merit by most.

    ``known`` holds the labelled rows' targets. Each pick is taken to turn out as predicted, which
    removes the doubt about the rows like it, so that a batch does not repeat itself.
    """
    best = np.sum([each.merit_of(y) for each, y in zip(outlooks, known.T, strict=True)], 0).max()
    merit = np.sum([each.merit for each in outlooks], axis=0)
    doubt = np.sum([each.doubt for each in outlooks], axis=0)
    order = np.argsort(-expected_improvement(merit, doubt, best), kind="stable")
    if n == 1:
        return order[:1]
    rows = order[:_MOST_CANDIDATES]
    merit, doubt, picks = merit[rows], doubt[rows], list[int]()
    noise = np.sum([each.noise[rows] for each in outlooks], axis=0) + _SMALLEST_DOUBT
    covariance = reduce(np.add, (each.covariance(rows) for each in outlooks))
    lessons = np.zeros((min(n, len(rows), _MOST_CAREFUL_PICKS), len(rows)))
    for count, lesson in enumerate(lessons):
        promise = expected_improvement(merit, doubt, best)
        promise[picks] = -np.inf
        picks.append(pick := int(promise.argmax()))
        lesson[:] = covariance[pick] - lessons[:count, pick] @ lessons[:count]
        lesson /= np.sqrt(max(lesson[pick], 0) + noise[pick])
        doubt, best = doubt - np.square(lesson), max(best, merit[pick])
    return np.append(order[picks], np.delete(order, picks))[:n]


def expected_improvement(merit: np.ndarray, doubt: np.ndarray, best: float) -> np.ndarray:
    """Return the mean of ``max(0, x - best)`` for a Gaussian x of this mean and variance."""
    deviation = np.sqrt(doubt.clip(_SMALLEST_DOUBT))
    place = (merit - best) / deviation
    near = place.clip(_LOWEST_PLACE)
    # The last factor is 1, but keeps the hopeless rows in order.
    return deviation * (near * norm.cdf(near) + norm.pdf(near)) / (1 + near - place)
