"""Which rows to label next: doubtful ones that are unlike each other."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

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
