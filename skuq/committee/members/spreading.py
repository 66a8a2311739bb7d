"""Labels that spread through the pool: from row to neighbour, and by a model that teaches itself.

A labelled row is only a source, and never a link, so a held-out row is as new as any other.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skuq._utils.parts import part
from skuq.committee.algebra import TINY
from skuq.committee.crossfit import HeldOut, Member, Opinion, Seen, Training
from skuq.committee.members.discriminant import Linear
from skuq.committee.members.taught import Lessons
from skuq.committee.views.neighbourhoods import Placed, PoolSpace
from skuq.committee.views.tables import unit_length

# Each step passes on this share. After the first round, the sharpened result is a source too.
_SHARE_PASSED_ON, _STEPS, _ROUNDS, _SHARPENING = 0.85, 12, 2, 3
# As a share of an even guess, what a class keeps where none of its labels arrive.
_FLOOR = 0.4
_WEIGHT_OF_THE_LINEAR_MODEL, _LESSONS, _CERTAINTY = 0.35, 4, 3
# A row of the pool counts as this share of a label, and the whole pool as at most so many.
_WEIGHT_OF_A_GUESS, _MOST_WEIGHT_OF_THE_POOL = 0.1, 40
_PENALTY, _PENALTY_OF_GUESSES = 0.2, 0.5
# A guess counts in full from this multiple of its class's mean score. Weaker ones may be strangers.
_TYPICAL_SCORE = 1.2
_WEIGHT_IN_A_HINT = 1.2


@part
class SpreadLabels:
    """Each class's share at every row of the pool, a linear model, and one that both taught."""

    shares: np.ndarray
    coefficients: np.ndarray
    taught: Linear | None = None

    def __call__(
        self, neighbours: sparse.csr_array, smoothed: np.ndarray, scaled: np.ndarray
    ) -> np.ndarray:
        scores = np.log(neighbours @ self.shares + _FLOOR / self.shares.shape[1])
        scores = scores + smoothed @ self.coefficients + (self.taught(scaled) if self.taught else 0)
        return scores - scores.mean(axis=1, keepdims=True)


@part
class Spreading:
    """The labels of all rows, and of each fold's. None stands for the first."""

    view: str
    space: PoolSpace
    centre: np.ndarray
    whole: SpreadLabels
    by_fold: list[SpreadLabels | None]

    def opinion(self, seen: Seen, by_fold: bool) -> Opinion:
        rows = self.place(seen)
        scores = self.whole(*rows)
        if not by_fold:
            return Opinion(scores)
        return Opinion(scores, np.stack([each(*rows) if each else scores for each in self.by_fold]))

    def place(self, seen: Seen) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        placed = self.space(scaled := self.space.scale(seen[self.view]))
        return placed.neighbours, _smoothed(placed, self.space) - self.centre, scaled


@dataclass(frozen=True)
class SpreadingSeat:
    """``space`` was fitted on ``pool``, which is this view of its rows."""

    view: str
    pool: np.ndarray
    space: PoolSpace
    weight_of_the_taught: float
    # What else is known of the pool's rows, as logits.
    hints: np.ndarray | float = 0

    def __call__(self, training: Training, seen: Seen) -> tuple[Member, HeldOut]:
        folds = training.folds.take(training.references)
        scaled = self.space.scale(seen[self.view])
        pool, labelled = self.space.own_rows(), self.space(scaled)
        weight, axes = self.weight_of_the_taught, self.space.axes
        lessons = Lessons(scaled, self.space.scale(self.pool), axes) if weight else None
        links = pool.neighbours + pool.neighbours.T
        degrees = links.sum(axis=1)[:, None]
        walk = sparse.csr_array(links * (_SHARE_PASSED_ON / degrees))
        unlabelled = _smoothed(pool, self.space)
        centre = unlabelled.mean(axis=0)
        unlabelled, known = unlabelled - centre, _smoothed(labelled, self.space) - centre
        known = known.astype(np.float32)

        def fit(learned: np.ndarray) -> SpreadLabels:
            marks = np.eye(folds.y.max() + 1, dtype=np.float32)[folds.y] * learned[:, None]
            shares = _spread(walk, labelled.neighbours.T @ marks / degrees)
            coefficients = _self_trained(known, marks, unlabelled)
            found = SpreadLabels(shares, _WEIGHT_OF_THE_LINEAR_MODEL * coefficients)
            if lessons is None:
                return found
            own = found(pool.neighbours, unlabelled, lessons.pool)
            taught = lessons.teach(marks, _WEIGHT_IN_A_HINT * own + self.hints)
            return replace(
                found, taught=Linear(weight * taught.coefficients, weight * taught.intercepts)
            )

        whole = fit(np.ones(len(folds.y), dtype=bool))
        by_fold = [
            None if learned.all() else fit(learned)
            for learned in map(folds.learned, range(folds.n_folds))
        ]
        member = Spreading(self.view, self.space, centre, whole, by_fold)
        return member, lambda seen, _, fold: Opinion((by_fold[fold] or whole)(*member.place(seen)))


def _smoothed(rows: Placed, space: PoolSpace) -> np.ndarray:
    """Move each row halfway to its neighbours, which share less of its noise than of its class."""
    return unit_length(rows.points + rows.neighbours @ space.points)


def _spread(walk: sparse.csr_array, sources: np.ndarray) -> np.ndarray:
    """Return (pool, classes) shares. Every class sends out the same amount."""
    for _ in range(_ROUNDS):
        found = sources = sources / sources.sum(axis=0)
        for _ in range(_STEPS):
            found = walk @ found
            found += sources
        found = found / found.sum(axis=0) + TINY
        found /= found.sum(axis=1, keepdims=True)
        sharpened = (found + TINY) ** _SHARPENING
        sharpened /= sharpened.sum(axis=1, keepdims=True)
        sources = sources + sharpened / (sharpened.sum(axis=0) + TINY)
    return found


def _self_trained(known: np.ndarray, marks: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Fit ridge regression to the labels and to its own guesses. Its scores have unit spread."""
    counts = marks.sum(axis=0)
    weighted = known * (marks @ (counts.mean() / counts))[:, None]
    identity = np.eye(pool.shape[1], dtype=np.float32)
    gram, moments = weighted.T @ known + _PENALTY * identity, weighted.T @ marks
    weight = min(_WEIGHT_OF_A_GUESS, _MOST_WEIGHT_OF_THE_POOL / len(pool))

    def solve(gram: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = np.linalg.solve(gram, moments - moments.mean(axis=1, keepdims=True))
        scores = pool @ found
        spread = scores.std() + np.float32(TINY)
        return found / spread, scores / spread

    coefficients, scores = solve(gram, moments)
    for _ in range(_LESSONS):
        best, top = scores.argmax(axis=1), scores.max(axis=1)
        usual = np.bincount(best, top)[best] / np.bincount(best)[best] + TINY
        trust = (weight * (top / (_TYPICAL_SCORE * usual)).clip(TINY, 1) ** 2).astype(np.float32)
        guesses, trusted = softmax(_CERTAINTY * scores, axis=1), pool * trust[:, None]
        penalty = _PENALTY_OF_GUESSES * trust.sum() / len(identity)
        coefficients, scores = solve(
            gram + trusted.T @ pool + penalty * identity,
            moments + trusted.T @ (guesses - trust @ guesses / trust.sum()),
        )
    return coefficients
