"""Cascading periodic spectral ergodicity (cPSE), a complexity measure from trained weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from scipy.linalg import svdvals
from torch import nn

from skuq._utils.constraints import check_argument, one_of
from skuq.metrics.uncertainty import unwrap
from skuq.nn.kernel import KernelHead
from skuq.nn.stochastic import Flipout
from skuq.plot import CPSEDisplay

_N_BINS = 10
_EPSILON = 1e-9
_FEWEST_LAYERS = 3


@dataclass(frozen=True)
class CPSEResult:
    """What :func:`cpse` returns.

    Attributes
    ----------
    value : float
        The cPSE; for an ensemble, the mean of its members'. Lower means more complex.
    distances : ndarray of shape (n_layers - 2,)
        The distance at each depth; for an ensemble, the members' geometric mean.
    member_values : ndarray of shape (n_members,)
        Each network's own value.
    """

    value: float
    distances: np.ndarray
    member_values: np.ndarray

    def plot(self, ax: Axes | None = None, *, name: str | None = None) -> CPSEDisplay:
        """Draw the distances by depth.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        name : str, default=None
            The legend's label.

        Returns
        -------
        CPSEDisplay
            The drawn display.
        """
        return CPSEDisplay(self, name).plot(ax)


def cpse(model: Any, *, spectrum: str = "eigenvalues") -> CPSEResult:
    """Measure how much each further layer changes a network's pooled weight spectrum.

    :doc:`/diagnostics` says how little evidence there is for it.

    Parameters
    ----------
    model : fitted skuq estimator, torch.nn.Module or sequence of matrices
        It needs at least three weight matrices with no side of 1.
    spectrum : {"eigenvalues", "squared"}, default="eigenvalues"
        The eigenvalues of ``W @ W.T``, or their squares, which the ``bristol`` package takes
        for torch models.

    Returns
    -------
    CPSEResult
        With ``value``, ``distances``, ``member_values`` and ``plot``.

    Notes
    -----
    1. Take each of the L weights with two or more dimensions as a matrix W of (outputs, the rest),
       skipping those with a side of 1. Stochastic layers give their mean weight, and DUQ its
       projection.
    2. A layer's spectrum is the eigenvalues of W Wᵀ, largest first, repeated up to the longest
       spectrum's length N.
    3. h(j) counts layer j in 10 equal bins over its own range. H(l) counts layers 1 to l pooled,
       over their pooled range, divided by l. So the bins do not line up.
    4. Per bin, Ω(l) is the sum over j ≤ l of (h(j) − H(l))² / (l N).
    5. D(l) is the sum over the bins of (Ω(l) − Ω(l+1)) log₂((Ω(l) + ε) / (Ω(l+1) + ε)), with
       ε = 10⁻⁹, for l = 1 to L − 2.
    6. cPSE is the mean of log₁₀ D(l). Ω(1) is always 0, so D(1) depends on ε and is large, which
       lowers the mean for a deeper network.

    References
    ----------
    Süzen, Cerdà and Weber, "Periodic Spectral Ergodicity: A Complexity Measure for Deep
    Neural Networks and Neural Architecture Search", arXiv:1911.07831.

    Examples
    --------
    >>> import numpy as np
    >>> from skuq.diagnostics import cpse
    >>> matrices = np.random.RandomState(42).normal(size=(10, 64, 64))
    >>> round(cpse(matrices).value, 6)
    -1.481466
    """
    check_argument("cpse", "spectrum", spectrum, one_of("eigenvalues", "squared"))
    power = 2 if spectrum == "eigenvalues" else 4
    logs = np.log10([_distances(_spectra(weights, power)) for weights in _networks(model)])
    return CPSEResult(float(logs.mean()), 10 ** logs.mean(axis=0), logs.mean(axis=1))


def _networks(model: Any) -> list[Sequence[Any]]:
    if isinstance(model, nn.Module):
        return [_weights(model)]
    if not hasattr(model, "fit"):
        return [model]
    estimator = unwrap(model)[1]
    if not hasattr(estimator, "net_"):
        raise TypeError(f"{type(estimator).__name__} is no skuq estimator; pass its matrices.")
    return [_weights(network) for network in estimator.net_.module_.networks]


def _weights(module: nn.Module) -> list[torch.Tensor]:
    """Return every parameter but those that are no layer's weight: spreads and centroids."""
    other = {id(layer.spread) for layer in module.modules() if isinstance(layer, Flipout)}
    other |= {id(layer.centroids) for layer in module.modules() if isinstance(layer, KernelHead)}
    return [weight for weight in module.parameters() if id(weight) not in other]


def _spectra(weights: Sequence[Any], power: int) -> list[np.ndarray]:
    spectra = []
    for weight in weights:
        values = weight.detach().cpu().double() if torch.is_tensor(weight) else weight
        array = np.asarray(values, dtype=np.float64)
        if array.ndim >= 2 and 1 < len(array) < array.size:
            # Largest first: the order of the neurons then cannot decide what is repeated.
            found = svdvals(array.reshape(len(array), -1)) ** power
            spectra.append(np.pad(found, (0, len(array) - len(found))))
    if len(spectra) < _FEWEST_LAYERS:
        raise ValueError(
            f"cPSE needs at least {_FEWEST_LAYERS} weight matrices with no side of 1, but there "
            f"are {len(spectra)}. Use a deeper network."
        )
    return spectra


def _distances(spectra: list[np.ndarray]) -> np.ndarray:
    length = max(map(len, spectra))
    repeated = np.array([np.resize(each, length) for each in spectra])
    counts = np.array([_count(each) for each in repeated])
    depths = range(1, len(spectra))
    omega = np.array(
        [np.mean((counts[:n] - _count(repeated[:n]) / n) ** 2, axis=0) / length for n in depths]
    )
    distances = (np.diff(omega, axis=0) * np.diff(np.log2(omega + _EPSILON), axis=0)).sum(axis=1)
    if not distances.all():
        raise ValueError(
            f"cPSE is undefined: layers {distances.argmin() + 1} and {distances.argmin() + 2} "
            "have the same spectral histogram, so their distance has no logarithm."
        )
    return distances


def _count(values: np.ndarray) -> np.ndarray:
    # Rounding alone would otherwise spread an orthogonal layer's equal values over the bins.
    if np.ptp(values) <= 1e-6 * values.max():
        values = np.zeros_like(values)
    return np.histogram(values, _N_BINS)[0]
