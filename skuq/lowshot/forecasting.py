"""Join the Gaussian processes' and the networks' forecasts, for held-out rows and for new ones."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays
from skuq.heldout.reach import Reach
from skuq.heldout.residuals import SMALLEST_VARIANCE, Forecast, RegressionJudgement
from skuq.heldout.warps import Warp
from skuq.lowshot.committee import Committee
from skuq.lowshot.networks import prepare
from skuq.lowshot.panel import Panel, ProcessSeat, fit_panel
from skuq.lowshot.process import Belief
from skuq.lowshot.recipes import FEATURES
from skuq.lowshot.regression_recipes import DOUBT_IN_A_TREND
from skuq.lowshot.views import Sketch
from skuq.nn.network import Model
from skuq.training.batching import to_tensor

# A Gaussian's mean by three points, after Gauss and Hermite.
_POINTS, _SHARES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6


@part
class Blend:
    """The warped target's centre and spread, by which the networks learn it, and their weight."""

    centre: float
    spread: float
    weight: float

    def __call__(self, forecast: Forecast, outputs: np.ndarray, reach: np.ndarray) -> Forecast:
        """Move a forecast towards the networks'. It widens where they differ, and out of reach."""
        gap = self.centre + self.spread * outputs - forecast.centre
        doubt = self.weight * (1 - self.weight) * gap**2
        doubt += (DOUBT_IN_A_TREND * self.spread) ** 2 * reach
        return forecast._replace(centre=forecast.centre + self.weight * gap).widened(doubt)


def fit_blend(
    warped: np.ndarray, forecast: Forecast, outputs: np.ndarray, evidence: np.ndarray, prior: Belief
) -> Blend:
    """Weigh the networks by how much of the processes' held-out error they explain."""
    centre, spread = float(warped.mean()), float(warped.std())
    precision = evidence / (forecast.variance + SMALLEST_VARIANCE)
    gap, error = centre + spread * outputs - forecast.centre, warped - forecast.centre
    precision /= max(1, precision @ error**2 / evidence.sum())
    weight = (precision @ (gap * error) + prior.usual / prior.spread**2) / (
        precision @ gap**2 + 1 / prior.spread**2
    )
    return Blend(centre, spread, float(np.clip(weight, 0, 1)))


def expected_target(forecast: Forecast, warp: Warp) -> np.ndarray:
    """Average over the noise alone: doubt, however large, must not move a skewed prediction."""
    points = forecast.centre[:, None] + np.outer(np.sqrt(forecast.noise), _POINTS)
    return warp.inverse(points) @ _SHARES


def held_out_forecast(
    X: np.ndarray,
    y: np.ndarray,
    folds: Folds,
    references: np.ndarray,
    committee: Committee,
    seen: Arrays,
    seats: Mapping[str, ProcessSeat],
    warp: Warp,
    chunk_size: int,
    rng: np.random.RandomState,
) -> Forecast:
    """Forecast each row by a panel that was fitted, settings and all, without its fold.

    ``seen`` holds the committee's views of the reference rows.
    """
    found = np.empty((len(Forecast._fields), len(y)))
    for fold in np.unique(folds.of_row):
        own, is_learned = np.flatnonzero(folds.of_row == fold), folds.learned(fold)[references]
        learned = references[is_learned]
        if np.ptp(y[learned]) == 0:
            # Such rows give a process no scale, so the whole table's spread stands in.
            spread = warp(y).var()
            found[:, own] = np.array([warp(y[learned[0]]), spread, spread])[:, None]
            continue
        views = {seat.view: seen[seat.view][is_learned] for seat in seats.values()}
        panel = fit_panel(views, y[learned], folds.units[learned], seats, rng)
        for chunk in gen_batches(len(own), chunk_size):
            found[:, own[chunk]] = panel(committee.look(X[own[chunk]]), warp)
    return Forecast(*found)


@part
class Forecaster:
    """The processes of all the rows, and how the networks and the columns' ranges join them."""

    panel: Panel
    blend: Blend
    reach: Reach | None


class RegressionPredictor:
    """Run a fitted committee on a chunk of rows."""

    def __init__(
        self,
        model: Model,
        memory: Sequence[np.ndarray],
        sketch: Sketch | None,
        committee: Committee,
        forecaster: Forecaster,
        judgement: RegressionJudgement,
        names: Collection[str],
    ) -> None:
        self.networks, self.sketch = prepare(model, memory), sketch
        self.committee, self.forecaster = committee, forecaster
        self.judgement, self.names = judgement, names

    def __call__(self, X: Tensor) -> dict[str, Tensor]:
        judgement, forecaster, rows = self.judgement, self.forecaster, X.cpu().numpy()
        network_inputs = to_tensor(self.sketch(rows), X.device) if self.sketch else X
        outputs, features = (each.cpu().numpy() for each in self.networks(network_inputs))
        seen = self.committee.look(rows)
        reach = forecaster.reach(rows) if forecaster.reach else np.zeros(len(rows))
        forecast = forecaster.panel(seen, judgement.warp)
        forecast = forecaster.blend(forecast, outputs[..., 0].mean(axis=0), reach)
        found = judgement.summarise(forecast, reach) | {
            "mean": expected_target(forecast, judgement.warp)
        }
        if "novelty" in self.names:
            found["novelty"] = judgement.novelty.of_folds(
                [
                    self.committee.fold_distances(seen, fold) | {FEATURES: own}
                    for fold, own in enumerate(features)
                ]
            )
        if "place" in self.names:
            found["place"] = self._place(seen)
        return {name: torch.from_numpy(values) for name, values in found.items()}

    def _place(self, seen: Arrays) -> np.ndarray:
        """Return the rows as the weightiest process sees them."""
        member = max(self.forecaster.panel.members.values(), key=lambda each: each.weight)
        return member.projection(seen[member.view]) * np.sqrt(member.process.kernel.sharpness)
