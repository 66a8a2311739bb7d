"""Which rows to try next, in search of high or low targets.

The search has Gaussian processes of its own, without the trends that a committee's follow.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn.utils import gen_batches

from skuq._utils.names import listed
from skuq._utils.parts import part
from skuq.active.picks import positions
from skuq.committee.crossfit import MODEL, PROCESSES, Committee, Outputs
from skuq.committee.members.processes import fit_processes
from skuq.committee.regression_recipes import search_choices
from skuq.heldout.predictor import Predictor
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs

_SIGNS = {"max": 1, "min": -1}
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


def keep_tried(committee: Committee, out_of_fold: Outputs, sample: Sample) -> Tried:
    """A wrapped model's prediction is one more column, which counts as much as it explains."""
    rows = out_of_fold.numbers[sample.references]
    if committee.is_wrapper:
        rows = np.hstack([rows, out_of_fold.scores[MODEL][sample.references]])
    elif rows.ndim > 2:
        process = committee.members[PROCESSES].weightiest.process
        rows = process.references * np.sqrt(process.kernel.sharpness)
    else:
        rows = sample.reference_X
    return Tried(rows, sample.y[sample.references], sample.reference_folds.units)


def as_tried(predictor: Predictor, rows: Inputs) -> np.ndarray:
    """Return new rows in the same form."""
    committee, numbers = predictor.committee, predictor.complete(rows)[0].numbers
    if committee.is_wrapper:
        predicted = committee.members[MODEL].whole(rows.given)
        return np.hstack([predicted if numbers is None else numbers, predicted])
    return (
        numbers
        if numbers.ndim == 2
        else np.vstack(committee.in_chunks(partial(positions, predictor), rows))
    )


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
            [self.mixture.output({"input": candidates[rows]}, False).scores for rows in chunks]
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


def check_goal(goal: Any) -> None:
    goals = goal.values() if isinstance(goal, Mapping) else goal
    goals = list(goals) if isinstance(goal, Mapping | list | tuple) else [goal]
    are_known = all(each is None or (isinstance(each, str) and each in _SIGNS) for each in goals)
    if goal is not None and not (are_known and any(goals)):
        raise ValueError(
            f'goal must be None, "max" or "min", or a dict or a list of those by target. '
            f"Got {goal!r}."
        )


def goal_signs(goal: Any, names: list[str] | None) -> np.ndarray:
    """Return for each target 1 to seek high values, -1 for low ones, and 0 to ignore it."""
    count = len(names) if names else 1
    if goal is None:
        return np.ones(count, dtype=int)
    if isinstance(goal, Mapping) and names:
        by_name = {str(name): each for name, each in goal.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(f"goal names {listed(unknown)}, but the targets are {listed(names)}.")
        goal = [by_name.get(name) for name in names]
    elif isinstance(goal, Mapping):
        goal = list(goal.values())
    elif isinstance(goal, str):
        goal = [goal] * count
    if len(goal) != count:
        raise ValueError(f"goal has {len(goal)} entries, but the model has {count} target(s).")
    return np.array([_SIGNS.get(each, 0) for each in goal])
