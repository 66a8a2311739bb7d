"""Who sits on a regressor's committee, for each kind of input."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skuq._utils.threads import one_blas_thread
from skuq.committee.crossfit import (
    FEATURES,
    MODEL,
    NETWORKS,
    PROCESSES,
    RELEVANT,
    Distance,
    Learner,
    Recipe,
    View,
    look,
)
from skuq.committee.members.processes import ProcessChoice, fit_processes
from skuq.committee.members.wrapped import WrapRegressor, refuse_a_counter
from skuq.committee.priors import (
    ErrorPrior,
    Guards,
    Normal,
    ProcessPrior,
    Regression,
    Signals,
    Stacking,
)
from skuq.committee.recipes import check_names, image_distances, table_distances
from skuq.committee.views import projections
from skuq.committee.warps import fit_warp
from skuq.novelty.distances import fit_nearest_relevant_row
from skuq.novelty.score import Signal
from skuq.sample.folds import Folds
from skuq.sample.preparation import Sample

# A trend predicts well, but would send every experiment to a corner of the pool.
_WITHOUT_TRENDS = ProcessPrior(
    matern=Normal(0, 1), line=Normal(-4, 1), curve=Normal(-3, 1), sharpness=Normal(0, 0.7)
)


class ForecastPrior(NamedTuple):
    """What is expected of a regressor's members, and of their errors."""

    errors: ErrorPrior
    doubt_in_a_trend: float
    # The other members' shares. A candidate gets one only if the held-out rows call for it.
    shares: Mapping[str, Normal] = {}
    candidates: Mapping[str, Normal] = {}


@one_blas_thread()
def lowshot_regression_recipe(
    sample: Sample, networks: dict[str, Any] | None, further: dict[str, Any]
) -> Recipe:
    """``networks`` holds their settings, if they sit."""
    X, y = sample.reference_X, sample.y[sample.references]
    if X.ndim > 2:
        (views, choices), (distances, signals) = _for_images(X, sample.rng), image_distances()
    else:
        views, choices, (distances, signals) = [], _for_tables(X), _distances(y, sample.folds)
    check_names(further, [PROCESSES, NETWORKS, *choices])
    # The processes of all the rows settle the warp, which the networks need.
    processes = fit_processes(look(views, X), y, sample.reference_folds.units, choices, sample.rng)
    members: dict[str, Learner] = {PROCESSES: processes}
    shares, check = {}, None
    if networks is not None:
        from skuq.committee.members.networks import FoldRegressors, warn_of_a_leak  # torch

        learner, check = FoldRegressors(**networks).under(processes.whole.warp), warn_of_a_leak
        members[NETWORKS], shares[NETWORKS] = learner.learn, Stacking.networks_on_tables
        if X.ndim > 2:
            shares[NETWORKS], signals[FEATURES] = Stacking.networks_on_images, Guards.image_features
        if learner.has_own_backbone():
            shares[NETWORKS] = Stacking.further_regressor
    members |= {name: WrapRegressor(each, False) for name, each in further.items()}
    is_wide = X.ndim == 2 and projections.is_too_wide(X)
    errors = Regression.errors_of_many_columns if is_wide else Regression.errors
    if sample.masked_X is not None:
        # The processes' own variance knows nothing of the gaps.
        errors = Stacking.wrapped_errors
    candidates = dict.fromkeys(further, Stacking.further_regressor)
    prior = ForecastPrior(errors, Regression.doubt_in_a_trend, shares, candidates)
    return Recipe(views, members, prior, distances, signals, check=check)


def posthoc_regression_recipe(sample: Sample, learner: Learner, is_trained: bool) -> Recipe:
    prior = ForecastPrior(Stacking.wrapped_errors, Stacking.wrapped_doubt_in_a_trend)
    novelty = _distances(fit_warp(sample.y)(sample.y[sample.references]), sample.folds)
    return Recipe(
        [], {MODEL: learner}, prior, *novelty, None, True, is_trained, check=refuse_a_counter
    )


def search_choices(X: np.ndarray) -> dict[str, ProcessChoice]:
    """Return the processes that choose experiments."""
    choices = _for_tables(X)
    return {name: choices[name]._replace(prior=_WITHOUT_TRENDS) for name in ("plain", "alike")}


def _distances(y: np.ndarray, folds: Folds) -> tuple[dict[str, Distance], dict[str, Signal]]:
    distances, signals = table_distances(folds)
    distances[RELEVANT] = Distance("input", partial(fit_nearest_relevant_row, y=y))
    return distances, signals | {RELEVANT: Signals.nearest_row}


def _alike(view: str) -> ProcessChoice:
    return ProcessChoice(view, projections.fit_all, 0, 1, by_column=False)


def _components(view: str) -> ProcessChoice:
    return ProcessChoice(view, projections.fit_components, 0, 1)


def _for_tables(X: np.ndarray) -> dict[str, ProcessChoice]:
    favour = Regression.chosen_columns_log_odds if projections.is_too_wide(X) else 0
    return {
        "straightened": ProcessChoice(
            "input", projections.fit_straightened, 0.7, 1.5, favour=favour
        ),
        "plain": ProcessChoice("input", projections.fit_plain, 0, 0.7, favour=favour),
        "components": _components("input"),
        "alike": _alike("input"),
    }


def _for_images(
    X: np.ndarray, rng: np.random.RandomState
) -> tuple[list[View], dict[str, ProcessChoice]]:
    from skuq.committee.views import images  # It needs torch.

    pixels = images.fit_pixels(X)
    views: list[View] = [
        images.fit_shapes(pixels, X, rng),
        images.fit_texture(pixels, rng),
        images.Thumbnail(pixels),
    ]
    processes = {
        "shapes": _alike("direction"),
        "texture": _components("texture"),
        "thumbnail": _components("thumbnail"),
    }
    return views, processes
