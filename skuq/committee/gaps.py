"""What a new row's empty cells cost, and which columns a model must do without for that row."""

import numpy as np

from skuq._utils.parts import part

# What all columns share of the importance, since one may matter in a way that shows in none alone.
_SHARED_IMPORTANCE = 0.25
# Beyond what the training rows lacked, cells of this much importance may be filled in.
_NEGLIGIBLE = 0.08
_RARELY = 0.1
# Each set of columns to do without costs a fit. Scattered gaps make few sets if those are drawn
# from the weightiest columns, and that is worth filling in this much more.
_MOST_KEY_COLUMNS, _BEARABLE = 8, 0.2


@part
class Gaps:
    """Each column's share of what the columns say, and of the training rows that lacked it."""

    importance: np.ndarray
    shares_empty: np.ndarray

    @property
    def usual_loss(self) -> float:
        return float(self.shares_empty @ self.importance)

    @property
    def is_rarely_empty(self) -> np.ndarray:
        """In the other columns, the members have learned what a median stands for."""
        return self.shares_empty < _RARELY

    def loss(self, is_empty: np.ndarray) -> np.ndarray:
        """Return how much more each row lacks than the held-out rows did."""
        return (is_empty @ self.importance - self.usual_loss).clip(0)

    def are_unusual(self, is_empty: np.ndarray) -> np.ndarray:
        """Mark the rows that the held-out ones say nothing about."""
        return is_empty[:, self.shares_empty == 0].any(axis=1) | (self.loss(is_empty) > _NEGLIGIBLE)

    def to_do_without(self, is_empty: np.ndarray) -> np.ndarray:
        """Mark the empty cells that matter too much to be filled in."""
        order = np.argsort(self.importance, kind="stable")
        losses = (is_empty * self.importance)[:, order].cumsum(axis=1) - self.usual_loss
        matters = losses > _NEGLIGIBLE
        if len(order) > _MOST_KEY_COLUMNS:
            matters[losses[:, -_MOST_KEY_COLUMNS - 1] <= _BEARABLE, :-_MOST_KEY_COLUMNS] = False
        return is_empty & matters[:, np.argsort(order)]


def fit_gaps(explained_shares: np.ndarray, shares_empty: np.ndarray) -> Gaps:
    """Weigh the columns. Squaring keeps many that explain a little by chance from adding up."""
    squares, varies = np.square(explained_shares), explained_shares > 0
    importance = (1 - _SHARED_IMPORTANCE) * squares / max(squares.sum(), 1e-300)
    importance += _SHARED_IMPORTANCE * varies / max(varies.sum(), 1)
    return Gaps(importance, shares_empty)
