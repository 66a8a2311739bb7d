"""How far each patch of a photo lies from the nearest patch of any good photo."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from skuq._utils.parts import part

# Comparing a photo with so many takes about half as long as the network does.
MOST_PATCHES = 8192
# A photo is as odd as this share of its patches, the oddest.
_WORST_SHARE = 0.01
_SMALLEST_DISTANCE = 1e-3


@part
class GoodPatches:
    """The kept patches, at unit length."""

    directions: np.ndarray

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """Turn one photo's (height, width, features) into (height, width) cosine distances."""
        return _distances(patches, self.directions)


def fit_patches(
    patches: np.ndarray, units: np.ndarray, rng: np.random.RandomState
) -> tuple[GoodPatches, np.ndarray]:
    """Also return each photo's distances from the kept patches of the other units."""
    flat, per_photo = patches.reshape(-1, patches.shape[-1]), math.prod(patches.shape[1:-1])
    kept = np.sort(rng.permutation(len(flat))[:MOST_PATCHES])
    directions, owners = normalize(flat[kept].astype(np.float32)), units[kept // per_photo]
    maps = [
        _distances(own, directions, owners == unit)
        for own, unit in zip(patches, units, strict=True)
    ]
    return GoodPatches(directions), np.array(maps)


def worst_patches(maps: np.ndarray) -> np.ndarray:
    """Return the logarithm of each map's mean over its worst patches."""
    flat = np.sort(maps.reshape(len(maps), -1), axis=1)
    worst = flat[:, -math.ceil(_WORST_SHARE * flat.shape[1]) :]
    return np.log(worst.mean(axis=1, dtype=float) + _SMALLEST_DISTANCE)


def _distances(
    patches: np.ndarray, directions: np.ndarray, is_own: np.ndarray | None = None
) -> np.ndarray:
    cosines = directions @ normalize(patches.reshape(-1, patches.shape[-1]).astype(np.float32)).T
    if is_own is not None:
        cosines[is_own] = -1
    return (1 - cosines.max(axis=0)).clip(0).reshape(patches.shape[:-1])
