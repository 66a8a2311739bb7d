"""How unlike the patches of good photos each patch of a photo is."""

import math

import numpy as np

from skuq._utils.parts import part

# The name of the signal, the member and the view.
PATCHES = "patches"
# Comparing a photo with so many takes about half as long as the network does.
MOST_PATCHES = 8192
# The good patches vary mostly along this share of the features' directions.
_USUAL_SHARE = 0.08
# A photo is as odd as this share of its patches, the oddest.
_WORST_SHARE = 0.015
_SMALLEST_DISTANCE = 1e-3


@part
class GoodPatches:
    """The kept patches at unit length, their mean, and the axes along which they vary most."""

    directions: np.ndarray
    centre: np.ndarray
    axes: np.ndarray

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """Turn one photo's (height, width, features) into a (height, width) map.

        An odd patch is far from the nearest good one, and also far off their usual axes.
        """
        own = _directions(patches)
        nearest, centred = 1 - (self.directions @ own.T).max(axis=0), own - self.centre
        off_the_axes = np.square(centred).sum(axis=1) - np.square(centred @ self.axes).sum(axis=1)
        return np.sqrt(nearest.clip(0) * off_the_axes.clip(0)).reshape(patches.shape[:-1])


def fit_patches(patches: np.ndarray, learned: np.ndarray, most: int = MOST_PATCHES) -> GoodPatches:
    """Keep a sample of the patches of the photos at the positions ``learned``."""
    flat = patches.reshape(len(patches), -1, patches.shape[-1])
    kept = np.sort(np.random.RandomState(0).permutation(len(learned) * flat.shape[1])[:most])
    directions = _directions(flat[learned[kept // flat.shape[1]], kept % flat.shape[1]])
    centred = directions - (centre := directions.mean(axis=0))
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -math.ceil(_USUAL_SHARE * len(centre)) :]
    return GoodPatches(directions, centre, axes.copy())


def worst_patches(maps: np.ndarray) -> np.ndarray:
    """Return the logarithm of each map's mean over its worst patches."""
    flat = np.sort(maps.reshape(len(maps), -1), axis=1)
    worst = flat[:, -math.ceil(_WORST_SHARE * flat.shape[1]) :]
    return np.log(worst.mean(axis=1, dtype=float) + _SMALLEST_DISTANCE)


def _directions(patches: np.ndarray) -> np.ndarray:
    flat = patches.reshape(-1, patches.shape[-1])
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-12)
