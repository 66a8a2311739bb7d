"""Weigh a regressor's held-out rows to be like the pool's, however its labels were picked."""

import math

import numpy as np
from scipy.spatial import KDTree

from skuq.novelty.score import NoveltyThreshold

# A pool row is a stranger if it lies beyond this many quartile ranges of the pool's novelty, and
# a held-out row would be as novel this rarely.
_FENCE, _RARELY = 1.5, 1e-3
# A pool row's weight goes to this multiple of the root of the held-out rows.
_NEIGHBOURS = 0.7
# The chi-square of a difference between the held-out rows and the pool that is half believed.
_HALF_BELIEVED = 5
_FEWEST_EFFECTIVE_ROWS = 3


def are_familiar(threshold: NoveltyThreshold, novelty: np.ndarray) -> np.ndarray:
    """Mark all pool rows but strangers, such as those in a wrong unit, which must stay flagged."""
    is_finite = np.isfinite(novelty)
    if not is_finite.any():
        return is_finite
    low, high = np.quantile(novelty[is_finite], [0.25, 0.75])
    return novelty <= max(threshold.at(_RARELY), high + _FENCE * (high - low))


def pool_threshold(
    threshold: NoveltyThreshold, novelty: np.ndarray, sample_weight: np.ndarray
) -> NoveltyThreshold:
    """Return the threshold of the pool's familiar rows, and of any like held-out ones."""
    is_familiar = are_familiar(threshold, novelty)
    if not is_familiar.any():
        return threshold
    novelty, sample_weight = novelty[is_familiar], sample_weight[is_familiar]
    share = 1 - _belief_in_a_difference(
        threshold.scores[:, None], threshold.sample_weight, novelty[:, None], sample_weight
    )
    return NoveltyThreshold(
        np.append(novelty, threshold.scores),
        np.append(sample_weight, share * threshold.sample_weight),
    )


def matched_weights(
    own: np.ndarray, sample_weight: np.ndarray, new: np.ndarray, new_weight: np.ndarray
) -> np.ndarray:
    """Weigh the own rows to be like the new ones, as far as the two clearly differ.

    The weights add up to the number of equal rows that they are worth.
    """
    belief, count = (
        _belief_in_a_difference(own, sample_weight, new, new_weight),
        sample_weight.sum(),
    )
    n_neighbours = max(2, int(_NEIGHBOURS * math.sqrt(len(own))))
    nearest = KDTree(_ranks(own, new)).query(_ranks(new, new), n_neighbours)[1]
    received = np.bincount(np.ravel(nearest), np.repeat(new_weight, n_neighbours), len(own))
    shares = (1 - belief) * sample_weight / count + belief * received / received.sum()
    return shares * max(1 / (shares @ (shares / sample_weight)), min(count, _FEWEST_EFFECTIVE_ROWS))


def _belief_in_a_difference(
    own: np.ndarray, sample_weight: np.ndarray, new: np.ndarray, new_weight: np.ndarray
) -> float:
    gaps = np.average(_ranks(own, new), 0, sample_weight) - np.average(
        _ranks(new, new), 0, new_weight
    )
    # A rank has a variance of a twelfth.
    chi_square = 12 * gaps @ gaps / (1 / sample_weight.sum() + 1 / new_weight.sum())
    return float(chi_square**2 / (chi_square**2 + _HALF_BELIEVED**2))


def _ranks(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the share of each column that lies below each value, with half of its ties."""
    places = [
        np.searchsorted(column, values, "left") + np.searchsorted(column, values, "right")
        for column, values in zip(np.sort(among, axis=0).T, rows.T, strict=True)
    ]
    return np.column_stack(places) / (2 * len(among))
