"""A Gaussian process on a warped target, with its settings at their most probable values.

The kernel adds a Matérn 3/2 part, a straight line and a smooth curve in each column.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from skuq._utils.decay import exponential_decay
from skuq._utils.parts import part
from skuq.heldout.forecasting import Belief
from skuq.heldout.warps import Warp, bend_limits

# A column's curve is a sum of bumps at these places, in deviations from its centre.
_BUMPS = np.linspace(-2, 2, 5)
# In units of the warped target's variance.
_SMALLEST_NOISE, _SMALLEST_SPREAD = 1e-5, 1e-9
_MOST_STEPS, _TOLERANCE = 60, 1e-4
_MOST_DEVIATIONS = 7
_BEND_STEP = 1e-3


class ProcessPrior(NamedTuple):
    """Beliefs in the logarithms of the kernel's settings, and in the target's bend."""

    matern: Belief = Belief(-1, 1.2)
    line: Belief = Belief(-1, 1.2)
    curve: Belief = Belief(-1.5, 1.2)
    # The Matérn part's inverse squared length, over all columns together.
    sharpness: Belief = Belief(-0.7, 0.7)
    noise: Belief = Belief(-2, 1.5)
    # What the rows of one unit have in common, and a new unit does not share.
    unit: Belief = Belief(-2, 1.5)
    bend: Belief = Belief(0, 0.7)
    # How far one column's weight may stray from the rest: in all parts, and in one part.
    relevance: float = 1.3
    own_relevance: float = 0.6


_N_SHARED = 7


@part
class Kernel:
    """The covariance between rows, apart from their noise."""

    amplitude: float
    sharpness: np.ndarray
    # The variances of the coefficients of the columns, and then of their bumps.
    variances: np.ndarray

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        distances = _distances(first, second, self.sharpness)
        covariance = (self.features(first) * self.variances) @ self.features(second).T
        covariance += 1
        return covariance + self.amplitude * (1 + distances) * exponential_decay(distances)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.square(self.features(rows)) @ self.variances + self.amplitude + 1

    def features(self, rows: np.ndarray) -> np.ndarray:
        return _features(rows, has_curves=len(self.variances) > rows.shape[1])


def _features(rows: np.ndarray, has_curves: bool) -> np.ndarray:
    if not has_curves:
        return rows
    return np.hstack([rows, *(exponential_decay(np.square(rows - place)) for place in _BUMPS)])


def _distances(first: np.ndarray, second: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """Return the distances, in the unit of the Matérn 3/2 kernel."""
    squares = (first * (-6 * sharpness)) @ second.T
    squares += 3 * (np.square(first) @ sharpness)[:, None]
    squares += 3 * (np.square(second) @ sharpness)
    return np.sqrt(squares.clip(0, out=squares), out=squares)


@part
class Process:
    """A Gaussian process that has seen its rows."""

    kernel: Kernel
    references: np.ndarray
    coefficients: np.ndarray
    # The inverse of the Cholesky factor of the references' covariance.
    whitening: np.ndarray
    noise: float
    warp: Warp
    centre: float
    spread: float

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target at -1, 0 and 1 deviations, and the share of variance that is noise."""
        covariance = self.kernel(rows, self.references)
        whitened = covariance @ self.whitening.T
        doubt = self.kernel.diagonal(rows) - np.einsum("ij,ij->i", whitened, whitened)
        variance = doubt.clip(0) + self.noise
        warped = covariance @ self.coefficients + np.outer([-1, 0, 1], np.sqrt(variance))
        return self.warp.inverse(self.centre + self.spread * warped), self.noise / variance


class Posterior:
    """The probability of the settings, given some rows.

    Settings are counted in deviations from their priors: the shared ones, and then each column's
    relevance to all parts, to the line and to the curve. Without ``by_column``, all columns count
    alike and have no curves.
    """

    def __init__(
        self,
        rows: np.ndarray,
        y: np.ndarray,
        units: np.ndarray,
        warp: Warp,
        prior: ProcessPrior,
        by_column: bool,
    ) -> None:
        self.rows, self.y, self.warp, self.by_column = rows, y, warp, by_column
        self.features = _features(rows, by_column)
        self.limits = [float(each) for each in bend_limits(y)]
        self.same_unit = units[:, None] == units if len(set(units)) < len(units) else None
        self.usual, self.spreads = np.array(prior[:_N_SHARED]).T
        self.relevances = np.array([prior.relevance, prior.own_relevance, prior.own_relevance])
        self.n_settings = _N_SHARED + 3 * rows.shape[1] * by_column

    def peak(self) -> tuple[np.ndarray, float]:
        """Return the most probable settings, and their log probability up to a constant."""
        found = minimize(
            self.loss_and_slope,
            np.zeros(self.n_settings),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _MOST_STEPS, "ftol": _TOLERANCE},
        )
        return found.x, -float(found.fun)

    def process(self, settings: np.ndarray) -> Process:
        """Return the process of these rows, under settings that may come from others."""
        kernel, noise, unit, bend = self._unpack(settings)
        warp = self.warp.bent(bend)
        warped = warp(self.y)
        centre, spread = float(warped.mean()), max(float(warped.std()), _SMALLEST_SPREAD)
        factor = self._factor(kernel(self.rows, self.rows), noise, unit)
        whitening = lapack.dtrtri(factor, lower=True)[0]
        coefficients = whitening.T @ (whitening @ (warped - centre)) / spread
        return Process(
            kernel, self.rows, coefficients, whitening, noise + unit, warp, centre, spread
        )

    def loss_and_slope(self, settings: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log probability, up to a constant, and its gradient."""
        kernel, noise, unit, bend = self._unpack(settings)
        rows, features, width = self.rows, self.features, self.rows.shape[1]
        distances = _distances(rows, rows, kernel.sharpness)
        decay = kernel.amplitude * exponential_decay(distances)
        matern = decay * (1 + distances)
        factor = self._factor((features * kernel.variances) @ features.T + matern + 1, noise, unit)
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        targets, stretch = self._standardised(bend + _BEND_STEP * np.array([-1, 0, 1]))
        coefficients = inverse @ targets[:, 1]
        loss = targets[:, 1] @ coefficients / 2 + np.log(factor.diagonal()).sum() - stretch[1]

        # The loss's slope in each cell of the covariance.
        pull = (inverse - np.outer(coefficients, coefficients)) / 2
        by_feature = np.einsum("ij,ij->j", pull @ features, features) * kernel.variances
        line, curve = by_feature[:width], by_feature[width:].reshape(-1, width).sum(axis=0)
        decay *= pull
        by_sharpness = np.einsum("ij,ij->j", decay @ rows - decay.sum(axis=1)[:, None] * rows, rows)
        by_sharpness *= 3 * kernel.sharpness
        by_bend = coefficients @ (targets[:, 2] - targets[:, 0]) - (stretch[2] - stretch[0])
        shared = [
            np.vdot(pull, matern),
            line.sum(),
            curve.sum(),
            by_sharpness.sum(),
            pull.trace() * (noise - _SMALLEST_NOISE),
            0 if self.same_unit is None else pull[self.same_unit].sum() * unit,
            by_bend / (2 * _BEND_STEP) * (bend not in self.limits),
        ]
        slope = self.spreads * shared
        if self.by_column:
            by_column = self.relevances[:, None] * [by_sharpness + line + curve, line, curve]
            slope = np.append(slope, by_column)
        slope *= np.abs(settings) < _MOST_DEVIATIONS
        return loss + settings @ settings / 2, slope + settings

    def _unpack(self, settings: np.ndarray) -> tuple[Kernel, float, float, float]:
        settings, width = settings.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), self.rows.shape[1]
        *logs, bend = self.usual + self.spreads * settings[:_N_SHARED]
        matern, line, curve, sharpness, noise, unit = map(math.exp, logs)
        if self.by_column:
            shared, *own = np.exp(self.relevances[:, None] * settings[_N_SHARED:].reshape(3, -1))
            shared /= width
            curves = [curve * shared * own[1]] * len(_BUMPS)
            variances = np.concatenate([line * shared * own[0], *curves])
        else:
            shared = np.full(width, 1 / width)
            variances = line * shared
        return (
            Kernel(matern, sharpness * shared, variances),
            noise + _SMALLEST_NOISE,
            0 if self.same_unit is None else unit,
            min(max(bend, self.limits[0]), self.limits[1]),
        )

    def _factor(self, covariance: np.ndarray, noise: float, unit: float) -> np.ndarray:
        # The second term outweighs rounding, however large a search makes the kernel.
        covariance.flat[:: len(covariance) + 1] += noise + 1e-11 * covariance.diagonal()
        if self.same_unit is not None:
            covariance += unit * self.same_unit
        return np.linalg.cholesky(covariance)

    def _standardised(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets under each bend, and the logarithm of that map's Jacobian."""
        warp, y = self.warp.bent(bends), self.y[:, None]
        warped = warp(y)
        warped -= warped.sum(axis=0) / len(y)
        spread = np.sqrt(np.square(warped).sum(axis=0) / len(y)) + _SMALLEST_SPREAD
        return warped / spread, warp.log_slope(y).sum(axis=0) - len(y) * np.log(spread)
