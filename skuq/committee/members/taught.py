"""A linear discriminant that learns from the labelled rows and from guesses for the pool.

The guesses need not all be right. Many rows still show where a class lies, and how rows vary within
it, far better than a few can.
"""

import numpy as np
from scipy.special import softmax

from skuq.committee.algebra import TINY
from skuq.committee.members.discriminant import Linear

# The covariance is shrunk by this multiple of the mean variance, or twice that for labels alone.
_SHRINKAGE = 2.5
# Noise lengthens a class's mean, so only this share of its squared length counts against it.
_LENGTH_SHARE = 0.85
_WEIGHT_OF_THE_LABELS_IN_A_GUESS, _CERTAINTY = 2, 2
# A row of the pool counts as this power of its guess's probability.
_POWER_OF_THE_TRUST = 5


class Lessons:
    """The labelled rows and the pool's. The covariance is learned along the ``axes`` alone."""

    def __init__(self, known: np.ndarray, pool: np.ndarray, axes: np.ndarray) -> None:
        self.rows = np.vstack([known, pool], dtype=np.float32)
        self.pool, self.axes = self.rows[len(known) :], axes / np.linalg.norm(axes, axis=0)
        self.points, self.squares = self.rows @ self.axes, np.square(self.rows).sum(axis=1)

    def teach(self, marks: np.ndarray, hints: np.ndarray) -> Linear:
        """``marks`` are the labelled rows' weights by class, and ``hints`` the pool's logits."""
        first = self._fit(marks, 2 * _SHRINKAGE)
        logits = hints + _WEIGHT_OF_THE_LABELS_IN_A_GUESS * first(self.pool)
        trust = softmax(logits, axis=1).max(axis=1, keepdims=True) ** _POWER_OF_THE_TRUST
        guesses = trust * softmax(_CERTAINTY * logits, axis=1)
        return self._fit(np.vstack([marks, guesses], dtype=np.float32), _SHRINKAGE)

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
        offsets = -_LENGTH_SHARE / 2 * np.einsum("ij,ij->j", means, slopes)
        slopes, offsets = slopes - slopes.mean(axis=1, keepdims=True), offsets - offsets.mean()
        spread = (self.pool @ slopes + offsets).std() + np.float32(TINY)
        return Linear(slopes / spread, offsets / spread)
