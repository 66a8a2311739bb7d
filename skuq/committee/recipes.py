"""Who sits on a classifier's committee, for each kind of input."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skuq._utils.threads import one_blas_thread
from skuq.committee import priors
from skuq.committee.crossfit import (
    FEATURES,
    MODEL,
    NETWORKS,
    ClosedForm,
    Distance,
    Learner,
    Recipe,
    look,
)
from skuq.committee.members.discriminant import fit_discriminant, fit_selective_discriminant
from skuq.committee.members.kernels import fit_laplace_kernel, fit_whitened_kernel
from skuq.committee.members.names import fit_names
from skuq.committee.members.spreading import SpreadingLearner
from skuq.committee.members.trees import fit_trees
from skuq.committee.members.wrapped import WrapClassifier, refuse_a_counter
from skuq.committee.priors import (
    Candidate,
    Embeddings,
    Guards,
    Images,
    Names,
    PoolPrior,
    Signals,
    Stacking,
    StackingPrior,
    Tables,
    WeightPrior,
)
from skuq.committee.views.neighbourhoods import (
    PoolScale,
    centre_of_the_classes,
    fit_pool_space,
    remoteness,
)
from skuq.committee.views.tables import (
    Direction,
    direction_from,
    fit_direction,
    fit_scaling,
    is_embedding,
)
from skuq.novelty.distances import (
    fit_constants,
    fit_farthest_column,
    fit_mahalanobis,
    fit_nearest_direction,
    fit_nearest_row,
)
from skuq.novelty.score import Signal
from skuq.sample.folds import Folds
from skuq.sample.preparation import MOST_CLASSES_FOR_KERNELS, Sample

POOL, NAMES, PROBABILITY = "pool", "names", "probability"
_KERNELS = "kernel", "laplace"
# With fewer units, a column's spread is too uncertain to judge one cell by.
_FEWEST_UNITS_TO_JUDGE_A_CELL = 8
_FEWEST_ROWS_FOR_TREES, _MOST_CLASSES_FOR_TREES = 3, 50
# One sure mistake of a further member must not outweigh all that it gets right.
_LEAST_PROBABILITY_OF_A_MEMBER, _LEAST_PROBABILITY_OF_A_MODEL = 0.01, 1e-5
_LEAST_WORTH_OF_NAMES = 0.02
# A pool loses its weight if the labelled rows lie outside it, as when it holds only other classes.
_TRUST_BY_REMOTENESS = (0.65, 0.9), (1, 0.15)
_FEW_AND_MANY_COLUMNS = 16, 64


class _Size(NamedTuple):
    """A problem's size, as multiples of a usual one: 10 rows of 3 classes, in 20 columns."""

    rows: float
    classes: float
    columns: float


@one_blas_thread()
def lowshot_recipe(
    sample: Sample, networks: dict[str, Any] | None, further: dict[str, Any], names: Any
) -> Recipe:
    """``networks`` holds their settings, if they sit, and ``names`` a vector for each class."""
    X, folds = sample.reference_X, sample.folds
    rows, n_classes = folds.rows_per_class(), folds.y.max() + 1
    size = _Size(rows / 10, n_classes / 3, max(int(np.count_nonzero(np.ptp(X, axis=0))), 1) / 20)
    if X.ndim > 2:
        recipe = _for_images(X, size, sample.rng)
    else:
        recipe = _for_embeddings(X, size) if is_embedding(X) else _for_tables(X, size)
        _judge_cells(recipe.distances, recipe.signals, folds)
    if (
        "laplace" in recipe.members
        and rows >= _FEWEST_ROWS_FOR_TREES
        and n_classes <= _MOST_CLASSES_FOR_TREES
    ):
        trees = Candidate(
            WeightPrior(Tables.trees_weight, Tables.spread), (0.8,), Tables.trees_log_odds
        )
        recipe = _with_candidate(recipe, "trees", fit_trees, trees)
    if n_classes > MOST_CLASSES_FOR_KERNELS:
        recipe = _without_kernels(recipe)
    if not folds.held_out.any():
        for name in recipe.members:
            recipe.signals.pop(name, None)
    if networks is not None:
        recipe = _with_networks(recipe, networks, size, X)
    if sample.pool is not None:
        recipe = _with_the_pool(recipe, sample, sample.pool.rows.numbers)
    if names is not None:
        recipe = _with_the_names(recipe, sample, names)
    check_names(further, [*recipe.members, *recipe.signals, NETWORKS, POOL, NAMES])
    for name, each in further.items():
        learner = WrapClassifier(each, False, _LEAST_PROBABILITY_OF_A_MEMBER)
        recipe = _with_candidate(recipe, name, learner, Stacking.further_classifier)
    return recipe._replace(
        probed="kernel" if "kernel" in recipe.members else next(iter(recipe.members))
    )


def posthoc_recipe(sample: Sample, model: Any, is_trained: bool, keeps_labels: bool) -> Recipe:
    distances, signals = ({}, {}) if sample.X is None else table_distances(sample.folds)
    if sample.folds.held_out.any() or not signals:
        signals[MODEL] = Guards.weak_wrapped_class
    weights = {MODEL: Stacking.wrapped_logits, PROBABILITY: Stacking.wrapped_probabilities}
    prior = StackingPrior(weights, 0.1, degrees_of_freedom=4, lean=(1, 0 if is_trained else 0.3))
    members: dict[str, Learner] = {
        MODEL: WrapClassifier(model, is_trained, _LEAST_PROBABILITY_OF_A_MODEL)
    }
    probed = None if is_trained else MODEL
    return Recipe(
        [],
        members,
        prior,
        distances,
        signals,
        probed,
        True,
        is_trained,
        keeps_labels,
        refuse_a_counter,
    )


def check_names(further: Collection[str], taken: Collection[str]) -> None:
    for name in set(further) & set(taken):
        raise ValueError(f"estimators uses the name {name!r}, which a built-in member has.")


def table_distances(folds: Folds) -> tuple[dict[str, Distance], dict[str, Signal]]:
    """Return what tells an unfamiliar row of numbers, for any model."""
    distances, signals = (
        {"nearest": Distance("input", fit_nearest_row)},
        {"nearest": Signals.nearest_row},
    )
    _judge_cells(distances, signals, folds)
    return distances, signals


def image_distances() -> tuple[dict[str, Distance], dict[str, Signal]]:
    """Return what tells an unfamiliar image, given its shapes and its texture."""
    distances = {
        "texture": Distance("texture", fit_mahalanobis),
        "shapes": Distance("shapes", fit_mahalanobis),
        "nearest": Distance("direction", fit_nearest_direction),
    }
    return distances, {"texture": Guards.texture, "shapes": Guards.shapes, "nearest": Guards.layout}


def _judge_cells(distances: dict[str, Distance], signals: dict[str, Signal], folds: Folds) -> None:
    if len(np.unique(folds.units)) >= _FEWEST_UNITS_TO_JUDGE_A_CELL:
        distances["cell"] = Distance("input", fit_farthest_column)
        signals["cell"] = Guards.farthest_cell
    distances["constant"], signals["constant"] = (
        Distance("input", fit_constants),
        Guards.changed_constant,
    )


def _kernel(view: str, of: Any) -> ClosedForm:
    names = "shrinkage", "sharpness", "tail", "penalty"
    settings = {name: getattr(of, f"kernel_{name}") for name in names}
    return ClosedForm(view, partial(fit_whitened_kernel, **settings))


def _on_directions() -> dict[str, Learner]:
    return {
        "discriminant": ClosedForm("direction", fit_discriminant),
        "kernel": _kernel("direction", Embeddings),
    }


def _for_tables(X: np.ndarray, size: _Size) -> Recipe:
    scale = size.classes**Tables.class_power * size.columns**Tables.column_power
    scale *= 1 + Tables.lone_row_bonus / (10 * size.rows)
    trend = size.rows**Tables.row_power
    members: dict[str, Learner] = {
        "selective": ClosedForm("columns", fit_selective_discriminant),
        "kernel": _kernel("columns", Tables),
        "laplace": ClosedForm("columns", fit_laplace_kernel),
    }
    weights = {
        "selective": WeightPrior(Tables.selective_weight * scale * trend, Tables.spread),
        "kernel": WeightPrior(Tables.kernel_weight * scale / trend, Tables.spread),
        "laplace": WeightPrior(Tables.laplace_weight * scale / trend, Tables.spread),
    }
    return Recipe(
        [fit_scaling(X)],
        members,
        StackingPrior(weights, shared_spread=0.15, degrees_of_freedom=12),
        {"nearest": Distance("input", fit_nearest_row)},
        {"nearest": Signals.nearest_row, "kernel": Signals.weak_kernel},
    )


def _for_embeddings(X: np.ndarray, size: _Size) -> Recipe:
    weights = {
        "discriminant": WeightPrior(
            Embeddings.discriminant_weight * size.classes**0.5, Embeddings.spread
        ),
        "kernel": WeightPrior(Embeddings.kernel_weight, Embeddings.spread),
        "selective": WeightPrior(Embeddings.selective_weight, Stacking.free_spread),
    }
    return Recipe(
        [fit_scaling(X), fit_direction(X)],
        _on_directions() | {"selective": ClosedForm("columns", fit_selective_discriminant)},
        StackingPrior(weights, shared_spread=0.15),
        {
            "nearest": Distance("direction", fit_nearest_direction),
            "row": Distance("input", fit_nearest_row),
        },
        {
            "row": Guards.far_embedding,
            "nearest": Signals.nearest_direction,
            "kernel": Signals.weak_embedding_kernel,
        },
    )


def _for_images(X: np.ndarray, size: _Size, rng: np.random.RandomState) -> Recipe:
    from skuq.committee.views import images  # It needs torch.

    pixels, scale = (
        images.fit_pixels(X),
        size.classes**Images.class_power * size.rows**Images.row_power,
    )
    usual = {
        "discriminant": Images.discriminant_weight,
        "kernel": Images.kernel_weight,
        NETWORKS: Images.networks_weight * size.rows**Images.networks_row_power,
    }
    weights = {name: WeightPrior(scale * each, Images.spread) for name, each in usual.items()}
    sharpening = Images.sharpening_if_right, Images.sharpening_if_wrong
    return Recipe(
        [images.fit_shapes(pixels, X, rng), images.fit_texture(pixels, rng)],
        _on_directions(),
        StackingPrior(weights, shared_spread=0.08, degrees_of_freedom=4, sharpening=sharpening),
        *image_distances(),
    )


def _with_candidate(recipe: Recipe, name: str, learner: Learner, candidate: Candidate) -> Recipe:
    prior = recipe.prior._replace(candidates={**recipe.prior.candidates, name: candidate})
    return recipe._replace(members=recipe.members | {name: learner}, prior=prior)


def _without_kernels(recipe: Recipe) -> Recipe:
    """A kernel keeps a number for each row and class, and so grows with the classes' square."""
    members = {name: each for name, each in recipe.members.items() if name not in _KERNELS}
    weights = {
        name: each.times(1 if name == NETWORKS else 2)._replace(spread=Stacking.free_spread)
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


def _with_networks(recipe: Recipe, settings: dict[str, Any], size: _Size, X: np.ndarray) -> Recipe:
    from skuq.committee.members.networks import FoldClassifiers, warn_of_a_leak  # They need torch.

    networks, weights, signal = (
        FoldClassifiers(**settings),
        recipe.prior.weights,
        Guards.image_features,
    )
    if X.ndim == 2:
        share = size.rows / (size.rows + Stacking.networks_half_at / 10)
        weights = weights | {
            NETWORKS: WeightPrior(Stacking.networks_weight * share, Stacking.free_spread)
        }
        signal = Guards.embedding_features if is_embedding(X) else Guards.table_features
    if networks.has_own_backbone():
        usual = {name: each.usual / 2 for name, each in weights.items()} | {
            NETWORKS: Stacking.own_backbone_weight
        }
        weights = {name: WeightPrior(each, Stacking.free_spread) for name, each in usual.items()}
    return recipe._replace(
        members=recipe.members | {NETWORKS: networks.learn},
        prior=recipe.prior._replace(weights=weights),
        signals=recipe.signals | {FEATURES: signal},
        check=warn_of_a_leak,
    )


def _with_the_pool(recipe: Recipe, sample: Sample, rows: np.ndarray) -> Recipe:
    view, known, folds, origin = "input", sample.reference_X, sample.folds, None
    if rows.ndim > 2:
        view = "direction"
        known, rows = (look(recipe.views[:1], each)[view] for each in (known, rows))
    size = len(rows) / (len(rows) + priors.Unlabelled.half_weight_at * folds.sample_weight().sum())
    if view == "direction" or is_embedding(known):
        origin = centre_of_the_classes(known, sample.reference_folds.y, rows)
        size *= np.interp(remoteness(known, rows), *_TRUST_BY_REMOTENESS)
        views = [
            direction_from(origin, each.gain, known) if isinstance(each, Direction) else each
            for each in recipe.views
        ]
        recipe = recipe._replace(views=views)
    space = fit_pool_space(rows, int(folds.y.max()) + 1, origin, sample.seed)
    prior, per_class = _pool_prior(space.scale), folds.rows_per_class()
    weight = WeightPrior(
        size * prior.weight * per_class**prior.power_of_the_weight, priors.Unlabelled.spread
    )
    share_left = min(1, prior.share_left * per_class**prior.power_of_the_share) ** size
    learner = SpreadingLearner(view, rows, space, prior.weight_of_self_training)
    return _with_candidate(recipe, POOL, learner, Candidate(weight, (share_left,), prior.log_odds))


def _pool_prior(scale: PoolScale) -> PoolPrior:
    if scale.by_direction:
        return priors.Unlabelled.embeddings
    if not scale.is_of_one_kind:
        return priors.Unlabelled.mixed_columns
    share = np.interp(np.log(np.count_nonzero(scale.gain)), np.log(_FEW_AND_MANY_COLUMNS), (0, 1))
    ends = priors.Unlabelled.few_of_one_kind, priors.Unlabelled.many_of_one_kind
    return PoolPrior(*np.dot((1 - share, share), ends))


def _with_the_names(recipe: Recipe, sample: Sample, vectors: np.ndarray) -> Recipe:
    names, alone = fit_names(vectors, sample)
    if alone < _LEAST_WORTH_OF_NAMES:
        return recipe
    prior, kept, per_class = (
        recipe.prior,
        1 / (1 + Names.giving_way * alone),
        sample.folds.rows_per_class(),
    )
    members, share = recipe.members | {NAMES: names}, Names.share
    if isinstance(pool := members.get(POOL), SpreadingLearner) and pool.weight_of_self_training:
        say = max(alone - Names.worth_of_a_row * (per_class - 1), 0)
        members[POOL] = replace(pool, hints=say * names.scores(pool.pool))
        share *= Names.share_after_teaching
    weights = {name: each.times(kept) for name, each in prior.weights.items()}
    weights[NAMES] = WeightPrior(share * alone, Names.spread, gives_way=False)
    candidates = {
        name: each._replace(weight=each.weight.times(kept))
        for name, each in prior.candidates.items()
    }
    return recipe._replace(
        members=members, prior=prior._replace(weights=weights, candidates=candidates)
    )
