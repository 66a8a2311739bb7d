"""Straighten skewed values, by a map that runs from a line to a logarithm."""

import numpy as np
from sklearn.utils import gen_batches

from skuq._utils.parts import part

# In ranges from the steep end: how far the logarithm goes on before it turns into a line.
_CURVED_UP_TO = 2
_SMALLEST_BEND, _LARGEST_BEND = 1e-4, 9
_BENDS_TO_TRY = np.linspace(-7, 7, 29)
_SPREAD_OF_BENDS = 3
_SMALLEST_VARIANCE = 1e-20
_VALUES_AT_ONCE = 2**16


@part
class Warp:
    """Map each column's range to 0 to 1, with a slope that falls by ``exp(bend)`` along it.

    Beyond the range the map goes on as a line, so that any value has a place and a way back.
    """

    low: np.ndarray
    width: np.ndarray
    bend: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        place = self._mirrored((values - self.low) / self.width)
        curved, bend = place.clip(0, _CURVED_UP_TO), self._size()
        growth = np.expm1(bend)
        line = (place - curved) * growth / (1 + growth * curved)
        return self._mirrored((np.log1p(growth * curved) + line) / bend)

    def inverse(self, warped: np.ndarray) -> np.ndarray:
        bend = self._size()
        place, growth = self._mirrored(warped) * bend, np.expm1(bend)
        curved = place.clip(0, np.log1p(growth * _CURVED_UP_TO))
        unbent = (np.expm1(curved) + (place - curved) * np.exp(curved)) / growth
        return self.low + self.width * self._mirrored(unbent)

    def under_bends(self, values: np.ndarray, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map values inside the range under each bend, along a new first axis.

        Also return the sum over the rows of the logarithm of the map's slope, per range.
        """
        bends = np.where(np.abs(bends) < _SMALLEST_BEND, _SMALLEST_BEND, bends)
        bends = bends.reshape(-1, *[1] * values.ndim)
        growth = np.expm1(bends)
        logs = np.log1p(growth * ((values - self.low) / self.width))
        return logs / bends, len(values) * np.log(growth / bends)[:, 0] - logs.sum(axis=1)

    def bent(self, bend: float | np.ndarray) -> "Warp":
        """Return a warp of the same range."""
        return Warp(self.low, self.width, np.asarray(bend))

    def _size(self) -> np.ndarray:
        return np.maximum(np.abs(self.bend), _SMALLEST_BEND)

    def _mirrored(self, place: np.ndarray) -> np.ndarray:
        return np.where(self.bend < 0, 1 - place, place)


def bend_limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest bend that each column allows.

    Values that tie at an end, such as zeros, would be likelier the more that end was stretched.
    """
    at_top, at_bottom = (
        ((values == end).sum(axis=0) - 1) / len(values)
        for end in (values.max(axis=0), values.min(axis=0))
    )
    return -_LARGEST_BEND * (1 - at_top) ** 4, _LARGEST_BEND * (1 - at_bottom) ** 4


def fit_warp(values: np.ndarray, predicted: np.ndarray | None = None) -> Warp:
    """Return the warp under which each column, or its error, looks most like a Gaussian."""
    low, width = np.asarray(values.min(axis=0)), np.ptp(values, axis=0)
    straight = Warp(low, np.where(width > 0, width, 1), np.zeros(low.shape))
    lowest, highest = bend_limits(values)
    fits = []
    for some in gen_batches(len(_BENDS_TO_TRY), max(1, _VALUES_AT_ONCE // values.size)):
        bends = _BENDS_TO_TRY[some]
        warped, stretch = straight.under_bends(values, bends)
        if predicted is None:
            warped -= warped.mean(axis=1, keepdims=True)
        else:
            warped -= straight.bent(bends[:, None])(predicted)
        spread = np.log(np.square(warped).mean(axis=1) + _SMALLEST_VARIANCE) / 2
        fits.append(stretch - len(values) * spread)
    bends = _BENDS_TO_TRY.reshape(-1, *[1] * low.ndim)
    fit = np.concatenate(fits) - (bends / _SPREAD_OF_BENDS) ** 2 / 2
    fit[(bends < lowest) | (bends > highest)] = -np.inf
    return straight.bent(_BENDS_TO_TRY[fit.argmax(axis=0)])
