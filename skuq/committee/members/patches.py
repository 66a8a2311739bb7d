"""A member for small defects: how far a photo's oddest patches lie from each class's photos."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skuq.committee.crossfit import Member, OutOfFold, Recipe, Views
from skuq.committee.members.wrapped import WrapClassifier
from skuq.committee.priors import Candidate, WeightPrior
from skuq.novelty.patches import MOST_PATCHES, PATCHES, GoodPatches, fit_patches, worst_patches
from skuq.sample.preparation import Sample

# Its logits are about calibrated, and the whole photos' may have to give way to them.
_CANDIDATE = Candidate(WeightPrior(1, 0.5), shares_left=(1, 0.3), log_odds=-1)
_LEAST_PROBABILITY = 0.001


def patches_by_class(patches: np.ndarray, y: np.ndarray, learned: np.ndarray) -> list[GoodPatches]:
    classes = np.unique(y)
    return [
        fit_patches(patches, np.flatnonzero(learned & (y == each)), MOST_PATCHES // len(classes))
        for each in classes
    ]


def evidence(by_class: list[GoodPatches], patches: np.ndarray) -> np.ndarray:
    """Return a number for each class, from one photo's patches."""
    return worst_patches(np.array([each(patches) for each in by_class]))


def with_patches(recipe: Recipe, sample: Sample, patches: np.ndarray) -> Recipe:
    """Add the candidate. A training photo's evidence comes from the other folds' patches."""
    folds, held_out = sample.folds, np.empty((len(patches), sample.y.max() + 1))
    for fold in np.unique(folds.of_row):
        by_class = patches_by_class(patches, sample.y, folds.learned(fold))
        for row in np.flatnonzero(folds.of_row == fold):
            held_out[row] = evidence(by_class, patches[row])

    def learn(sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        linear = make_pipeline(StandardScaler(), LogisticRegression(C=3, class_weight="balanced"))
        wrap = WrapClassifier(linear, False, _LEAST_PROBABILITY)
        member, out_of_fold = wrap(replace(sample, given_X=held_out, given_y=sample.y), views)
        return replace(member, view=PATCHES), out_of_fold  # type: ignore[type-var]

    prior = recipe.prior._replace(candidates={**recipe.prior.candidates, PATCHES: _CANDIDATE})
    return recipe._replace(members=recipe.members | {PATCHES: learn}, prior=prior)
