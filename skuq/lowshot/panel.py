"""Several Gaussian processes of the same rows, each weighed by how well it explains them."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skuq._utils.parts import part
from skuq.heldout.judgement import Arrays
from skuq.heldout.residuals import Forecast
from skuq.heldout.warps import Warp, fit_warp
from skuq.lowshot.process import Belief, Posterior, Process, ProcessPrior
from skuq.lowshot.projections import Projection

# The search for a kernel's settings takes the cube of the rows, and gains little beyond these.
_MOST_ROWS_FOR_THE_SETTINGS = 300
# No member is the true model, so at 20 rows its evidence counts this much, and less with more.
_TRUST_IN_THE_EVIDENCE, _USUAL_ROWS = 0.3, 20
_SMALLEST_WEIGHT = 0.02


class ProcessSeat(NamedTuple):
    """What a member looks at, and what is expected of it."""

    view: str
    project: Callable[[np.ndarray, np.ndarray], Projection]
    # The target's bend is expected at this share of the one that straightens the target itself.
    share_of_the_bend: float
    spread_of_the_bend: float
    by_column: bool = True
    # The logarithm of its weight, before any evidence.
    favour: float = 0


@part
class ProcessMember:
    """A fitted seat."""

    view: str
    projection: Projection
    process: Process
    weight: float


@part
class Panel:
    """The members that have any weight."""

    members: dict[str, ProcessMember]

    def __call__(self, seen: Arrays, warp: Warp) -> Forecast:
        """Return the mixture of the members' forecasts, on one warp of the target."""
        centres, variances, noise_shares = [], [], []
        for member in self.members.values():
            targets, noise_share = member.process(member.projection(seen[member.view]))
            low, centre, high = warp(targets)
            centres.append(centre)
            variances.append(np.square((high - low) / 2))
            noise_shares.append(noise_share)
        weights = np.array([member.weight for member in self.members.values()])
        centre = weights @ centres
        variance = weights @ (np.square(centres - centre) + variances)
        return Forecast(centre, variance, weights @ np.multiply(variances, noise_shares))

    def warp(self) -> Warp:
        """Return the members' mean warp."""
        members = list(self.members.values())
        return members[0].process.warp.bent(
            sum(member.weight * member.process.warp.bend for member in members)
        )


def fit_panel(
    seen: Arrays,
    y: np.ndarray,
    units: np.ndarray,
    seats: Mapping[str, ProcessSeat],
    rng: np.random.RandomState,
) -> Panel:
    """Fit every seat on these rows."""
    warp, sample = fit_warp(y), np.sort(rng.permutation(len(y))[:_MOST_ROWS_FOR_THE_SETTINGS])
    trust = _TRUST_IN_THE_EVIDENCE * math.sqrt(_USUAL_ROWS / len(sample))
    fitted, log_weights = {}, []
    for name, seat in seats.items():
        projection = seat.project(seen[seat.view], warp(y))
        rows = projection(seen[seat.view])
        bend = Belief(seat.share_of_the_bend * float(warp.bend), seat.spread_of_the_bend)
        model = warp, ProcessPrior(bend=bend), seat.by_column
        settings, evidence = Posterior(rows[sample], y[sample], units[sample], *model).peak()
        fitted[name] = projection, rows, model, settings
        log_weights.append(seat.favour + trust * evidence)
    weights = softmax(log_weights)
    weights[weights < _SMALLEST_WEIGHT] = 0
    members = {}
    for name, weight in zip(seats, weights / weights.sum(), strict=True):
        if weight:
            projection, rows, model, settings = fitted[name]
            process = Posterior(rows, y, units, *model).process(settings)
            members[name] = ProcessMember(seats[name].view, projection, process, float(weight))
    return Panel(members)
