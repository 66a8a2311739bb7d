"""Who sits on the regressor's committee for each kind of input, and what is expected of them.

The constants were chosen on design data and then rounded: see docs/lowshot_regressor.rst.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from skuq.committee.crossfit import DistanceSeat, Seat, Training, View, look
from skuq.committee.gaussian_process import ProcessPrior
from skuq.committee.members.processes import ProcessChoice, fit_processes
from skuq.committee.recipes import NETWORKS, image_distances, table_distances
from skuq.committee.views import projections
from skuq.heldout.folds import Folds
from skuq.heldout.forecasting import RELEVANT, Belief
from skuq.heldout.residuals import ErrorPrior
from skuq.heldout.warps import Warp
from skuq.novelty import distances
from skuq.novelty.signals import Signal

PROCESSES = "processes"

_DOUBT_IN_A_TREND = 0.2
_ERRORS = ErrorPrior(scale=1.2, rows=20, rows_for_a_quantile=100, fitted_rows=1)
# Among very many columns, a process finds more pattern by chance and is surer than it should be.
_ERRORS_OF_MANY_COLUMNS = _ERRORS._replace(scale=1.5, rows=10)
_NETWORKS_ON_TABLES, _NETWORKS_ON_IMAGES = Belief(0.15, 0.15), Belief(0.3, 0.3)
# It may be pretrained or fit the problem, so it starts as an equal and can move far.
_OWN_BACKBONE = Belief(0.5, 0.5)
# Columns that were chosen for their correlation seem to explain more than they do.
_FAVOUR_FOR_CHOSEN_COLUMNS = -2
_WITHOUT_TRENDS = ProcessPrior(
    matern=Belief(0, 1), line=Belief(-4, 1), curve=Belief(-3, 1), sharpness=Belief(0, 0.7)
)


class RegressionRecipe(NamedTuple):
    """All that depends on the kind of input. The first member leads."""

    views: list[View]
    members: dict[str, Seat]
    warp: Warp
    # The shares that the other members are expected to get.
    shares: dict[str, Belief]
    # The share of a column's trend by which a forecast may be off, beyond that column's range.
    doubt_in_a_trend: float
    errors: ErrorPrior
    distances: dict[str, DistanceSeat]
    signals: dict[str, Signal]
    # Members of which nothing is known. They get a share only if the held-out rows call for it.
    challengers: Mapping[str, Belief] = {}
    is_cross_fitted: bool = True


def choose_regression_recipe(training: Training, has_own_backbone: bool) -> RegressionRecipe:
    """Return the recipe for these rows. The networks are yet to be seated."""
    X, y = training.reference_X, training.y[training.references]
    if X.ndim > 2:
        (views, choices), errors = _for_images(X, training.rng), _ERRORS
        share, novelty = _NETWORKS_ON_IMAGES, image_distances()
    else:
        views, (choices, errors) = [], _for_tables(X)
        share, novelty = _NETWORKS_ON_TABLES, regression_distances(y, training.folds)
    # The processes of all the rows settle the warp, which the other members need.
    units = training.folds.units[training.references]
    processes = fit_processes(look(views, X), y, units, choices, training.rng)
    members: dict[str, Seat] = {PROCESSES: processes}
    shares = {NETWORKS: _OWN_BACKBONE if has_own_backbone else share}
    return RegressionRecipe(
        views, members, processes.whole.warp, shares, _DOUBT_IN_A_TREND, errors, *novelty
    )


def regression_distances(
    y: np.ndarray, folds: Folds
) -> tuple[dict[str, DistanceSeat], dict[str, Signal]]:
    """Return what tells an unfamiliar row of numbers, for any regressor."""
    seats, signals = table_distances(folds)
    seats[RELEVANT] = DistanceSeat("input", partial(distances.fit_nearest_relevant_row, y=y))
    signals[RELEVANT] = Signal(weight=1, handicap=0.5, smallest_spread=0.05)
    return seats, signals


def _alike(view: str) -> ProcessChoice:
    return ProcessChoice(view, projections.fit_all, 0, 1, by_column=False)


def _components(view: str) -> ProcessChoice:
    return ProcessChoice(view, projections.fit_components, 0, 1)


def _for_tables(X: np.ndarray) -> tuple[dict[str, ProcessChoice], ErrorPrior]:
    is_wide = projections.is_too_wide(X)
    favour = _FAVOUR_FOR_CHOSEN_COLUMNS if is_wide else 0
    errors = _ERRORS_OF_MANY_COLUMNS if is_wide else _ERRORS
    processes = {
        "straightened": ProcessChoice(
            "input", projections.fit_straightened, 0.7, 1.5, favour=favour
        ),
        "plain": ProcessChoice("input", projections.fit_plain, 0, 0.7, favour=favour),
        "components": _components("input"),
        "alike": _alike("input"),
    }
    return processes, errors


def search_choices(X: np.ndarray) -> dict[str, ProcessChoice]:
    """Return the processes that choose experiments."""
    choices = _for_tables(X)[0]
    return {name: choices[name]._replace(prior=_WITHOUT_TRENDS) for name in ("plain", "alike")}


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
