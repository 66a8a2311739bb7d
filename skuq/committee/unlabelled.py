"""What the pool and the classes' names add to a recipe, and what is expected of them.

The constants were fitted on design data and then rounded: see docs/unlabelled.rst.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skuq.committee.crossfit import Training, look
from skuq.committee.members.names import fit_names
from skuq.committee.members.spreading import SpreadingSeat
from skuq.committee.recipes import Recipe
from skuq.committee.views.neighbourhoods import (
    PoolScale,
    centre_of_the_classes,
    fit_pool_space,
    remoteness,
)
from skuq.committee.views.tables import Direction, direction_from, is_embedding
from skuq.heldout.weights import Challenger, WeightPrior

POOL, NAMES = "pool", "names"
_SPREAD_OF_THE_POOL, _SPREAD_OF_THE_NAMES = 0.6, 0.5
# Of the weight that the names earn alone: what they keep, and how much the others give way.
_SHARE_OF_THE_NAMES, _POWER_OF_THE_NAMES, _GIVING_WAY = 0.65, -0.08, 0.12
_LEAST_WORTH_OF_NAMES = 0.02
# Names that help to label the pool also speak through its member.
_SHARE_LEFT_AFTER_TEACHING = 0.75
# Weak names would skew those labels, so each further row per class takes this off their say.
_WORTH_OF_A_ROW = 0.15
# A pool of this many rows for each labelled one gets half of its weight.
_HALF_A_POOL = 0.15
# It loses that weight if the labelled rows lie outside it, as when it holds only other classes.
_TRUST_BY_REMOTENESS = (0.65, 0.9), (1, 0.15)


class _Hope(NamedTuple):
    """What a pool does for a kind of data. Both powers are of the labelled rows per class."""

    weight: float
    power_of_the_weight: float
    share_left: float
    power_of_the_share: float
    log_odds: float
    # Within the member, as a multiple of the spread labels' own.
    weight_of_the_taught: float = 0


# Neighbours share a class where many columns of one kind add up: pixels, bases, counts of words.
_FOR_EMBEDDINGS = _Hope(0.2, 0.15, 0.15, 0.33, 3, 8)
_FOR_MANY_OF_ONE_KIND = _Hope(1.2, 0, 0.1, 0.55, 2)
_FOR_FEW_OF_ONE_KIND = _Hope(0.45, -0.4, 0.55, 0.2, 0.3)
_FOR_MIXED_COLUMNS = _Hope(0.25, -0.3, 0.75, 0.1, -0.3)
_FEW_AND_MANY_COLUMNS = 16, 64


def with_the_pool(recipe: Recipe, training: Training) -> Recipe:
    if training.pool is None:
        return recipe
    view, known, rows, folds = "input", training.reference_X, training.pool.X, training.folds
    if rows.ndim > 2:
        view = "direction"
        known, rows = (look(recipe.views[:1], each)[view] for each in (known, rows))
    views, origin = recipe.views, None
    if view == "direction" or is_embedding(known):
        origin = centre_of_the_classes(known, folds.y[training.references], rows)
        views = [
            direction_from(origin, each.gain, known) if isinstance(each, Direction) else each
            for each in views
        ]
    space = fit_pool_space(rows, int(folds.y.max()) + 1, origin, training.seed)
    hope, per_class = _hope(space.scale), folds.rows_per_class()
    size = len(rows) / (len(rows) + _HALF_A_POOL * folds.evidence().sum())
    if origin is not None:
        size *= np.interp(remoteness(known, rows), *_TRUST_BY_REMOTENESS)
    weight = size * hope.weight * per_class**hope.power_of_the_weight
    share_left = min(1, hope.share_left * per_class**hope.power_of_the_share) ** size
    challenger = Challenger(WeightPrior(weight, _SPREAD_OF_THE_POOL), (share_left,), hope.log_odds)
    seat = SpreadingSeat(view, rows, space, hope.weight_of_the_taught)
    return recipe._replace(
        views=views,
        members=recipe.members | {POOL: seat},
        prior=recipe.prior._replace(challengers={**recipe.prior.challengers, POOL: challenger}),
    )


def _hope(scale: PoolScale) -> _Hope:
    if scale.by_direction:
        return _FOR_EMBEDDINGS
    if not scale.is_of_one_kind:
        return _FOR_MIXED_COLUMNS
    share = np.interp(np.log(np.count_nonzero(scale.gain)), np.log(_FEW_AND_MANY_COLUMNS), (0, 1))
    return _Hope(*np.dot((1 - share, share), (_FOR_FEW_OF_ONE_KIND, _FOR_MANY_OF_ONE_KIND)))


def with_the_names(recipe: Recipe, training: Training, vectors: np.ndarray | None) -> Recipe:
    if vectors is None:
        return recipe
    names, alone = fit_names(vectors, training)
    if alone < _LEAST_WORTH_OF_NAMES:
        return recipe
    prior, kept = recipe.prior, 1 / (1 + _GIVING_WAY * alone)
    weights = {name: each.times(kept) for name, each in prior.weights.items()}
    per_class = training.folds.rows_per_class()
    share = _SHARE_OF_THE_NAMES * per_class**_POWER_OF_THE_NAMES
    members = recipe.members | {NAMES: names}
    if isinstance(seat := members.get(POOL), SpreadingSeat) and seat.weight_of_the_taught:
        say = max(alone - _WORTH_OF_A_ROW * (per_class - 1), 0)
        members[POOL] = replace(seat, hints=say * names.scores(seat.pool))
        share *= _SHARE_LEFT_AFTER_TEACHING
    weights[NAMES] = WeightPrior(share * alone, _SPREAD_OF_THE_NAMES, gives_way=False)
    challengers = {
        name: each._replace(weight=each.weight.times(kept))
        for name, each in prior.challengers.items()
    }
    return recipe._replace(
        members=members, prior=prior._replace(weights=weights, challengers=challengers)
    )
