"""Which training rows count on their own, and which must stay together.

Near-copies differ only by rounding, a little noise or an empty cell.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skuq._utils.groups import join_groups, number_rows, rank_within
from skuq._utils.missing import filled_medians
from skuq._utils.scales import column_scaling

# In a table of a few yes/no or category columns, different subjects have identical rows.
_CHANCE_MATCHES_IN_A_COARSE_TABLE = 0.5
# Distances are in units of that between two random rows. Near-copies are closer than the first.
# A tight class is not a set of copies, so for most of a class to be one takes the second.
_NEAR, _VERY_NEAR = 0.2, 0.03
# The next row is at least so many times as far, and so far that chance rarely leaves such a gap.
_SMALLEST_GAP, _CHANCE_OF_A_GAP = 3, 0.01
_TIMES_CHANCE, _MOST_COPIES = 4, 32
# A column of few values says this much less about how near rows come by chance.
_MOST_LEVELS_OF_A_COARSE_COLUMN, _WORTH_OF_A_COARSE_COLUMN = 12, 1 / 16
# Two rows are compared if they share this part of their cells, and few rows would match by chance.
_SHARED_CELLS, _CHANCE_MATCHES = 0.5, 0.05
# Where this share of the rows has copies, so have all that are within so many usual distances.
_WIDESPREAD, _USUAL_DISTANCES = 1 / 3, 1.5
_ROWS_AT_ONCE, _MOST_COLUMNS = 1500, 1024


class Distinct(NamedTuple):
    """The rows that remain once copies are dropped."""

    rows: np.ndarray  # their positions in X
    units: np.ndarray  # for each of them; rows of one unit are not independent
    original: np.ndarray  # for each row of X, the position in ``rows`` of the row that it equals
    weights: np.ndarray  # for each of them; near-copies with one label count as one row


def drop_copies(
    X: np.ndarray,
    y: np.ndarray,
    subjects: np.ndarray | None = None,
    identities: np.ndarray | None = None,
) -> Distinct:
    """Keep one of each set of identical rows. Join a subject's rows, and near-copies, into a unit.

    ``y`` holds class numbers, or a regressor's floats. Identical inputs with different labels are
    one unit, and keep their labels' proportions.
    """
    subjects = np.arange(len(y)) if subjects is None else subjects
    inputs = number_rows(X) if identities is None else pd.factorize(identities)[0]
    is_coarse = inputs.max() + 1 < len(y) and _repeats_by_chance(
        X[np.unique(inputs, return_index=True)[1]]
    )
    given, is_measured, y = y, y.dtype.kind == "f", np.unique(y, return_inverse=True)[1]
    # Even where the inputs repeat by chance, a finely measured target does not.
    if is_coarse and not (is_measured and y.max() >= _MOST_LEVELS_OF_A_COARSE_COLUMN):
        return Distinct(np.arange(len(y)), subjects, np.arange(len(y)), np.ones(len(y)))

    _, first, pair_of_row, counts = np.unique(
        inputs * (y.max() + 1) + y, return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.zeros(inputs.max() + 1, dtype=counts.dtype)
    np.gcd.at(repeats, inputs[first], counts)
    is_kept = rank_within(pair_of_row) < (counts // repeats[inputs[first]])[pair_of_row]
    rows = np.flatnonzero(is_kept)
    original = np.searchsorted(rows, np.where(is_kept, np.arange(len(y)), first[pair_of_row]))
    if is_coarse:
        return Distinct(rows, subjects[rows], original, np.ones(len(rows)))
    # Identical inputs with other labels are no copies of each other, and stay out of the search.
    _, firsts, input_of_row = np.unique(inputs, return_index=True, return_inverse=True)
    near = _number_alike(X[firsts] if len(firsts) < len(X) else X, given[firsts])
    near = near[input_of_row]
    alike = near[firsts] * (y.max() + 1) + y[firsts]
    _, kind, sizes = np.unique(alike, return_inverse=True, return_counts=True)
    weights = 1 / sizes[kind][input_of_row[rows]]
    return Distinct(rows, join_groups(near, subjects)[rows], original, weights)


def _number_alike(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give near-copies one number."""
    if y.dtype.kind != "f":
        return number_near_copies(X, y)
    found = number_near_copies(X, one_class := np.zeros(len(y), dtype=np.int64))
    if X.ndim == 2 and np.isnan(X).any():
        # A measured target is one more cell by which to know a row that lacks some.
        found = join_groups(found, number_near_copies(np.column_stack([X, y]), one_class))
    return found


def _repeats_by_chance(distinct: np.ndarray) -> bool:
    """Tell whether a new row would be likely to equal one of these, given each column's values."""
    # Rows that differ only in what X leaves out are not coarse.
    if distinct.ndim != 2 or number_rows(distinct).max() + 1 < len(distinct):
        return False
    matches = float(len(distinct))
    for column in distinct.T:
        shares = np.unique(column, return_counts=True)[1] / len(distinct)
        matches *= float(shares @ shares)
        if (
            len(shares) > _MOST_LEVELS_OF_A_COARSE_COLUMN
            or matches < _CHANCE_MATCHES_IN_A_COARSE_TABLE
        ):
            return False
    return True


def number_near_copies(X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give near-copies one number. X may have empty cells; a regressor has one class."""
    X, rng = X.reshape(len(X), -1), np.random.RandomState(0)
    if X.shape[1] > _MOST_COLUMNS:
        X = X[:, np.sort(rng.permutation(X.shape[1])[:_MOST_COLUMNS])]
    sample = X[:: -(-len(X) // _ROWS_AT_ONCE)].astype(float)
    medians = filled_medians(sample)
    centre, gain = column_scaling(np.where(np.isnan(sample), medians, sample))
    varies = gain > 0
    if len(X) < 3 or not varies.any():
        return np.arange(len(X))
    n_levels, log_chances = _levels(sample[:, varies])
    coarse = -np.expm1(log_chances) * _WORTH_OF_A_COARSE_COLUMN
    dimensions = np.where(n_levels > _MOST_LEVELS_OF_A_COARSE_COLUMN, 1, coarse)
    dimension = max(1, dimensions.sum())
    scaled = ((X - centre) * gain)[:, varies]

    # Near-copies are near along any line, so overlapping stretches of one line hold them all.
    order = np.argsort(np.nan_to_num(scaled) @ rng.normal(size=scaled.shape[1]), kind="stable")
    step, links = _ROWS_AT_ONCE // 2, []
    for start in range(0, max(1, len(X) - step), step):
        rows = order[start : start + _ROWS_AT_ONCE]
        distances = _distances(scaled[rows], log_chances)
        links.append(rows[_links(distances, np.bincount(classes)[classes[rows]], dimension)])
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(X), len(X)))
    return connected_components(graph, directed=False)[1]


def _levels(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's number of values, and the log chance that two rows share one."""
    ordered, ranks = np.sort(X, axis=0), np.arange(len(X))[:, None]
    is_new = np.vstack([np.ones(X.shape[1], dtype=bool), ordered[1:] != ordered[:-1]])
    equal_before = ranks - np.maximum.accumulate(ranks * is_new, axis=0)
    n_filled = (~np.isnan(X)).sum(axis=0)
    chances = (2 * equal_before.sum(axis=0) + n_filled) / n_filled**2
    return (is_new & ~np.isnan(ordered)).sum(axis=0), np.log(chances)


def _distances(rows: np.ndarray, log_chances: np.ndarray) -> np.ndarray:
    """Return the distances over the cells that both rows have, or infinity for too few."""
    is_filled, values = ~np.isnan(rows), np.nan_to_num(rows)
    if is_filled.all():
        lengths, shared, log_chance = (
            np.square(rows).sum(axis=1)[:, None],
            rows.shape[1],
            log_chances.sum(),
        )
    else:
        filled = is_filled.astype(float)
        lengths, shared = np.square(values) @ filled.T, filled @ filled.T
        log_chance = (filled * log_chances) @ filled.T
    squares = values @ values.T
    squares *= -2
    squares += lengths
    squares += lengths.T
    squares /= 2 * np.maximum(shared, 1)
    is_telling = log_chance < np.log(_CHANCE_MATCHES / len(rows))
    np.copyto(squares, np.inf, where=~(is_telling & (shared >= _SHARED_CELLS * rows.shape[1])))
    np.fill_diagonal(squares, np.inf)
    return np.sqrt(squares.clip(0, out=squares), out=squares)


def _links(distances: np.ndarray, class_sizes: np.ndarray, dimension: float) -> np.ndarray:
    """Return (2, links): each row with the neighbours that lie inside its last wide gap."""
    most = min(_MOST_COPIES, len(distances) - 2)
    nearest = np.sort(np.partition(distances, most, axis=1)[:, : most + 1], axis=1)
    inner, outer = nearest[:, :-1], nearest[:, 1:]
    is_most_of_a_class = 2 * np.arange(2, most + 2) > class_sizes[:, None]
    is_near = inner < np.where(is_most_of_a_class, _VERY_NEAR, _NEAR)

    def radii_at(chance: float) -> np.ndarray:
        gap = max(_SMALLEST_GAP, chance ** (-1 / dimension))
        is_gap = is_near & (outer > gap * inner + 1e-6) & np.isfinite(outer)
        return np.where(is_gap, inner, -1).max(axis=1)

    radii = radii_at(_CHANCE_OF_A_GAP)
    if np.sum(radii >= 0) <= _TIMES_CHANCE * (1 + _CHANCE_OF_A_GAP * len(radii)):
        # So few may all be chance. A gap must then be rare in the whole table, and not for one row.
        radii = radii_at(_CHANCE_OF_A_GAP / len(radii))
    if np.mean(radii >= 0) >= _WIDESPREAD:
        radii = np.maximum(radii, _USUAL_DISTANCES * np.median(radii[radii >= 0]))
    return np.array(np.nonzero(distances <= radii[:, None]))
