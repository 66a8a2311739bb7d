"""Which rows to label next: typical ones at first, then doubtful ones unlike each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize, scale

from skuq._utils.groups import row_digests
from skuq._utils.missing import filled_medians
from skuq.committee.crossfit import MODEL, PROCESSES
from skuq.committee.views.tables import fit_direction, fit_scaling, is_embedding
from skuq.heldout.decisions import Request
from skuq.heldout.intervals import RegressionCalibration
from skuq.heldout.predictor import Predictor
from skuq.sample.preparation import flat
from skuq.sample.rows import Inputs, checked, choose_encoder, summarise_training

_CANDIDATES_PER_PICK = 10
# Every pair of these rows is compared. Of a larger pool, they are a random sample.
_MOST_ROWS_COMPARED = 3000
_HEIGHT = 0.4


def first_picks(X: Any, n: int, encoder: Any = "auto", seed: int = 0) -> np.ndarray:
    """Return the positions of distinct rows that cover X, the most telling first."""
    encoder = choose_encoder(encoder, X)
    numbers = summarise_training(X)[1].numbers if encoder is None else encoder.fit_transform(X)
    if numbers is None:
        raise ValueError(
            "Before fit, X_pool must hold rows of numbers, images, a table or texts, so that its "
            "rows can be compared."
        )
    numbers = flat(checked(numbers))
    distinct = np.flatnonzero(~pd.Index(row_digests(numbers)).duplicated())
    shuffled = np.random.RandomState(seed).permutation(distinct)
    sample, rest = np.sort(shuffled[:_MOST_ROWS_COMPARED]), shuffled[_MOST_ROWS_COMPARED:]
    return np.append(sample[covering_picks(_directions(numbers[sample]), n)], rest)[:n]


def doubtful_picks(predictors: Sequence[Predictor], rows: Inputs, n: int) -> np.ndarray:
    """Pick rows that are unlike each other, among those of which the models are least sure."""
    doubt = np.sum([_doubt(each, rows) for each in predictors], axis=0)
    doubtful = np.argsort(-doubt, kind="stable")[: _CANDIDATES_PER_PICK * n]
    if len(doubtful) <= n:
        return doubtful
    return doubtful[
        _spread_picks(np.hstack([positions(each, rows.take(doubtful)) for each in predictors]), n)
    ]


def positions(predictor: Predictor, rows: Inputs) -> np.ndarray:
    """Return a vector for each row, by which rows are alike or not."""
    committee, rows = predictor.committee, predictor.complete(rows)[0]
    if rows.numbers is None:
        return scale(committee.members[MODEL].whole(rows.given))
    views = committee.look(rows)
    if PROCESSES in committee.members:
        return committee.members[PROCESSES].positions(views)
    names = [name for name in ("direction", "columns", "texture") if name in views]
    return views[names[0]] if names else scale(views["input"])


def _doubt(predictor: Predictor, rows: Inputs) -> np.ndarray:
    if isinstance(predictor.calibration, RegressionCalibration):
        epistemic = predictor(rows, Request(parts=True)).measure("epistemic")
        return np.square(epistemic / (predictor.calibration.target_spread or 1))
    second, first = np.partition(predictor(rows).proba, -2, axis=1)[:, -2:].T
    return second - first


def _spread_picks(points: np.ndarray, n: int) -> np.ndarray:
    """Pick the most central row of each of ``n`` clusters, in the rows' own order."""
    from sklearn.cluster import KMeans  # Predicting does not need it.

    n_distinct = len(np.unique(points.round(6), axis=0))
    clusters = KMeans(min(n, n_distinct), n_init=3, random_state=0).fit(points)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    by_distance = np.argsort(distances, kind="stable")
    picks = np.sort(by_distance[np.unique(clusters.labels_[by_distance], return_index=True)[1]])
    return np.append(picks, np.delete(np.arange(len(points)), picks))[:n]


def covering_picks(positions: np.ndarray, n: int) -> np.ndarray:
    """Pick each time the row that brings the others nearest to a picked one."""
    closeness = euclidean_distances(positions.astype(np.float32), squared=True)
    # Two rows that lie further apart than usual tell nothing of each other.
    np.subtract(closeness.mean(), closeness, out=closeness).clip(0, out=closeness)
    covered, gains = np.zeros(len(positions), np.float32), closeness.sum(axis=0, dtype=float)
    picks = np.empty(min(n, len(positions)), dtype=int)
    for turn in range(len(picks)):
        picks[turn] = pick = gains.argmax()
        rows = np.flatnonzero(closeness[pick] > covered)
        before, after = covered[rows, None], closeness[pick, rows, None]
        gains -= (closeness[rows].clip(before, after) - before).sum(axis=0, dtype=float)
        covered[rows], gains[pick] = after[:, 0], -np.inf
    return picks


def _directions(X: np.ndarray) -> np.ndarray:
    X = np.where(np.isnan(X), filled_medians(X), X)
    if is_embedding(X):
        return normalize(fit_direction(X)(X)["direction"])
    # Rows near the centre are near all others, and tell no classes apart, so directions count most.
    # The further column keeps rows of one direction apart, as a narrow table needs.
    columns = fit_scaling(X)(X)["columns"]
    height = _HEIGHT * np.sqrt(np.square(columns).sum(axis=1).mean())
    return normalize(np.pad(columns, [(0, 0), (0, 1)], constant_values=height))
