"""Ways to look at a table's rows. They learn scales from the rows, and nothing from the labels."""

import numpy as np

from skuq._utils.parts import part
from skuq.committee import priors

_CLIPPED_AT = 6
# A scale from fewer rows is less to be trusted, so the squashing starts sooner.
_ROWS_FOR_A_SCALE = 16
_TYPICAL_DISTANCES_IN_A_DEVIATION = 8
# Relative to the median, a smaller difference is rounding.
_ROUNDING = 1e-12
# At this many times the training rows' radius, half of the confidence is gone.
_FADING_RADIUS = 30

_FEWEST_COLUMNS_OF_AN_EMBEDDING = 128
_LARGEST_QUARTILE_RATIO_OF_AN_EMBEDDING = 3
_LARGEST_COLUMN_OF_AN_EMBEDDING = 6
_USUAL_WIDTH, _WIDEST_EMBEDDING = 384, 1024
_SKETCH_WIDTH = 512


@part
class RobustScaling:
    """Each column about its median, on a scale that a few far values hardly move."""

    median: np.ndarray
    gain: np.ndarray
    knee: float
    mean: np.ndarray
    radius: float

    def __call__(self, X: np.ndarray) -> dict[str, np.ndarray]:
        scaled = (X - self.median) * self.gain
        with np.errstate(over="ignore"):
            remoteness = np.einsum("ij,ij->i", scaled, scaled) / (_FADING_RADIUS * self.radius) ** 2
        return {"columns": _squash(scaled, self.knee) - self.mean, "nearness": 1 / (1 + remoteness)}


def _squash(scaled: np.ndarray, knee: float) -> np.ndarray:
    return (knee * np.arcsinh(scaled / knee)).clip(-_CLIPPED_AT, _CLIPPED_AT)


def fit_scaling(X: np.ndarray) -> RobustScaling:
    """Scale the columns. One that is constant teaches nothing, and is ignored."""
    median = np.median(X, axis=0).astype(np.float64)
    distances = np.sort(np.abs(X - median), axis=0)
    n_equal = (distances <= _ROUNDING * np.abs(median)).sum(axis=0)
    varies = n_equal < len(X)
    # The median of the distances that are not zero, so that it also serves sparse columns.
    middle = (n_equal[varies] + len(X) - 1) / 2
    typical = np.mean(
        [distances[side(middle).astype(int), varies] for side in (np.floor, np.ceil)], axis=0
    )
    limit = _TYPICAL_DISTANCES_IN_A_DEVIATION
    deviation = ((X - median)[:, varies] / typical).clip(-limit, limit).std(axis=0)
    gain = np.zeros(len(median))
    gain[varies] = 1 / (typical * deviation**priors.Tables.deviation_power)
    scaled = (X - median) * gain
    radius = max(float(np.linalg.norm(scaled, axis=1).max()), 1)
    knee = priors.Tables.squashed_from * min(1, len(X) / _ROWS_FOR_A_SCALE) ** 0.5
    return RobustScaling(median, gain, knee, _squash(scaled, knee).mean(axis=0), radius)


@part
class Direction:
    """Rows of unit length, about their mean."""

    centre: np.ndarray
    gain: np.ndarray
    mean: np.ndarray

    def __call__(self, X: np.ndarray) -> dict[str, np.ndarray]:
        return {"direction": unit_length((X - self.centre) * self.gain) - self.mean}


def unit_length(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)


def plain_direction(X: np.ndarray) -> Direction:
    return Direction(np.zeros(1), np.ones(1), unit_length(X).mean(axis=0))


def fit_direction(X: np.ndarray) -> Direction:
    """Bring in any column that dwarfs the rest, such as an age beside a text's embedding."""
    sizes = np.sqrt(np.square(X, dtype=np.float64).mean(axis=0))
    limit = _LARGEST_COLUMN_OF_AN_EMBEDDING * np.median(sizes)
    is_large = (sizes > limit) & (limit > 0)
    centre, gain = np.where(is_large, X.mean(axis=0), 0), np.ones(len(sizes))
    # If the column hardly varies in these rows, its size is the only guide to its scale.
    spreads = np.maximum(X.std(axis=0), sizes / _LARGEST_COLUMN_OF_AN_EMBEDDING)
    # Beside thousands of n-grams, it keeps the share that it has beside a usual embedding.
    growth = max(1, min(len(sizes) / _WIDEST_EMBEDDING, (len(sizes) / _USUAL_WIDTH) ** 0.5))
    gain[is_large] = growth * limit / 2 / spreads[is_large]
    return direction_from(centre, gain, X)


def direction_from(centre: np.ndarray, gain: np.ndarray, X: np.ndarray) -> Direction:
    return Direction(centre, gain, unit_length((X - centre) * gain).mean(axis=0))


def is_embedding(X: np.ndarray) -> bool:
    """Tell whether a table's columns are many, and mostly of one size."""
    if X.shape[1] < _FEWEST_COLUMNS_OF_AN_EMBEDDING:
        return False
    low, high = np.quantile(np.abs(X).max(axis=0), [0.25, 0.75])
    is_dense = np.count_nonzero(X) > X.size / 2
    return bool(is_dense and high < _LARGEST_QUARTILE_RATIO_OF_AN_EMBEDDING * low)


@part
class Sketch:
    """Sums of scaled columns with random signs: as wide an input as the networks can use."""

    columns: RobustScaling
    signs: np.ndarray
    width: int = _SKETCH_WIDTH

    def __call__(self, X: np.ndarray) -> np.ndarray:
        signed = self.columns(X)["columns"] * self.signs
        padded = np.pad(signed, [(0, 0), (0, -signed.shape[1] % self.width)])
        return padded.reshape(len(X), -1, self.width).sum(axis=1)


def sketch_columns(X: np.ndarray, rng: np.random.RandomState) -> Sketch:
    """Return a sketch of any table. Of a narrow one, it only scales and squashes the columns."""
    width = X.shape[1] if X.shape[1] <= 2 * _SKETCH_WIDTH else _SKETCH_WIDTH
    return Sketch(fit_scaling(X), rng.choice([-1.0, 1.0], X.shape[1]), width)


def fit_sketch(X: np.ndarray, rng: np.random.RandomState) -> Sketch | None:
    """Return a sketch if X is a table of more than twice a sketch's width."""
    if X.ndim != 2 or X.shape[1] <= 2 * _SKETCH_WIDTH:
        return None
    return sketch_columns(X, rng)
