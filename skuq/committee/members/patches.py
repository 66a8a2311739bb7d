"""A member for small defects: how far a photo's oddest patches lie from each class's photos."""

from itertools import combinations_with_replacement

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skuq.committee.crossfit import CrossFit, Member, OutOfFold, Output, Recipe, Views
from skuq.committee.members.wrapped import WrappedClassifier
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
    """Add the candidate: a linear model of the evidence. Each class must be in three folds.

    A fold's model learns from evidence to which that fold gave no patches. Otherwise, a pair of
    like photos would teach it each other's labels.
    """
    folds, y = sample.folds, sample.y
    # By the fold that is left out besides a photo's own.
    found = np.empty((folds.n_folds, len(y), y.max() + 1))
    for pair in combinations_with_replacement(range(folds.n_folds), 2):
        by_class = patches_by_class(patches, y, ~np.isin(folds.of_row, pair))
        for row in np.flatnonzero(np.isin(folds.of_row, pair)):
            found[sum(pair) - folds.of_row[row], row] = evidence(by_class, patches[row])
    held_out = found[folds.of_row, np.arange(len(y))]

    def fit(rows: np.ndarray, labels: np.ndarray) -> WrappedClassifier:
        linear = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        return WrappedClassifier(linear.fit(rows, labels), True, _LEAST_PROBABILITY)

    def learn(sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        others = (folds.of_row != fold for fold in range(folds.n_folds))
        by_fold = [fit(rows[own], y[own]) for rows, own in zip(found, others, strict=True)]
        member = CrossFit(PATCHES, by_fold, fit(held_out, y))
        return member, lambda _, rows, fold: Output(by_fold[fold](held_out[rows]))

    prior = recipe.prior._replace(candidates={**recipe.prior.candidates, PATCHES: _CANDIDATE})
    return recipe._replace(members=recipe.members | {PATCHES: learn}, prior=prior)
