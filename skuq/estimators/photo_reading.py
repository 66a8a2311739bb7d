"""Read photos patch by patch: for a detector, and for a classifier that whole photos fail."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from inspect import getfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from skuq import preprocessing
from skuq._utils.cells import find_columns
from skuq._utils.names import listed
from skuq._utils.notes import without_notes
from skuq._utils.parts import part
from skuq.committee.crossfit import Recipe, cross_fit
from skuq.committee.members.patches import evidence, patches_by_class, with_patches
from skuq.heldout.stacking import Stack, fit_stack
from skuq.novelty.patches import PATCHES, GoodPatches
from skuq.preprocessing.pretrained import PATCH_MODEL, ModelUnavailableError
from skuq.preprocessing.pretrained.inputs import as_images
from skuq.preprocessing.tables.frames import as_frame, is_frame
from skuq.preprocessing.tables.photos import is_a_photo, paths_in, photo_columns
from skuq.sample.preparation import Sample
from skuq.sample.rows import choose_encoder

# The training photos' patches are all in memory at once.
MOST_PHOTOS = 1000
# A classifier tries patches, which take a second pass, from this share of held-out errors.
_ERRORS_TO_TRY, _MOST_CLASSES, _FEWEST_FOLDS = 0.05, 8, 3


@part
class PhotoReader:
    """A fitted ``PretrainedFeatures``, and the column of a table that holds the paths."""

    features: Any
    column: str | None

    def sources(self, X: Any) -> list[Any]:
        """Return each row's photo or path."""
        if self.column is not None and is_frame(X):
            table = as_frame(X)
            X = paths_in(table[find_columns(table, [self.column])[0]])
        return as_images(X)

    def patches(self, X: Any) -> np.ndarray:
        """Return (photos, side, side, features)."""
        shapes = set()

        def flatten(patches: np.ndarray) -> np.ndarray:
            shapes.add(patches.shape)
            return patches.ravel()

        return self._reduce(X, flatten).reshape(-1, *shapes.pop())

    def compare(self, X: Any, good: GoodPatches) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the maps. Few photos' patches are in memory at once."""
        found = self._reduce(X, lambda own: np.append(own.mean(axis=(0, 1)), good(own)), [good])
        means, maps = np.hsplit(found, [good.directions.shape[1]])
        return means, maps.reshape(len(maps), math.isqrt(maps.shape[1]), -1)

    def evidence(self, X: Any, by_class: list[GoodPatches]) -> np.ndarray:
        """Return (photos, classes)."""
        return self._reduce(X, partial(evidence, by_class), by_class)

    def _reduce(self, X: Any, reduce: Any, known: Sequence[GoodPatches] = ()) -> np.ndarray:
        from skuq.preprocessing.pretrained.patches import reduce_patches  # It needs torch.

        name = b"".join(hashlib.sha256(each.directions.tobytes()).digest() for each in known)
        # A cached map must not outlive the code that made it.
        name += hashlib.sha256(Path(getfile(GoodPatches)).read_bytes()).digest() * bool(known)
        return reduce_patches(self.features, self.sources(X), reduce, name)


class Reading(NamedTuple):
    """What reads a detector's photos, and what encodes the rest. Either may be None."""

    photos: PhotoReader | None
    encoder: Any
    # Those that identifiers show, in a table that holds nothing else beside its photos.
    groups: np.ndarray | None = None


def choose_reading(encoder: Any, X: Any) -> Reading:
    """Photos are compared patch by patch if a pretrained model is to embed them."""
    chosen = choose_encoder(encoder, X)
    is_a_table = getattr(chosen, "photo_features", None) is not None
    names = [str(name) for name in photo_columns(as_frame(X))] if is_a_table else []
    features = chosen.photo_features if names else chosen
    if not (names or _holds_photos(X)):
        return Reading(None, chosen)
    if isinstance(encoder, str):
        features = preprocessing.PretrainedFeatures(PATCH_MODEL)
    if not hasattr(features, "name_or_folder"):
        return Reading(None, chosen)
    if len(names) > 1:
        raise ValueError(f"A detector takes one photo for a row, and X has {listed(names)}.")
    reader = PhotoReader(features, names[0] if names else None)
    features.fit(reader.sources(X))
    if not names:
        return Reading(reader, None)
    with without_notes():
        (settled := clone(chosen))._learn(X, None)
    if len(settled.kinds_) == 1:
        return Reading(reader, None, settled.find_groups(X))
    return Reading(reader, chosen.set_params(photo_features=None, drop=[*chosen.drop, *names]))


def try_patches(
    encoder: Any, X: Any, sample: Sample, recipe: Recipe
) -> tuple[Sample, Recipe, list[GoodPatches] | None]:
    """Seat the patches where held-out photos call for them. Also return each class's, if so."""
    folds, unchanged = sample.folds, (sample, recipe, None)
    is_small = len(sample.y) <= MOST_PHOTOS and sample.y.max() < _MOST_CLASSES
    has_photos = hasattr(encoder, "name_or_folder") and _holds_photos(X)
    n_folds_of_a_class = pd.Series(folds.of_row).groupby(sample.y).nunique().min()
    if not (has_photos and is_small and n_folds_of_a_class >= _FEWEST_FOLDS):
        return unchanged

    def judge(recipe: Recipe) -> tuple[float, Stack]:
        scores = cross_fit(recipe, sample)[1].scores
        stack = fit_stack(scores, sample.y, weights := folds.sample_weight(), recipe.prior)
        return float(np.average(stack(scores).argmax(axis=1) != sample.y, weights=weights)), stack

    if judge(recipe)[0] < _ERRORS_TO_TRY:
        return unchanged
    reader, photos = PhotoReader(encoder, None), as_images(X)
    try:
        patches = reader.patches([photos[row] for row in sample.origin.positions])
    except ModelUnavailableError:
        # It has embedded these photos, so it is a model without a grid of patches.
        return unchanged
    if PATCHES not in judge(recipe := with_patches(recipe, sample, patches))[1].factors:
        return unchanged
    by_class = patches_by_class(patches, sample.y, np.ones(len(sample.y), dtype=bool))
    if pool := sample.pool:
        found = reader.evidence([photos[row] for row in pool.positions], by_class)
        sample = replace(sample, pool=pool._replace(rows=pool.rows._replace(patches=found)))
    return sample, recipe, by_class


def _holds_photos(X: Any) -> bool:
    rows = as_frame(X).iloc[:, 0] if is_frame(X) and len(X.columns) == 1 else X
    is_a_sequence = isinstance(rows, list | tuple | pd.Series | np.ndarray) and len(rows) > 0
    return is_a_sequence and is_a_photo(next(iter(rows)))
