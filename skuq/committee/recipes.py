"""Who sits on the committee for each kind of input, and what is expected of them.

The constants were fitted on design data and then rounded: see docs/lowshot.rst.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skuq.committee.crossfit import (
    MOST_CLASSES_FOR_KERNELS,
    ClosedForm,
    DistanceSeat,
    Seat,
    Training,
    View,
)
from skuq.committee.members.discriminant import fit_discriminant, fit_selective_discriminant
from skuq.committee.members.laplace_kernel import fit_laplace_kernel
from skuq.committee.members.trees import seat_trees
from skuq.committee.members.whitened_kernel import fit_whitened_kernel
from skuq.committee.views import tables
from skuq.heldout.folds import Folds
from skuq.heldout.weights import Challenger, WeightPrior, WeightsPrior
from skuq.novelty import distances
from skuq.novelty.signals import Signal

# The networks' name as a member, and that of the distance in their features. A signal with a
# member's name is how weakly that member's best class stands out.
NETWORKS, FEATURES = "networks", "features"

# With fewer units, a column's spread is too uncertain to judge one cell by.
_FEWEST_UNITS_TO_JUDGE_A_CELL = 8
# Networks trained from scratch reach half of their weight at this many rows per class.
_FULL_NETWORK_WEIGHT, _ROWS_FOR_HALF_A_NETWORK = 0.3, 60
_EXTRA_WEIGHT_OF_A_LONE_ROW = 0.6
_WEIGHT_OF_AN_OWN_BACKBONE = 0.4
# The spread of a weight that depends much on the problem.
_FREE = 1.2
_TREES = Challenger(WeightPrior(0.6, spread=0.9), shares_left=(0.8,), log_odds=-1.6)
_FEWEST_ROWS_FOR_TREES, _MOST_CLASSES_FOR_TREES = 3, 50
_KERNELS = "kernel", "laplace"


class Recipe(NamedTuple):
    """All that depends on the kind of input."""

    views: list[View]
    members: dict[str, Seat]
    prior: WeightsPrior
    distances: dict[str, DistanceSeat]
    signals: dict[str, Signal]
    # False for a model that was trained elsewhere, and is used as it was judged.
    is_cross_fitted: bool = True


class _Size(NamedTuple):
    """A problem's size, as multiples of a usual one: 10 rows of 3 classes, in 20 columns."""

    rows: float
    classes: float
    columns: float


_USUAL_SIZE = _Size(rows=10, classes=3, columns=20)
_SELECTIVE_DISCRIMINANT = ClosedForm(
    "columns", partial(fit_selective_discriminant, shrinkage=15, floor=0.005, power=1.5)
)
_NEAREST_ROW = DistanceSeat("input", distances.fit_nearest_row)
_FAR_ROW = Signal(weight=1, handicap=0.5, smallest_spread=0.05)
_ON_DIRECTIONS: dict[str, Seat] = {
    "discriminant": ClosedForm(
        "direction", partial(fit_discriminant, shrinkage=0.15, length_share=0.25)
    ),
    "kernel": ClosedForm(
        "direction",
        partial(fit_whitened_kernel, shrinkage=0.5, sharpness=2, tail=20, penalty=0.13),
    ),
}


def choose_recipe(training: Training, has_own_backbone: bool) -> Recipe:
    """Return the recipe for these rows. The networks are yet to be seated."""
    X, folds, rng = training.reference_X, training.folds, training.rng
    rows, n_classes = folds.rows_per_class(), folds.y.max() + 1
    n_varying = max(int(np.count_nonzero(np.ptp(X, axis=0))), 1)
    size = _Size(*np.divide((rows, n_classes, n_varying), _USUAL_SIZE))
    if X.ndim > 2:
        recipe = _for_images(X, size, rng)
    else:
        recipe = _for_embeddings(X, size) if tables.is_embedding(X) else _for_tables(X, size)
        if (
            "laplace" in recipe.members
            and rows >= _FEWEST_ROWS_FOR_TREES
            and n_classes <= _MOST_CLASSES_FOR_TREES
        ):
            recipe = _with_trees(recipe)
        _judge_cells(recipe.distances, recipe.signals, folds)
    if n_classes > MOST_CLASSES_FOR_KERNELS:
        recipe = _without_kernels(recipe)
    if has_own_backbone:
        # It may be pretrained or fit the problem, so it starts as an equal and can move far.
        weights = {
            name: WeightPrior(each.usual / 2, _FREE) for name, each in recipe.prior.weights.items()
        }
        weights[NETWORKS] = WeightPrior(_WEIGHT_OF_AN_OWN_BACKBONE, _FREE)
        recipe = recipe._replace(prior=recipe.prior._replace(weights=weights))
    if not folds.held_out.any():
        for name in recipe.members:
            recipe.signals.pop(name, None)
    return recipe


def _with_trees(recipe: Recipe) -> Recipe:
    prior = recipe.prior._replace(challengers={"trees": _TREES})
    return recipe._replace(members=recipe.members | {"trees": seat_trees}, prior=prior)


def _without_kernels(recipe: Recipe) -> Recipe:
    """A kernel keeps a number for each row and class, and so grows with the classes' square."""
    members = {name: each for name, each in recipe.members.items() if name not in _KERNELS}
    weights = {
        name: each.times(1 if name == NETWORKS else 2)._replace(spread=_FREE)
        for name, each in recipe.prior.weights.items()
        if name not in _KERNELS
    }
    signals = {
        next(iter(members)) if name in _KERNELS else name: each
        for name, each in recipe.signals.items()
    }
    return recipe._replace(
        members=members, prior=recipe.prior._replace(weights=weights), signals=signals
    )


def table_distances(folds: Folds) -> tuple[dict[str, DistanceSeat], dict[str, Signal]]:
    """Return what tells an unfamiliar row of numbers, for any model."""
    seats, signals = {"nearest": _NEAREST_ROW}, {"nearest": _FAR_ROW}
    _judge_cells(seats, signals, folds)
    return seats, signals


def image_distances() -> tuple[dict[str, DistanceSeat], dict[str, Signal]]:
    """Return what tells an unfamiliar image, given its shapes and its texture."""
    seats = {
        "texture": DistanceSeat("texture", distances.fit_mahalanobis),
        "shapes": DistanceSeat("shapes", distances.fit_mahalanobis),
        "nearest": DistanceSeat("direction", distances.fit_nearest_direction),
    }
    return seats, {
        "texture": Signal(weight=1, handicap=0.5, smallest_spread=0.05),
        "shapes": Signal(weight=0.5, handicap=0.5, smallest_spread=0.05),
        "nearest": Signal(weight=0.5, handicap=2, smallest_spread=0.02),
        FEATURES: Signal(weight=0.75, handicap=2, smallest_spread=0.02),
    }


def _judge_cells(seats: dict[str, DistanceSeat], signals: dict[str, Signal], folds: Folds) -> None:
    if len(np.unique(folds.units)) >= _FEWEST_UNITS_TO_JUDGE_A_CELL:
        seats["cell"] = DistanceSeat("input", distances.fit_farthest_column)
        signals["cell"] = Signal(weight=0, handicap=2, smallest_spread=0.1)


def _network_weight(size: _Size) -> float:
    rows = size.rows * _USUAL_SIZE.rows
    return _FULL_NETWORK_WEIGHT * rows / (rows + _ROWS_FOR_HALF_A_NETWORK)


def _for_tables(X: np.ndarray, size: _Size) -> Recipe:
    whitened = partial(fit_whitened_kernel, shrinkage=0.12, sharpness=4, tail=1 / 6, penalty=0.7)
    laplace = partial(fit_laplace_kernel, floor=0.1, sharpness=0.75, penalty=0.2)
    # More classes and more columns each carry more information; more rows favour the discriminant.
    scale, trend = size.classes**0.5 * size.columns**0.25, size.rows**0.25
    scale *= 1 + _EXTRA_WEIGHT_OF_A_LONE_ROW / (size.rows * _USUAL_SIZE.rows)
    return Recipe(
        views=[tables.fit_columns(X)],
        members={
            "selective": _SELECTIVE_DISCRIMINANT,
            "kernel": ClosedForm("columns", whitened),
            "laplace": ClosedForm("columns", laplace),
        },
        prior=WeightsPrior(
            {
                "selective": WeightPrior(0.21 * scale * trend * size.columns**0.1, spread=0.95),
                "kernel": WeightPrior(1.25 * scale / trend, spread=0.95),
                "laplace": WeightPrior(0.8 * scale / trend, spread=0.95),
                NETWORKS: WeightPrior(_network_weight(size), spread=_FREE),
            },
            shared_spread=0.15,
            degrees_of_freedom=12,
        ),
        distances={"nearest": _NEAREST_ROW},
        signals={
            "nearest": _FAR_ROW,
            FEATURES: Signal(weight=0.3, handicap=2, smallest_spread=0.02),
            "kernel": Signal(weight=0.3, handicap=2, smallest_spread=0.02),
        },
    )


def _for_embeddings(X: np.ndarray, size: _Size) -> Recipe:
    return Recipe(
        views=[tables.fit_columns(X), tables.fit_direction(X)],
        members={**_ON_DIRECTIONS, "selective": _SELECTIVE_DISCRIMINANT},
        prior=WeightsPrior(
            {
                "discriminant": WeightPrior(2.3 * size.classes**0.5, spread=0.4),
                "kernel": WeightPrior(10, spread=0.4),
                "selective": WeightPrior(0.45, spread=_FREE),
                NETWORKS: WeightPrior(_network_weight(size), spread=_FREE),
            },
            shared_spread=0.15,
        ),
        distances={
            "nearest": DistanceSeat("direction", distances.fit_nearest_direction),
            "row": _NEAREST_ROW,
        },
        signals={
            "row": Signal(weight=0, handicap=3, smallest_spread=0.2),
            "nearest": Signal(weight=0.2, handicap=2, smallest_spread=0.05),
            FEATURES: Signal(weight=0, handicap=2, smallest_spread=0.02),
            "kernel": Signal(weight=1, handicap=2, smallest_spread=0.02),
        },
    )


def _for_images(X: np.ndarray, size: _Size, rng: np.random.RandomState) -> Recipe:
    from skuq.committee.views import images  # It needs torch.

    pixels = images.fit_pixels(X)
    # The networks improve faster with more rows than the other members do.
    scale = size.classes**0.6 * size.rows**0.05
    weights = {
        "discriminant": WeightPrior(0.65 * scale, spread=0.15),
        "kernel": WeightPrior(2 * scale, spread=0.15),
        NETWORKS: WeightPrior(0.105 * scale * size.rows**0.25, spread=0.15),
    }
    return Recipe(
        [images.fit_shapes(pixels, X, rng), images.fit_texture(pixels, rng)],
        dict(_ON_DIRECTIONS),
        WeightsPrior(weights, shared_spread=0.08, degrees_of_freedom=4, sharpening=(0.88, 1.25)),
        *image_distances(),
    )
