"""How far a row lies from the rows that one fold's model learned from, without any network."""

from collections.abc import Callable

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import euclidean_distances

from skuq._utils.parts import part
from skuq._utils.scales import distance_scaling, whiten, whitening_directions
from skuq._utils.targets import relevance, varying

# In units of the scaled view. It keeps the logarithm of a duplicate's distance finite.
_SMALLEST_DISTANCE = 1e-2
# With fewer, the folds' estimates differ so much that their distances share no scale.
_FEWEST_ROWS_FOR_A_COVARIANCE = 8
# Ledoit-Wolf shrinks nothing if the rows are near copies of one or two.
_RELATIVE_RIDGE, _SMALLEST_RIDGE = 1e-2, 1e-6
# Among good rows alone: what is added to their covariance, in mean variances, and how much more a
# change counts in a column that never varied.
_SHRINKAGE, _SURPRISE_OF_A_CONSTANT, _MOST_DIRECTIONS = 0.5, 3, 128
_ROUNDING = 1e-8


@part
class NearestRow:
    """The logarithm of the scaled distance to the nearest of some reference rows."""

    references: np.ndarray
    used: np.ndarray
    centre: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        known = (self.references[self.used] - self.centre) * self.gain
        scaled = (rows - self.centre) * self.gain
        products = known @ scaled.T
        products -= np.einsum("ij,ij->i", known, known)[:, None] / 2
        squares = np.einsum("ij,ij->i", scaled, scaled) - 2 * products.max(axis=0)
        return np.log(np.maximum(squares, 0) + _SMALLEST_DISTANCE**2) / 2


@part
class NearestOtherRow:
    """The same distance under the rows' covariance. A row's own copy is no neighbour of it."""

    centre: np.ndarray
    gain: np.ndarray
    directions: np.ndarray
    # The reference rows, scaled and whitened.
    known: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        own = whiten((rows - self.centre) * self.gain, self.directions)
        squares = euclidean_distances(own, self.known, squared=True)
        two = np.partition(squares, min(1, len(self.known) - 1))[:, :2]
        nearest = np.where(two[:, 0] > _ROUNDING, two[:, 0], two[:, -1])
        return np.log(nearest + _SMALLEST_DISTANCE**2) / 2


@part
class OfSomeColumns:
    """A distance that sees only these columns."""

    distance: Callable[[np.ndarray], np.ndarray]
    columns: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.distance(rows[:, self.columns])


@part
class FarthestColumn:
    """The logarithm of the largest scaled distance of any one cell from its column's centre."""

    centre: np.ndarray
    gain: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.log1p(np.abs((rows - self.centre) * self.gain).max(axis=1))


@part
class BeyondTheRange:
    """The logarithm of how far any cell lies well outside the known range, in widths of it."""

    middle: np.ndarray
    width: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.log((np.abs(rows - self.middle) / self.width).max(axis=1).clip(1))


@part
class ChangedConstants:
    """The logarithm of how many cells differ in columns that had one value in all rows.

    An encoder's mark of a text without words is such a column, and so is a sensor that never moved.
    """

    columns: np.ndarray
    values: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.log1p((~np.isclose(rows[:, self.columns], self.values)).sum(axis=1))


@part
class NewCategories:
    """The logarithm of how many input columns hold a category that the rows did not."""

    # (columns, input columns): which columns mark each one's known categories.
    marks: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.log1p((rows @ self.marks < 0.5).sum(axis=1))


@part
class Mahalanobis:
    """The logarithm of the distance from the rows' mean, under their covariance."""

    centre: np.ndarray
    whitening: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm((rows - self.centre) @ self.whitening, axis=1)
        return np.log(lengths + _SMALLEST_DISTANCE)


# A ``fit_`` function gets all the reference rows, those that the fold's model learned from, and
# those outside the fold. The two differ where a class's only row could not be held out.


def fit_nearest_row(rows: np.ndarray, learned: np.ndarray, outside: np.ndarray) -> NearestRow:
    return NearestRow(rows, outside, *distance_scaling(rows[learned]))


def fit_nearest_other_row(
    rows: np.ndarray, learned: np.ndarray, outside: np.ndarray
) -> NearestOtherRow:
    rows = rows[outside].astype(float)
    centre, gain = distance_scaling(rows)
    gain *= np.where(varying(rows), 1, _SURPRISE_OF_A_CONSTANT)
    scaled = (rows - centre) * gain
    shrinkage = _SHRINKAGE * np.square(scaled).sum() / max(varying(rows).sum(), 1) + _SMALLEST_RIDGE
    directions = whitening_directions(scaled, shrinkage, _MOST_DIRECTIONS)
    # Applied once, these give the square root of the inverse covariance.
    kept = np.square(directions).sum(axis=0).clip(0, 1)
    directions = directions / np.sqrt(1 + np.sqrt(1 - kept))
    return NearestOtherRow(centre, gain, directions, whiten(scaled, directions))


def fit_nearest_direction(rows: np.ndarray, learned: np.ndarray, outside: np.ndarray) -> NearestRow:
    return NearestRow(rows, outside, np.zeros(rows.shape[1]), np.ones(rows.shape[1]))


def fit_farthest_column(
    rows: np.ndarray, learned: np.ndarray, outside: np.ndarray
) -> FarthestColumn:
    return FarthestColumn(*distance_scaling(rows[outside]))


def fit_range(rows: np.ndarray, learned: np.ndarray, outside: np.ndarray) -> BeyondTheRange:
    """All the columns are on one scale."""
    low, high = rows[outside].min(), rows[outside].max()
    return BeyondTheRange(np.array((low + high) / 2), np.array(high - low or 1))


def fit_constants(rows: np.ndarray, learned: np.ndarray, outside: np.ndarray) -> ChangedConstants:
    columns = np.flatnonzero(~varying(rows[outside]))
    return ChangedConstants(columns, rows[outside.argmax(), columns])


def fit_categories(
    rows: np.ndarray, learned: np.ndarray, outside: np.ndarray, marks: np.ndarray
) -> NewCategories:
    return NewCategories(marks & rows[outside].any(axis=0)[:, None])


def fit_nearest_relevant_row(
    rows: np.ndarray, learned: np.ndarray, outside: np.ndarray, y: np.ndarray
) -> NearestRow:
    centre, gain = distance_scaling(rows[learned])
    return NearestRow(rows, outside, centre, gain * np.sqrt(relevance(rows[learned], y[learned])))


def fit_mahalanobis(rows: np.ndarray, learned: np.ndarray, outside: np.ndarray) -> Mahalanobis:
    covariance = np.eye(rows.shape[1])
    if len(rows) >= _FEWEST_ROWS_FOR_A_COVARIANCE and outside.sum() > 1:
        covariance = ledoit_wolf(rows[outside])[0]
    ridge = _RELATIVE_RIDGE * covariance.diagonal().mean() + _SMALLEST_RIDGE
    factor = np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))
    return Mahalanobis(rows[outside].mean(axis=0), np.linalg.inv(factor).T)
