"""A member for one of several labels: it learns what the labels that go with that one say."""

import numpy as np

from skuq._utils.targets import inverse_spreads
from skuq.committee.crossfit import ClosedForm, Model, Recipe
from skuq.sample.preparation import Sample

RELATED = "related labels"
# In standard errors: so much of a correlation is put down to chance.
_CHANCE = 2


def with_related_labels(recipe: Recipe, sample: Sample, others: np.ndarray) -> Recipe:
    """``others`` holds the labelled rows' other labels. A kernel of the recipe's learns them."""
    name = "laplace" if "laplace" in recipe.members else "kernel"
    if not isinstance(kernel := recipe.members.get(name), ClosedForm):
        return recipe
    others, y = others[sample.origin.distinct.rows[sample.references]], sample.reference_folds.y
    if not np.ptp(hinted := _hinted(others, y, np.ones(len(y), dtype=bool))):
        return recipe

    def fit(rows: np.ndarray, y: np.ndarray, learned: np.ndarray) -> Model:
        hinted = _hinted(others, y, learned)
        return kernel.fit(rows, hinted if np.ptp(hinted[learned]) else y, learned)

    # The closer they go with it, the more the other members give way.
    closeness = max(np.corrcoef(hinted, y)[0, 1], 0.01)
    weights = {key: each.times(1 - closeness / 2) for key, each in recipe.prior.weights.items()}
    weights[RELATED] = recipe.prior.weights[name].times(closeness)
    members = recipe.members | {RELATED: ClosedForm(kernel.view, fit)}
    return recipe._replace(members=members, prior=recipe.prior._replace(weights=weights))


def _hinted(others: np.ndarray, y: np.ndarray, learned: np.ndarray) -> np.ndarray:
    """Mark the rows whose other labels speak for this one, as the learned rows have it."""
    known = np.ma.masked_invalid(others)
    centred = (known - known[learned].mean(axis=0)).filled(0)
    scaled, own = centred * inverse_spreads(centred[learned]), y[learned, None] - y[learned].mean()
    correlations = (scaled[learned] * own * inverse_spreads(own)).mean(axis=0)
    beyond_chance = (np.abs(correlations) - _CHANCE / np.sqrt(learned.sum())).clip(0)
    return (scaled @ (np.sign(correlations) * beyond_chance) > 0).astype(np.int64)
