"""Several Gaussian processes of the same rows, each weighed by how well it explains them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skuq._utils.parts import part
from skuq.committee import priors
from skuq.committee.crossfit import Member, OutOfFold, Output, Views
from skuq.committee.members.gaussian_process import Posterior, Process
from skuq.committee.priors import Normal, ProcessPrior
from skuq.committee.views.projections import Projection
from skuq.committee.warps import Warp, fit_warp
from skuq.sample.preparation import Sample

# The search for a kernel's settings takes the cube of the rows, and gains little beyond these.
_MOST_ROWS_FOR_THE_SETTINGS = 300
_SMALLEST_WEIGHT = 0.02
# A process that all the rows give less weight would get none from a fold's rows.
_HOPELESS_WEIGHT = 0.005


class ProcessChoice(NamedTuple):
    """What a process looks at, and what is expected of it."""

    view: str
    project: Callable[[np.ndarray, np.ndarray], Projection]
    # The target's bend is expected at this share of the one that straightens the target itself.
    share_of_the_bend: float
    spread_of_the_bend: float
    by_column: bool = True
    # The logarithm of its weight, before any row is seen.
    favour: float = 0
    prior: ProcessPrior | None = None


@part
class WeightedProcess:
    """A fitted choice."""

    view: str
    projection: Projection
    process: Process
    weight: float


@part
class ProcessMixture:
    """The processes that have any weight, and the warp of the target on which they are mixed."""

    members: dict[str, WeightedProcess]
    warp: Warp

    def output(self, views: Views, by_fold: bool) -> Output:
        """Return the columns of a ``Forecast``."""
        centres, variances, noise_shares = [], [], []
        for member in self.members.values():
            targets, noise_share = member.process(member.projection(views[member.view]))
            low, centre, high = self.warp(targets)
            centres.append(centre)
            variances.append(np.square((high - low) / 2))
            noise_shares.append(noise_share)
        weights = np.array([member.weight for member in self.members.values()])
        centre = weights @ centres
        variance = weights @ (np.square(centres - centre) + variances)
        noise = weights @ np.multiply(variances, noise_shares)
        return Output(np.column_stack([centre, variance, noise]))

    @property
    def weightiest(self) -> WeightedProcess:
        return max(self.members.values(), key=lambda each: each.weight)

    def positions(self, views: Views) -> np.ndarray:
        """Return the rows as the weightiest process sees them."""
        member = self.weightiest
        return member.projection(views[member.view]) * np.sqrt(member.process.kernel.sharpness)


class Peak(NamedTuple):
    """The most probable settings of a process that looks at these columns."""

    columns: np.ndarray
    settings: np.ndarray


@dataclass(frozen=True)
class Processes:
    """The learner of a mixture of all the rows. Each fold's is fitted anew, settings and all."""

    whole: ProcessMixture
    choices: Mapping[str, ProcessChoice]
    # Marks the rows that settled the settings. A fold's search starts where theirs ended.
    is_sampled: np.ndarray
    peaks: Mapping[str, Peak]

    def __call__(self, sample: Sample, of_references: Views) -> tuple[Member, OutOfFold]:
        y, warp = sample.y[sample.references], self.whole.warp
        folds = sample.reference_folds
        choices = {name: self.choices[name] for name in self.peaks}

        @lru_cache(maxsize=1)
        def without(fold: int) -> ProcessMixture:
            rows = folds.learned(fold)
            views = {each.view: of_references[each.view][rows] for each in choices.values()}
            fitted = _fit(
                views, y[rows], folds.units[rows], choices, self.is_sampled[rows], self.peaks
            )
            return ProcessMixture(fitted.whole.members, warp)

        def out_of_fold(views: Views, rows: np.ndarray, fold: int) -> Output:
            learned = y[folds.learned(fold)]
            if np.ptp(learned) > 0:
                return without(fold).output(views, False)
            # Such rows give a process no scale, so the whole table's spread is taken.
            spread = warp(sample.y).var()
            return Output(np.tile([warp(learned[0]), spread, spread], (len(rows), 1)))

        return self.whole, out_of_fold


def mean_warp(members: Mapping[str, WeightedProcess]) -> Warp:
    """Return the warp with the processes' mean bend."""
    bend = sum(each.weight * each.process.warp.bend for each in members.values())
    return next(iter(members.values())).process.warp.bent(bend)


def fit_processes(
    views: Views,
    y: np.ndarray,
    units: np.ndarray,
    choices: Mapping[str, ProcessChoice],
    rng: np.random.RandomState,
) -> Processes:
    """Fit every choice on these rows."""
    return _fit(views, y, units, choices, rng.permutation(len(y)) < _MOST_ROWS_FOR_THE_SETTINGS, {})


def _fit(
    views: Views,
    y: np.ndarray,
    units: np.ndarray,
    choices: Mapping[str, ProcessChoice],
    is_sampled: np.ndarray,
    starts: Mapping[str, Peak],
) -> Processes:
    # One large group can leave a fold next to none of the sample.
    if is_sampled.sum() < _MOST_ROWS_FOR_THE_SETTINGS / 2:
        is_sampled = is_sampled | ((~is_sampled).cumsum() <= _MOST_ROWS_FOR_THE_SETTINGS / 2)
    warp, sample = fit_warp(y), np.flatnonzero(is_sampled)
    trust = priors.Regression.likelihood_power * math.sqrt(20 / len(sample))
    fitted, log_weights = {}, []
    for name, choice in choices.items():
        projection = choice.project(views[choice.view], warp(y))
        rows = projection(views[choice.view])
        bend = Normal(choice.share_of_the_bend * float(warp.bend), choice.spread_of_the_bend)
        model = (
            warp,
            (choice.prior or priors.Regression.kernel)._replace(bend=bend),
            choice.by_column,
        )
        posterior = Posterior(rows[sample], y[sample], units[sample], *model)
        settings, log_likelihood = posterior.peak(_start(starts.get(name), projection, posterior))
        fitted[name] = projection, rows, model, settings
        log_weights.append(choice.favour + trust * log_likelihood)
    weights = softmax(log_weights)
    members, peaks, total = {}, {}, weights[weights >= _SMALLEST_WEIGHT].sum()
    for name, weight in zip(choices, weights, strict=True):
        projection, rows, model, settings = fitted[name]
        if weight >= _HOPELESS_WEIGHT:
            peaks[name] = Peak(projection.columns, settings)
        if weight >= _SMALLEST_WEIGHT:
            process, share = Posterior(rows, y, units, *model).process(settings), weight / total
            members[name] = WeightedProcess(choices[name].view, projection, process, float(share))
    return Processes(ProcessMixture(members, mean_warp(members)), choices, is_sampled, peaks)


def _start(known: Peak | None, projection: Projection, posterior: Posterior) -> np.ndarray | None:
    """Return the known settings, if they speak of the same columns."""
    if known is None or len(known.settings) != posterior.n_settings:
        return None
    return known.settings if np.array_equal(known.columns, projection.columns) else None
