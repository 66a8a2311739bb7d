"""How far a row lies beyond the rows that a regressor learned from.

It is measured on the input, since a network's features may fold strange rows onto familiar ones.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skuq._utils.parts import part
from skuq._utils.scales import distance_scaling
from skuq.nn.scaling import channels_first

_MOST_ROWS = 1000
# Finer thumbnails bury a change of the whole image in the differences between any two.
_THUMBNAIL_SIDES = 1, 2, 4
_VALUES_PER_CHUNK = 2**20
# This share of the training rows lie within the usual gap of another one.
_SHARE_WITHIN_REACH = 0.9
_GAP_OF_COPIES = 1e-5
# At the default slope, a 90% interval then reaches back to the targets that were seen.
_WEIGHT_OF_OVERSHOOT = 1 / 3


@part
class Widening:
    """Scaled training rows, the usual gap from one to the nearest other, and the targets' range."""

    rows: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    usual_gap: float
    lowest: float
    highest: float
    slope: float

    def deviation_function(self, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
        """Return a function from raw rows and their standardised predictions to a deviation."""
        rows, centre, gain = (
            torch.tensor(each, dtype=torch.float64, device=device)
            for each in (self.rows, self.centre, self.gain)
        )
        lengths = rows.square().sum(1)

        def deviation(X: Tensor, prediction: Tensor) -> Tensor:
            scaled = (_as_table(X) - centre) * gain
            squares = torch.addmm(lengths, scaled, rows.T, alpha=-2).amin(1)
            gap = (squares + scaled.square().sum(1)).clamp(min=0).sqrt() - self.usual_gap
            # A network can run wild on a row that looks ordinary.
            overshoot = (prediction - prediction.clamp(self.lowest, self.highest)).abs()
            return self.slope * (gap.clamp(min=0) + _WEIGHT_OF_OVERSHOOT * overshoot)

        return deviation


def fit_widening(X: Tensor, y: Tensor, slope: float) -> Widening:
    """Scale the columns so that a distance of 1 is one deviation along all of them at once."""
    chosen = torch.randperm(len(X), device=X.device)[:_MOST_ROWS]
    chunks = chosen.split(max(1, _VALUES_PER_CHUNK // X[0].numel()))
    table = torch.cat([_as_table(X[chunk]).cpu() for chunk in chunks])
    centre, gain = (
        torch.from_numpy(each).to(table.device) for each in distance_scaling(table.cpu().numpy())
    )
    gain *= _column_shares((table - centre) * gain, y[chosen].cpu().double()).sqrt()
    rows = (table - centre) * gain
    gaps = torch.cdist(rows, rows)
    nearest = gaps.masked_fill_(gaps < _GAP_OF_COPIES, math.inf).amin(1).nan_to_num(posinf=0)
    return Widening(
        rows=rows.float().numpy(),
        centre=centre.numpy(),
        gain=gain.numpy(),
        usual_gap=float(nearest.quantile(_SHARE_WITHIN_REACH)),
        lowest=float(y.min()),
        highest=float(y.max()),
        slope=slope,
    )


def _column_shares(scaled: Tensor, y: Tensor) -> Tensor:
    """Share out half the weight evenly, and half by how closely a column follows the target."""
    # The fourth power keeps many chance correlations from outweighing one real one.
    relevance = (y @ scaled) ** 4
    even = torch.full_like(relevance, 1 / len(relevance))
    return (even + relevance / relevance.sum()) / 2 if relevance.any() else even


def _as_table(X: Tensor) -> Tensor:
    if X.ndim == 2:
        return X.double()
    images = channels_first(X).double()
    return torch.cat([F.adaptive_avg_pool2d(images, n).flatten(1) for n in _THUMBNAIL_SIDES], 1)
