"""A Gaussian process on a warped target, with its settings at their most probable values.

The kernel adds a Matérn 3/2 part, a straight line and a smooth curve in each column.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from skuq._utils.parts import part
from skuq.committee.priors import ProcessPrior
from skuq.committee.warps import Warp, bend_limits

# A column's curve is a sum of bumps at these places, in deviations from its centre.
_BUMPS = np.linspace(-2, 2, 5)
# In units of the warped target's variance.
_SMALLEST_NOISE, _SMALLEST_SPREAD = 1e-5, 1e-9
_MOST_DEVIATIONS = 7
_BEND_STEP = 1e-3
_N_SHARED = 7
# Newton's method seeks the settings, which have a standard Gaussian prior.
_MOST_STEPS = 30
# In nats: a step that promises less is taken on trust, and is the last.
_SMALLEST_GAIN = 0.3
# In deviations of the prior.
_LONGEST_STEP = 1.5


class Expansion(NamedTuple):
    """A loss near some settings. Its curvature is ``I + roots.T @ roots``."""

    loss: float
    slope: np.ndarray
    roots: np.ndarray


@part
class Kernel:
    """The covariance between rows, apart from their noise."""

    amplitude: float
    sharpness: np.ndarray
    # The variances of the coefficients of the columns, and then of their bumps.
    variances: np.ndarray

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        covariance = self.matern(first, second)[0]
        covariance += (self.features(first) * self.variances) @ self.features(second).T
        covariance += 1
        return covariance

    def matern(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Matérn part, and its exponential factor."""
        distances = _distances(first, second, self.sharpness)
        decay = np.exp(-distances)
        decay *= self.amplitude
        distances += 1
        distances *= decay
        return distances, decay

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.square(self.features(rows)) @ self.variances + self.amplitude + 1

    def features(self, rows: np.ndarray) -> np.ndarray:
        return _features(rows, has_curves=len(self.variances) > rows.shape[1])


def _features(rows: np.ndarray, has_curves: bool) -> np.ndarray:
    if not has_curves:
        return rows
    bumps = np.exp(-np.square(rows[:, None] - _BUMPS[:, None]))
    return np.hstack([rows, bumps.reshape(len(rows), -1)])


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

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        """Return that of the rows' standardised targets, apart from their noise."""
        whitened = self.kernel(rows, self.references) @ self.whitening.T
        return self.kernel(rows, rows) - whitened @ whitened.T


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
        self.usual, spreads = np.array(prior[:_N_SHARED]).T
        relevances = [prior.relevance, prior.own_relevance, prior.own_relevance]
        self.spreads = np.append(spreads, np.repeat(relevances, rows.shape[1] * by_column))
        self.n_settings = len(self.spreads)

    def peak(self, start: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """Return the most probable settings, and their log probability up to a constant."""
        settings, loss = descend(self.expand, np.zeros(self.n_settings) if start is None else start)
        return settings, -loss

    def process(self, settings: np.ndarray) -> Process:
        """Return the process of these rows, under settings that may come from others."""
        kernel, noise, unit, bend = self._unpack(settings)
        warp = self.warp.bent(bend)
        warped = warp(self.y)
        centre, spread = float(warped.mean()), max(float(warped.std()), _SMALLEST_SPREAD)
        whitening = self._whitening(kernel, kernel.matern(self.rows, self.rows)[0], noise, unit)
        coefficients = whitening.T @ (whitening @ (warped - centre)) / spread
        return Process(
            kernel, self.rows, coefficients, whitening, noise + unit, warp, centre, spread
        )

    def expand(self, settings: np.ndarray) -> Expansion:
        """Return the negative log probability, up to a constant, with its slope and curvature.

        The curvature is the average information of Gilmour, Thompson and Cullis (1995), which
        needs only what each setting's change of the covariance does to the coefficients.
        """
        kernel, noise, unit, bend = self._unpack(settings)
        rows, features, (count, width) = self.rows, self.features, self.rows.shape
        matern, decay = kernel.matern(rows, rows)
        whitening = self._whitening(kernel, matern, noise, unit)
        targets, stretch = self._standardised(bend + _BEND_STEP * np.array([-1, 0, 1]))
        whitened = targets @ whitening.T
        losses = np.square(whitened).sum(axis=1) / 2 - stretch
        coefficients = whitened[1] @ whitening

        # Each setting's change of the covariance: times the coefficients, and then, in a last
        # row, the trace of its product with the inverse. Of that, one triangle is enough.
        triangle = lapack.dlauum(whitening, lower=True)[0].T
        triangle.flat[:: count + 1] /= 2
        by_feature = np.empty((count + 1, features.shape[1]))
        np.multiply(features, coefficients @ features, out=by_feature[:-1])
        by_feature[-1] = 2 * np.einsum("ij,ij->j", triangle @ features, features)
        by_feature *= kernel.variances
        line = by_feature[:, :width]
        curve = by_feature[:, width:].reshape(count + 1, -1, width).sum(axis=1)
        by_sharpness = _times_squared_gaps(decay, rows, coefficients, triangle)
        by_sharpness *= -1.5 * kernel.sharpness
        changes = np.zeros((count + 1, self.n_settings))
        changes[:-1, 0], changes[-1, 0] = matern @ coefficients, 2 * np.vdot(triangle, matern)
        changes[:, 1], changes[:, 2] = line.sum(axis=1), curve.sum(axis=1)
        changes[:, 3] = by_sharpness.sum(axis=1)
        changes[:-1, 4], changes[-1, 4] = coefficients, 2 * triangle.trace()
        changes[:, 4] *= noise - _SMALLEST_NOISE
        if self.same_unit is not None:
            changes[:-1, 5] = unit * (self.same_unit @ coefficients)
            changes[-1, 5] = 2 * unit * triangle[self.same_unit].sum()
        if self.by_column:
            changes[:, _N_SHARED:] = np.hstack([by_sharpness + line + curve, line, curve])
        slope = (changes[-1] - coefficients @ changes[:-1]) / 2

        # The bend changes the targets and not the covariance. The last row is now its own.
        roots = np.zeros_like(changes)
        roots[:-1] = whitening @ changes[:-1] / math.sqrt(2)
        if bend not in self.limits:
            slope[6] = (losses[2] - losses[0]) / (2 * _BEND_STEP)
            roots[:-1, 6] = (whitened[0] - whitened[2]) / (2 * _BEND_STEP) / math.sqrt(2)
            curvature = (losses[0] - 2 * losses[1] + losses[2]) / _BEND_STEP**2
            roots[-1, 6] = math.sqrt(max(0, curvature - roots[:, 6] @ roots[:, 6]))
        spreads = self.spreads * (np.abs(settings) < _MOST_DEVIATIONS)
        loss = losses[1] - np.log(whitening.diagonal()).sum() + settings @ settings / 2
        return Expansion(float(loss), spreads * slope + settings, spreads * roots)

    def _unpack(self, settings: np.ndarray) -> tuple[Kernel, float, float, float]:
        shifts = self.spreads * settings.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        (*logs, bend), width = self.usual + shifts[:_N_SHARED], self.rows.shape[1]
        matern, line, curve, sharpness, noise, unit = map(math.exp, logs)
        if self.by_column:
            shared, *own = np.exp(shifts[_N_SHARED:].reshape(3, -1))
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

    def _whitening(
        self, kernel: Kernel, matern: np.ndarray, noise: float, unit: float
    ) -> np.ndarray:
        """Return the inverse of the Cholesky factor of the rows' covariance."""
        scaled = self.features * np.sqrt(kernel.variances)
        # LAPACK takes a transpose without a copy, and needs only the lower triangle.
        covariance = blas.dsyrk(1, scaled.T, 1, (matern + 1).T, 1, lower=True, overwrite_c=True)
        # The second term outweighs rounding, however large a search makes the kernel.
        covariance.flat[:: len(covariance) + 1] += noise + 1e-11 * covariance.diagonal()
        if self.same_unit is not None:
            covariance += unit * self.same_unit
        factor, failed = lapack.dpotrf(covariance, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("A Gaussian process's covariance is not positive definite.")
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]

    def _standardised(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets under each bend, and the logarithm of that map's Jacobian."""
        (warped, stretch), count = self.warp.under_bends(self.y, bends), len(self.y)
        warped -= warped.sum(axis=1, keepdims=True) / count
        spread = np.sqrt(np.square(warped).sum(axis=1) / count) + _SMALLEST_SPREAD
        return warped / spread[:, None], stretch - count * np.log(spread)


def _times_squared_gaps(
    decay: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, triangle: np.ndarray
) -> np.ndarray:
    """Weigh the decay by each column's squared gaps; return products as ``expand`` needs them."""
    squares, found = np.square(rows), np.empty((len(rows) + 1, rows.shape[1]))
    weighed = coefficients[:, None]
    found[:-1] = squares * (decay @ weighed) + decay @ (weighed * squares)
    found[:-1] -= 2 * rows * (decay @ (weighed * rows))
    decay *= triangle
    found[-1] = 2 * (decay.sum(axis=0) + decay.sum(axis=1)) @ squares
    found[-1] -= 4 * np.einsum("ij,ij->j", decay @ rows, rows)
    return found


def descend(
    expand: Callable[[np.ndarray], Expansion], settings: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the settings of the least loss near these, and that loss."""
    here, damping = expand(settings), 1.0
    for _ in range(_MOST_STEPS):
        step = _step(here, damping)
        step *= _LONGEST_STEP / max(_LONGEST_STEP, np.abs(step).max())
        gain = -float(here.slope @ step) / 2
        if gain < _SMALLEST_GAIN:
            return settings + step, here.loss - gain
        there = expand(settings + step)
        kept_promise = here.loss - there.loss > gain / 3
        damping = max(1, damping / 2) if kept_promise else damping * 3
        if there.loss < here.loss:
            settings, here = settings + step, there
    return settings, here.loss


def _step(at: Expansion, damping: float) -> np.ndarray:
    """Solve in the space of the settings or, by Woodbury's identity, in a smaller one."""
    roots = at.roots
    if roots.shape[1] <= len(roots):
        return -_solve(roots.T @ roots, damping, at.slope)
    return (_solve(roots @ roots.T, damping, roots @ at.slope) @ roots - at.slope) / damping


def _solve(square: np.ndarray, damping: float, wanted: np.ndarray) -> np.ndarray:
    square.flat[:: len(square) + 1] += damping
    return lapack.dposv(square.T, wanted, overwrite_a=True)[1]
