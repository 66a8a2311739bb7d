"""The classes' names as a member: a row speaks for the name that it is nearest to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from skuq._utils.names import listed
from skuq._utils.parts import part
from skuq.committee import priors
from skuq.committee.crossfit import Member, OutOfFold, Output, Views
from skuq.committee.members.discriminant import TINY
from skuq.committee.views.tables import unit_length
from skuq.sample.preparation import Sample

# What the scores of names that mean something may be worth on their own, and how likely each is.
_CHANCES = {0.4: 0.14, 0.8: 0.2, 1.3: 0.2, 2: 0.2, 3: 0.13, 4.5: 0.07, 6.5: 0.06}
# Rows differ along such names by a multiple of what they do along any line. That sets the odds.
_MULTIPLES, _CHANCES_OF_A_MEANING = (1.2, 2.5), (0.25, 0.8)


@part
class NameScores:
    """Cosines to the names, with unit spread. It learns no label, so it is its own learner."""

    vectors: np.ndarray
    offsets: np.ndarray

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        return self, lambda views, _, fold: self.output(views, by_fold=False)

    def output(self, views: Views, by_fold: bool) -> Output:
        return Output(self.scores(views["input"]))

    def scores(self, X: np.ndarray) -> np.ndarray:
        return unit_length(X) @ self.vectors - self.offsets


def fit_names(vectors: np.ndarray, sample: Sample) -> tuple[NameScores, float]:
    """Also return the weight that the names earn alone. Even a class's only row can test that."""
    folds = sample.reference_folds
    rows = sample.reference_X if sample.pool is None else sample.pool.rows.numbers
    rows = rows if len(rows) > len(folds.y) else sample.reference_X
    vectors = (unit_length(vectors) - unit_length(vectors).mean(axis=0)).T
    rows = unit_length(rows)
    cosines = rows @ vectors
    by_chance = rows.var(axis=0).mean() * np.square(vectors).sum(axis=0).mean() + TINY
    offsets = priors.Names.centring * cosines.mean(axis=0)
    spread = np.sqrt(max((cosines - offsets).var(), by_chance))
    names = NameScores(vectors / spread, offsets / spread)

    scores, own = names.scores(sample.reference_X), (np.arange(len(folds.y)), folds.y)
    weights, log_shares = np.array([0, *_CHANCES]), np.log(np.bincount(folds.y))
    fits = [
        folds.sample_weight() @ log_softmax(w * scores + log_shares, axis=1)[own] for w in weights
    ]
    chance = np.interp(cosines.var(axis=0).mean() / by_chance, _MULTIPLES, _CHANCES_OF_A_MEANING)
    belief = softmax(fits + np.log([1 - chance, *(chance * each for each in _CHANCES.values())]))
    return names, float(belief @ weights * (1 - belief[0]) ** (priors.Names.caution - 1))


def name_vectors(
    classes: np.ndarray, names: Any, embeddings: Any, encoder: Any, row_shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return a vector for each class, or None if there are no names to go by."""
    labels = classes.tolist()
    if embeddings is not None:
        # Names of classes that have no label yet do no harm.
        if lacking := [label for label in labels if label not in embeddings]:
            raise ValueError(f"class_embeddings has no vector for {listed(lacking)}.")
        vectors = [np.asarray(embeddings[label], dtype=float) for label in labels]
        for label, vector in zip(labels, vectors, strict=True):
            if len(row_shape) > 1 or vector.shape != row_shape or not np.isfinite(vector).all():
                raise ValueError(
                    f"class_embeddings needs finite vectors as long as a row of the table, whose "
                    f"shape is {row_shape}. That of {label!r} has shape {vector.shape}."
                )
        return np.array(vectors)
    described = names if isinstance(names, Mapping) else {}
    if unknown := [label for label in described if label not in labels]:
        raise ValueError(
            f"class_names describes {listed(unknown)}, but the classes are {listed(labels, 10)}."
        )
    words = [described.get(label, label) for label in labels]
    if names is None or not (described or all(isinstance(each, str) for each in words)):
        return None
    found = encoder.embed_names(words) if hasattr(encoder, "embed_names") else None
    if found is None and described:
        raise ValueError(
            "Descriptions of the classes need an encoder that can embed texts, such as the "
            "default PretrainedFeatures for photos, or TextFeatures for a single column of texts."
        )
    return found
