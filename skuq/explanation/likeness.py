"""How new rows compare with the labelled ones: cell by cell, and as whole rows."""

from functools import cached_property

import numpy as np
from sklearn.metrics import euclidean_distances, pairwise_distances_chunked
from sklearn.preprocessing import normalize

from skuq._utils.missing import filled_medians
from skuq.explanation.columns import CATEGORY, DATE, NUMBER, InputColumns
from skuq.explanation.examples import Examples

N_NEIGHBOURS = 3
# The edge of a column's values is at least this many deviations from its median.
_NEAREST_EDGE = 1.5
# A Gaussian's edge is about this many mean distances out. Beyond a longer tail's edge, a value is
# less of a surprise, down to this share of it.
_USUAL_EDGE, _LEAST_SURPRISE = 3, 0.1
# How unusual it is to be a column's first new category, empty cell, or small fraction.
_NEW_CATEGORY, _NEW_GAP, _FRACTION_OF_A_COUNT = 3, 1.2, 2.5
# Of the distances between the labelled texts or photos, this quantile is the edge.
_EDGE_QUANTILE, _MOST_ROWS_FOR_AN_EDGE = 0.95, 500
_FEWEST_AMOUNTS = 3
_TINY, _MEGABYTES = 1e-12, 64


class Likeness:
    """The labelled rows, by input column."""

    def __init__(self, examples: Examples, columns: InputColumns) -> None:
        self.examples, self.columns, self.features = examples, columns, columns.features
        self.known = examples.with_gaps
        self.kinds = {
            column: columns.kind(column, examples.numbers[:, self.features[column]])
            for column in columns.used.tolist()
        }
        self.measured = [column for column, kind in self.kinds.items() if kind in (NUMBER, DATE)]
        self.embedded = [
            column for column, kind in self.kinds.items() if kind not in (NUMBER, DATE, CATEGORY)
        ]

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """A centre and a gain with which each input column has a variance of 1 in all."""
        known = self._directions(self.examples.numbers)
        variances = self.columns.add_up(known.var(axis=0)[None])[0][self.columns.owners]
        centre = known.mean(axis=0)
        varies = variances > np.square(_TINY * centre)
        return centre, varies / np.sqrt(np.where(varies, variances, 1))

    def _directions(self, numbers: np.ndarray) -> np.ndarray:
        numbers = numbers.astype(float)
        for own in (self.features[column] for column in self.embedded):
            numbers[:, own] = normalize(np.nan_to_num(numbers[:, own]))
        return numbers

    def scaled(self, numbers: np.ndarray) -> np.ndarray:
        """Bring the columns to one scale, on which a wild cell is not far and an empty one is 0."""
        centre, gain = self._scaling
        return np.nan_to_num(2 * np.arcsinh((self._directions(numbers) - centre) * gain / 2))

    def neighbours(self, numbers: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """Return the nearest examples, by the cells that a row has.

        Half of the distance goes by each input column's importance, and half by all alike.
        """
        weights = np.sqrt(importance + 1 / len(self.kinds))[self.columns.owners]
        known, found = self.scaled(self.examples.numbers) * weights, []
        for start in range(0, len(numbers), size := max(1, 2**22 // max(known.shape))):
            rows = numbers[start : start + size]
            is_empty = np.isnan(rows)
            squares = np.square(known).sum(axis=1) - 2 * (self.scaled(rows) * weights) @ known.T
            if is_empty.any():
                squares -= is_empty @ np.square(known).T
            nearest = np.argpartition(squares, range(min(N_NEIGHBOURS, len(known))), axis=1)
            found.append(nearest[:, :N_NEIGHBOURS].copy())
        return np.vstack(found)

    def unusual(self, numbers: np.ndarray) -> np.ndarray:
        """Return (rows, input columns): 0 for a typical cell, and 1 at the edge of those known."""
        found = np.zeros((len(numbers), len(self.features)))
        own = [self.features[column][0] for column in self.measured]
        found[:, self.measured] = _unusual_numbers(self.known[:, own], numbers[:, own])
        for column, kind in self.kinds.items():
            if kind not in (NUMBER, DATE):
                judge = _unusual_categories if kind == CATEGORY else _unusual_embeddings
                own_features = self.features[column]
                known = self.examples.numbers[:, own_features]
                found[:, column] = judge(known, np.nan_to_num(numbers[:, own_features]))
        was_empty = self.columns.add_up(np.isnan(self.known).any(axis=0)[None]) > 0
        return np.where(self.columns.add_up(np.isnan(numbers)) > 0, _NEW_GAP * ~was_empty, found)

    def values_of(self, column: int) -> np.ndarray:
        return self.examples.numbers[:, self.features[column][0]]


def _unusual_numbers(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    are_counts = ~(known % 1 > 0).any(axis=0) & (np.fmax.reduce(known) > 1)
    known = np.where(np.isnan(known), filled_medians(known), known)
    found = _beyond_the_edges(known, values)
    # An amount a thousand times too small is hardly far from the others, except as a logarithm.
    are_amounts = (known >= 0).all(axis=0) & ((known > 0).sum(axis=0) >= _FEWEST_AMOUNTS)
    known_logs, logs = (
        np.log(np.where(each > 0, each, np.nan)[:, are_amounts]) for each in (known, values)
    )
    median = filled_medians(known_logs)
    known_logs = np.where(np.isnan(known_logs), median, known_logs)
    too_small = _beyond_the_edges(known_logs, np.minimum(logs, median))
    found[:, are_amounts] = np.fmax(found[:, are_amounts], too_small)
    return np.maximum(found, _FRACTION_OF_A_COUNT * (are_counts & (values > 0) & (values < 0.5)))


def _beyond_the_edges(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the distances from the median, as multiples of the edge's on that side."""
    median = np.median(known, axis=0)
    gaps, typical = values - median, np.abs(known - median).mean(axis=0)
    is_constant = typical <= _TINY * np.abs(median)
    least = np.where(is_constant, np.abs(median).clip(1) / 2, _NEAREST_EDGE * known.std(axis=0))
    below, above = np.maximum([median - known.min(axis=0), known.max(axis=0) - median], least)
    edges = np.where(gaps < 0, below, above)
    ratios, surprise = (
        np.abs(gaps) / edges,
        (_USUAL_EDGE * typical / edges).clip(_LEAST_SURPRISE, 1),
    )
    return np.asarray(np.minimum(ratios, 1 + (ratios - 1) * surprise))


def _unusual_categories(known: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """A known value is the more unusual the rarer. A new one, the fewer were seen only once."""
    key = np.random.default_rng(0).integers(2**40, size=known.shape[1])
    middle = (known.min(axis=0) + known.max(axis=0)) / 2
    values, counts = np.unique((known > middle) @ key, return_counts=True)
    keys = (marks > middle) @ key
    places = np.searchsorted(values, keys).clip(0, len(values) - 1)
    new = 1 + (_NEW_CATEGORY - 1) * (1 - np.sum(counts == 1) / len(known)) ** 8
    return np.where(values[places] == keys, counts[places] ** -0.5 - counts.max() ** -0.5, new)


def _unusual_embeddings(known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the distances to the nearest known row, as multiples of the known rows' own."""
    known = normalize(known)
    among = euclidean_distances(known[:: -(-len(known) // _MOST_ROWS_FOR_AN_EDGE)], known)
    nearest = np.where(among > 1e-3, among, 2).min(axis=1)
    chunks = pairwise_distances_chunked(
        normalize(rows), known, reduce_func=lambda d, _: d.min(axis=1), working_memory=_MEGABYTES
    )
    return np.square(np.concatenate(list(chunks)) / np.quantile(nearest, _EDGE_QUANTILE))
