"""Who sits on the regressor's committee for each kind of input, and what is expected of them.

The constants were chosen on design data and then rounded: see docs/lowshot_regressor.rst.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skuq.heldout.folds import Folds
from skuq.heldout.novelty import Signal
from skuq.heldout.residuals import ErrorPrior
from skuq.lowshot import distances, patches, projections
from skuq.lowshot.committee import Seat, View
from skuq.lowshot.panel import ProcessSeat
from skuq.lowshot.process import Belief
from skuq.lowshot.recipes import image_distances, table_distances

# The share of a column's trend by which a forecast may be off, beyond that column's range.
DOUBT_IN_A_TREND = 0.2

_ERRORS = ErrorPrior(scale=1.2, rows=20, rows_for_a_quantile=100, fitted_rows=1)
# Among very many columns, a process finds more pattern by chance and is surer than it should be.
_ERRORS_OF_MANY_COLUMNS = _ERRORS._replace(scale=1.5, rows=10)
_NETWORKS_ON_TABLES, _NETWORKS_ON_IMAGES = Belief(0.15, 0.15), Belief(0.3, 0.3)
# It may be pretrained or fit the problem, so it starts as an equal and can move far.
_OWN_BACKBONE = Belief(0.5, 0.5)
# Columns that were chosen for their correlation seem to explain more than they do.
_FAVOUR_FOR_CHOSEN_COLUMNS = -2


class RegressionRecipe(NamedTuple):
    """All that depends on the kind of input."""

    views: list[View]
    processes: dict[str, ProcessSeat]
    network_weight: Belief
    errors: ErrorPrior
    distances: dict[str, Seat]
    signals: dict[str, Signal]


def choose_recipe(
    X: np.ndarray, y: np.ndarray, folds: Folds, has_own_backbone: bool, rng: np.random.RandomState
) -> RegressionRecipe:
    """Return the recipe for these reference rows, given all the training rows' folds."""
    recipe = _for_images(X, rng) if X.ndim > 2 else _for_tables(X, y, folds)
    return recipe._replace(network_weight=_OWN_BACKBONE) if has_own_backbone else recipe


def regression_distances(y: np.ndarray, folds: Folds) -> tuple[dict[str, Seat], dict[str, Signal]]:
    """Return what tells an unfamiliar row of numbers, for any regressor."""
    seats, signals = table_distances(folds)
    seats["relevant"] = Seat("input", partial(distances.fit_nearest_relevant_row, y=y))
    signals["relevant"] = Signal(weight=1, handicap=0.5, smallest_spread=0.05)
    return seats, signals


def _alike(view: str) -> ProcessSeat:
    return ProcessSeat(view, projections.fit_all, 0, 1, by_column=False)


def _components(view: str) -> ProcessSeat:
    return ProcessSeat(view, projections.fit_components, 0, 1)


def _for_tables(X: np.ndarray, y: np.ndarray, folds: Folds) -> RegressionRecipe:
    is_wide = projections.is_too_wide(X)
    favour = _FAVOUR_FOR_CHOSEN_COLUMNS if is_wide else 0
    errors = _ERRORS_OF_MANY_COLUMNS if is_wide else _ERRORS
    processes = {
        "straightened": ProcessSeat("input", projections.fit_straightened, 0.7, 1.5, favour=favour),
        "plain": ProcessSeat("input", projections.fit_plain, 0, 0.7, favour=favour),
        "components": _components("input"),
        "alike": _alike("input"),
    }
    return RegressionRecipe(
        [], processes, _NETWORKS_ON_TABLES, errors, *regression_distances(y, folds)
    )


def _for_images(X: np.ndarray, rng: np.random.RandomState) -> RegressionRecipe:
    pixels = patches.fit_pixels(X)
    views: list[View] = [
        patches.fit_shapes(pixels, X, rng),
        patches.fit_texture(pixels, rng),
        patches.Thumbnail(pixels),
    ]
    processes = {
        "shapes": _alike("direction"),
        "texture": _components("texture"),
        "thumbnail": _components("thumbnail"),
    }
    return RegressionRecipe(views, processes, _NETWORKS_ON_IMAGES, _ERRORS, *image_distances())
