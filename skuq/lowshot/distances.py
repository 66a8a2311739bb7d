"""Distances from a member's training rows, in its features and in the input itself."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.covariance import ledoit_wolf
from torch import Tensor

from skuq.nn.scaling import column_scaling
from skuq.nn.shortcuts import cache_sized_batches

N_FILTERS = 32
_PIXELS_AT_ONCE = 2**15
# In units of the standardised input. They keep logarithms of duplicates and blanks finite.
_SMALLEST_DISTANCE = 1e-2
_SMALLEST_RESPONSE = 1e-3
_SMALLEST_COSINE = 0.05
_RELATIVE_RIDGE, _SMALLEST_RIDGE = 1e-2, 1e-6


class FeatureNeighbours:
    """Compare features by their angle about the training rows' mean."""

    def __init__(self, reference: Tensor) -> None:
        reference = reference.double()
        self.centre = reference.mean(0)
        self.radius = (reference - self.centre).norm(dim=1).max()
        self.directions = F.normalize(reference - self.centre)

    def __call__(self, features: Tensor, ignore: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the cosine distance to the nearest row, and a familiarity from 0 to 1."""
        centred = features - self.centre
        cosines = F.normalize(centred) @ self.directions.T
        nearest = (cosines if ignore is None else cosines.masked_fill(ignore, -1)).amax(1)
        # Logits grow with the distance from the data, so familiarity must fall faster.
        within_reach = (self.radius / centred.norm(dim=1).clamp(min=1e-30)).clamp(max=1)
        return 1 - nearest, nearest.clamp(min=_SMALLEST_COSINE).sqrt() * within_reach**2


def fit_neighbours(rows: Tensor) -> Tensor:
    """Return the columns' centres and gains, stacked on the rows scaled by them."""
    centre, gain = column_scaling(rows)
    # The networks ignore a constant column, but a change in it is news.
    gain = torch.where(gain == 0, 1 / centre.abs().clamp(min=1), gain)
    return torch.vstack([centre, gain, (rows - centre) * gain])


def log_nearest_distance(rows: Tensor, neighbours: Tensor, ignore: Tensor | None = None) -> Tensor:
    """Return the logarithm of each raw row's scaled distance to the nearest neighbour."""
    scaled = (rows - neighbours[0]) * neighbours[1]
    distances = torch.cdist(scaled, neighbours[2:], compute_mode="use_mm_for_euclid_dist")
    if ignore is not None:
        distances = distances.masked_fill(ignore, torch.inf)
    return (distances.amin(1).square() + _SMALLEST_DISTANCE**2).log() / 2


def random_filters(n_channels: int) -> Tensor:
    """Draw 3x3 filters of unit length that ignore flat colour."""
    filters = torch.randn(N_FILTERS, n_channels, 3, 3, dtype=torch.float32)
    filters -= filters.mean((2, 3), keepdim=True)
    return F.normalize(filters.flatten(1)).view_as(filters)


def texture(images: Tensor, filters: Tensor) -> Tensor:
    """Return the logarithms of each filter's root-mean-square and mean absolute response."""
    if min(images.shape[2:]) < 3:
        images = F.pad(images, (1, 1, 1, 1), mode="replicate")
    parts = []
    for batch in cache_sized_batches(images, _PIXELS_AT_ONCE):
        responses = F.conv2d(batch, filters).flatten(2)
        root_mean_square = responses.norm(dim=2) / responses.shape[2] ** 0.5
        parts.append(torch.cat([root_mean_square, responses.abs_().mean(2)], dim=1))
    return (torch.cat(parts).double() + _SMALLEST_RESPONSE).log()


def fit_whitening(rows: Tensor, correlated: bool) -> Tensor:
    """Return the rows' mean, stacked on a matrix that whitens their Ledoit-Wolf covariance."""
    values = rows.cpu().numpy()
    covariance = ledoit_wolf(values)[0] if correlated else np.eye(values.shape[1])
    # Ledoit-Wolf shrinks nothing if the rows are copies of one or two.
    ridge = _RELATIVE_RIDGE * covariance.diagonal().mean() + _SMALLEST_RIDGE
    factor = np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))
    return rows.new_tensor(np.vstack([values.mean(axis=0), np.linalg.inv(factor).T]))


def log_mahalanobis(rows: Tensor, whitening: Tensor) -> Tensor:
    """Return the logarithm of each row's Mahalanobis distance."""
    return (((rows - whitening[0]) @ whitening[1:]).norm(dim=1) + _SMALLEST_DISTANCE).log()
