"""Which rows to label next: typical ones at first, then doubtful ones unlike each other."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances

CANDIDATES_PER_PICK = 10


def by_margin(proba: np.ndarray) -> np.ndarray:
    """Order rows by the margin between their two most probable labels."""
    second, first = np.partition(proba, -2, axis=1)[:, -2:].T
    return np.argsort(first - second, kind="stable")


def spread_picks(positions: np.ndarray, n: int) -> np.ndarray:
    """Pick the most central row of each of ``n`` clusters, in the rows' own order."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(n, n_init=3, random_state=0).fit(positions)
    distances = np.linalg.norm(positions - clusters.cluster_centers_[clusters.labels_], axis=1)
    by_distance = np.argsort(distances, kind="stable")
    picks = np.sort(by_distance[np.unique(clusters.labels_[by_distance], return_index=True)[1]])
    # Copies make fewer clusters than were asked for.
    return np.append(picks, np.delete(np.arange(len(positions)), picks))[:n]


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
