"""Read photos patch by patch: for a detector, and for a classifier that whole photos fail."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skuq import preprocessing
from skuq._utils.cells import find_columns
from skuq._utils.names import listed
from skuq._utils.parts import part
from skuq.committee.crossfit import Recipe, cross_fit
from skuq.committee.members.patches import evidence, patches_by_class, with_patches
from skuq.heldout.stacking import Stack, fit_stack
from skuq.novelty.patches import PATCHES, GoodPatches
from skuq.preprocessing.pretrained import ModelUnavailableError
from skuq.preprocessing.pretrained.inputs import as_images
from skuq.preprocessing.tables.frames import as_frame, is_frame
from skuq.preprocessing.tables.photos import is_a_photo, paths_in, photo_columns
from skuq.sample.preparation import Sample
from skuq.sample.rows import choose_encoder

# It learned from patches, where the default model learned from captions.
PATCH_MODEL = "facebook/dinov2-small"
# The training photos' patches are all in memory at once.
MOST_PHOTOS = 1000
# A classifier tries patches, which take a second pass, from this share of held-out errors.
_ERRORS_TO_TRY, _MOST_CLASSES = 0.05, 8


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
        return reduce_patches(self.features, self.sources(X), reduce, name)


def fit_photo_reader(encoder: Any, X: Any) -> tuple[PhotoReader | None, Any]:
    """Return a reader if X holds photos to compare patch by patch, and the encoder of the rest."""
    features, column, rest = encoder, None, choose_encoder(encoder, X)
    if is_frame(X) and (len(X.columns) > 1 or hasattr(rest, "photo_features")):
        names = list(photo_columns(as_frame(X)))
        if getattr(rest, "photo_features", None) is None or not names:
            return None, rest
        if len(names) > 1:
            raise ValueError(f"A detector takes one photo for a row, and X has {listed(names)}.")
        features, column = (
            encoder if isinstance(encoder, str) else rest.photo_features,
            str(names[0]),
        )
        rest.set_params(photo_features=None, drop=[*rest.drop, column])
    elif not _holds_photos(X):
        return None, rest
    if isinstance(features, str):
        features = preprocessing.PretrainedFeatures(PATCH_MODEL)
    elif not hasattr(features, "name_or_folder"):
        return None, choose_encoder(encoder, X)
    has_columns = column is not None and len(X.columns) > len(set(rest.drop))
    reader = PhotoReader(clone(features), column)
    reader.features.fit(reader.sources(X))
    return reader, rest if has_columns else None


def try_patches(
    encoder: Any, X: Any, sample: Sample, recipe: Recipe
) -> tuple[Sample, Recipe, list[GoodPatches] | None]:
    """Seat the patches where held-out photos call for them. Also return each class's, if so."""
    folds, unchanged = sample.folds, (sample, recipe, None)
    is_small = len(sample.y) <= MOST_PHOTOS and sample.y.max() < _MOST_CLASSES
    has_photos = hasattr(encoder, "name_or_folder") and _holds_photos(X)
    if not (has_photos and is_small and folds.held_out.all()):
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
    by_class = patches_by_class(patches, sample.y, folds.held_out)
    if pool := sample.pool:
        found = reader.evidence([photos[row] for row in pool.positions], by_class)
        sample = replace(sample, pool=pool._replace(rows=pool.rows._replace(patches=found)))
    return sample, recipe, by_class


def _holds_photos(X: Any) -> bool:
    rows = as_frame(X).to_numpy().ravel() if is_frame(X) else X
    is_a_sequence = isinstance(rows, list | tuple | pd.Series | np.ndarray) and len(rows) > 0
    return is_a_sequence and is_a_photo(next(iter(rows)))
