"""Labels that spread through the pool: from row to neighbour, and by a model that teaches itself.

A labelled row is only a source, and never a link, so a held-out row is as new as any other.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skuq._utils.parts import part
from skuq.committee import priors
from skuq.committee.crossfit import Member, OutOfFold, Output, Views
from skuq.committee.members.discriminant import TINY, Linear
from skuq.committee.views.neighbourhoods import Placed, PoolSpace
from skuq.committee.views.tables import unit_length
from skuq.sample.preparation import Sample

_STEPS, _ROUNDS, _RIDGE_ROUNDS = 12, 2, 4


@part
class SpreadLabels:
    """Each class's share at every row of the pool, a linear model, and one that both taught."""

    shares: np.ndarray
    coefficients: np.ndarray
    taught: Linear | None = None

    def __call__(
        self, neighbours: sparse.csr_array, smoothed: np.ndarray, scaled: np.ndarray
    ) -> np.ndarray:
        scores = np.log(neighbours @ self.shares + priors.Unlabelled.floor / self.shares.shape[1])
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

    def output(self, views: Views, by_fold: bool) -> Output:
        rows = self.place(views)
        scores = self.whole(*rows)
        if not by_fold:
            return Output(scores)
        return Output(scores, np.stack([each(*rows) if each else scores for each in self.by_fold]))

    def place(self, views: Views) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        placed = self.space(scaled := self.space.scale(views[self.view]))
        return placed.neighbours, _smoothed(placed, self.space) - self.centre, scaled


@dataclass(frozen=True)
class SpreadingLearner:
    """``space`` was fitted on ``pool``, which is this view of its rows."""

    view: str
    pool: np.ndarray
    space: PoolSpace
    weight_of_self_training: float
    # What else is known of the pool's rows, as logits.
    hints: np.ndarray | float = 0

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        folds = sample.reference_folds
        scaled = self.space.scale(views[self.view])
        pool, labelled = self.space.own_rows(), self.space(scaled)
        weight, axes = self.weight_of_self_training, self.space.axes
        self_training = SelfTraining(scaled, self.space.scale(self.pool), axes) if weight else None
        links = pool.neighbours + pool.neighbours.T
        degrees = links.sum(axis=1)[:, None]
        walk = sparse.csr_array(links * (priors.Unlabelled.passed_on / degrees))
        unlabelled = _smoothed(pool, self.space)
        centre = unlabelled.mean(axis=0)
        unlabelled, known = unlabelled - centre, _smoothed(labelled, self.space) - centre
        known = known.astype(np.float32)

        def fit(learned: np.ndarray) -> SpreadLabels:
            marks = np.eye(folds.y.max() + 1, dtype=np.float32)[folds.y] * learned[:, None]
            shares = _spread(walk, labelled.neighbours.T @ marks / degrees)
            coefficients = _self_trained(known, marks, unlabelled)
            found = SpreadLabels(shares, priors.Unlabelled.ridge_weight * coefficients)
            if self_training is None:
                return found
            own = found(pool.neighbours, unlabelled, self_training.pool)
            taught = self_training.teach(marks, priors.Unlabelled.hint_weight * own + self.hints)
            return replace(
                found, taught=Linear(weight * taught.coefficients, weight * taught.intercepts)
            )

        whole = fit(np.ones(len(folds.y), dtype=bool))
        by_fold = [
            None if learned.all() else fit(learned)
            for learned in map(folds.learned, range(folds.n_folds))
        ]
        member = Spreading(self.view, self.space, centre, whole, by_fold)
        return member, lambda views, _, fold: Output((by_fold[fold] or whole)(*member.place(views)))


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
        sharpened = (found + TINY) ** priors.Unlabelled.sharpening
        sharpened /= sharpened.sum(axis=1, keepdims=True)
        sources = sources + sharpened / (sharpened.sum(axis=0) + TINY)
    return found


def _self_trained(known: np.ndarray, marks: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Fit ridge regression to the labels and to its own guesses. Its scores have unit spread."""
    counts = marks.sum(axis=0)
    weighted = known * (marks @ (counts.mean() / counts))[:, None]
    identity = np.eye(pool.shape[1], dtype=np.float32)
    gram, moments = (
        weighted.T @ known + priors.Unlabelled.ridge_penalty * identity,
        weighted.T @ marks,
    )
    weight = min(priors.Unlabelled.guess_weight, priors.Unlabelled.most_guess_weight / len(pool))

    def solve(gram: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = np.linalg.solve(gram, moments - moments.mean(axis=1, keepdims=True))
        scores = pool @ found
        spread = scores.std() + np.float32(TINY)
        return found / spread, scores / spread

    coefficients, scores = solve(gram, moments)
    for _ in range(_RIDGE_ROUNDS):
        best, top = scores.argmax(axis=1), scores.max(axis=1)
        usual = np.bincount(best, top)[best] / np.bincount(best)[best] + TINY
        trust = (
            weight * (top / (priors.Unlabelled.typical_score * usual)).clip(TINY, 1) ** 2
        ).astype(np.float32)
        guesses, trusted = (
            softmax(priors.Unlabelled.ridge_certainty * scores, axis=1),
            pool * trust[:, None],
        )
        penalty = priors.Unlabelled.guess_penalty * trust.sum() / len(identity)
        coefficients, scores = solve(
            gram + trusted.T @ pool + penalty * identity,
            moments + trusted.T @ (guesses - trust @ guesses / trust.sum()),
        )
    return coefficients


class SelfTraining:
    """A linear discriminant that learns from the labelled rows and from guesses for the pool.

    The guesses need not all be right: many rows still show where a class lies, and how rows vary
    within it, far better than a few can. The covariance is learned along the ``axes`` alone.
    """

    def __init__(self, known: np.ndarray, pool: np.ndarray, axes: np.ndarray) -> None:
        self.rows = np.vstack([known, pool], dtype=np.float32)
        self.pool, self.axes = self.rows[len(known) :], axes / np.linalg.norm(axes, axis=0)
        self.points, self.squares = self.rows @ self.axes, np.square(self.rows).sum(axis=1)

    def teach(self, marks: np.ndarray, hints: np.ndarray) -> Linear:
        """``marks`` are the labelled rows' weights by class, and ``hints`` the pool's logits."""
        first = self._fit(marks, 2 * priors.Unlabelled.shrinkage)
        logits = hints + priors.Unlabelled.label_weight * first(self.pool)
        trust = softmax(logits, axis=1).max(axis=1, keepdims=True) ** priors.Unlabelled.trust_power
        guesses = trust * softmax(priors.Unlabelled.certainty * logits, axis=1)
        return self._fit(np.vstack([marks, guesses], dtype=np.float32), priors.Unlabelled.shrinkage)

    def _fit(self, marks: np.ndarray, shrinkage: float) -> Linear:
        """Learn from as many rows as there are marks. The pool's scores get unit spread."""
        rows, points, squares = (
            each[: len(marks)] for each in (self.rows, self.points, self.squares)
        )
        weights, sizes = marks.sum(axis=1), marks.sum(axis=0)
        means = rows.T @ marks / sizes
        centres, (n_columns, n_axes) = self.axes.T @ means, self.axes.shape
        total, scatter = weights @ squares, (points.T * weights) @ points
        elsewhere = max(total - scatter.trace(), 0) / max(n_columns - n_axes, 1)
        ridge = shrinkage * total / n_columns + TINY
        scatter += ridge * np.eye(n_axes, dtype=np.float32) - (centres * sizes) @ centres.T
        slopes = self.axes @ np.linalg.solve(scatter, centres)
        slopes += (means - self.axes @ centres) / (ridge + elsewhere)
        offsets = -priors.Unlabelled.length_share / 2 * np.einsum("ij,ij->j", means, slopes)
        slopes, offsets = slopes - slopes.mean(axis=1, keepdims=True), offsets - offsets.mean()
        spread = (self.pool @ slopes + offsets).std() + np.float32(TINY)
        return Linear(slopes / spread, offsets / spread)
