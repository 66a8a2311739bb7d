"""What tells an unfamiliar row, where only good ones are known. Such a committee has no members."""

from dataclasses import replace
from functools import partial

import numpy as np

from skuq.committee.crossfit import Distance, Recipe, View
from skuq.committee.priors import Guards
from skuq.committee.recipes import image_distances, table_distances
from skuq.novelty.distances import fit_categories, fit_nearest_other_row
from skuq.novelty.patches import GoodPatches, fit_patches
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.sample.gaps import ImputedGaps
from skuq.sample.preparation import Sample, with_medians

# Among few rows, a wild cell nearer than this may well be part of a long tail.
_RANGES_TO_A_SLIP = 100


def detector_recipe(sample: Sample) -> Recipe:
    if (X := sample.reference_X).ndim > 2:
        from skuq.committee.views import images  # It needs torch.

        pixels = images.fit_pixels(X)
        views: list[View] = [
            images.fit_shapes(pixels, X, sample.rng),
            images.fit_texture(pixels, sample.rng),
        ]
        return Recipe(views, {}, None, *image_distances())
    distances, signals = table_distances(sample.folds)
    distances["nearest"] = Distance("input", fit_nearest_other_row)
    if _are_few(sample):
        # So few rows cannot show that a value which none of them has is rare enough to flag.
        del distances["constant"], signals["constant"]
        return Recipe([], {}, None, distances, signals)
    rows = sample.origin.rows
    if rows.sources is not None and (names := list(getattr(rows.encoder, "categories_", ()))):
        sources = rows.sources if sample.is_time is None else rows.sources[~sample.is_time]
        fit = partial(fit_categories, marks=sources[:, None] == np.array(names, dtype=object))
        distances["category"], signals["category"] = Distance("input", fit), Guards.changed_constant
    return Recipe([], {}, None, distances, signals)


def as_of_one_class(sample: Sample) -> Sample:
    """Without a target, all columns matter alike, and wild cells count among the false alarms."""
    if not isinstance(gaps := sample.gaps, ImputedGaps):
        return sample
    sizes = np.bincount(gaps.sources)
    gaps = replace(gaps, importance=1 / (len(sizes) * sizes[gaps.sources]), has_levels=False)
    given = with_medians(sample.origin.rows.numbers[sample.origin.distinct.rows], gaps.medians)
    reach = _RANGES_TO_A_SLIP if _are_few(sample) else 0
    is_a_slip = np.abs(given - sample.X) > reach * np.ptp(sample.X, axis=0)
    return replace(sample, X=np.where(is_a_slip, sample.X, given), gaps=gaps, masked_X=given)


def cross_fit_patches(patches: np.ndarray, sample: Sample) -> tuple[GoodPatches, np.ndarray]:
    """Also return each distinct photo's map, against the other folds' patches."""
    rows, folds = sample.origin.distinct.rows, sample.folds
    maps = np.empty((len(rows), *patches.shape[1:3]))
    for fold in np.unique(folds.of_row):
        good, own = fit_patches(patches, rows[folds.learned(fold)]), folds.of_row == fold
        maps[own] = [good(patches[row]) for row in rows[own]]
    return fit_patches(patches, rows), maps


def _are_few(sample: Sample) -> bool:
    """Tell whether a new good row lies beyond them all more often than alarms may be false."""
    return len(np.unique(sample.folds.units)) + 1 < 1 / FALSE_ALARM_RATE
