"""A last layer's Hessian, and the Gaussian posterior that it gives with a prior.

The Hessian is a sum over the rows of (curvature in the outputs) ⊗ (features ⊗ features). It is
zero outside the features' span, so all work is done inside: few rows make a wide layer cheap.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skuq.nn.variance import OutputVariance


class Curvature(NamedTuple):
    """A Hessian's eigenvalues, (outputs, span), and the ways out of its eigenbasis."""

    values: Tensor
    rotate: Callable[[Tensor], Tensor]
    # Given other eigenvalues, each output's own diagonal block as a sum over axes: the axes,
    # (span, axes), and their weights, (axes, outputs).
    diagonal_blocks: Callable[[Tensor], tuple[Tensor, Tensor]]


def feature_span(features: Tensor) -> Tensor:
    """Return the principal axes, (features, span). Curvatures take coordinates along these."""
    return torch.linalg.svd(features, full_matrices=False).Vh.T


def full_curvature(coordinates: Tensor, proba: Tensor) -> Curvature:
    """Return the exact Hessian of the summed cross-entropy."""
    weighted = (proba[:, :, None] * coordinates[:, None]).flatten(1)
    blocks = (coordinates.T @ weighted).split(coordinates.shape[1], dim=1)
    values, vectors = torch.linalg.eigh(torch.block_diag(*blocks) - weighted.T @ weighted)

    def diagonal_blocks(new_values: Tensor) -> tuple[Tensor, Tensor]:
        own = vectors.unflatten(0, (len(blocks), -1))
        weights, axes = torch.linalg.eigh((own * new_values.flatten()) @ own.mT)
        return torch.cat(axes.unbind(), dim=1), torch.block_diag(*weights).T

    return Curvature(
        values.clamp(min=0).view(len(blocks), -1),
        lambda noise: (noise.flatten(1) @ vectors.T).view_as(noise),
        diagonal_blocks,
    )


def kronecker_curvature(coordinates: Tensor, proba: Tensor) -> Curvature:
    """Give every row the mean curvature in the outputs, which makes the Hessian a product."""
    values, vectors = torch.linalg.eigh(proba.mean(0).diag() - proba.T @ proba / len(proba))
    products = values.clamp(min=0).outer(coordinates.square().sum(0))
    return Curvature(
        products,
        lambda noise: vectors @ noise,
        lambda new_values: _along_the_span(vectors.square() @ new_values),
    )


def gaussian_curvature(coordinates: Tensor) -> Curvature:
    """Return the Hessian under Gaussian noise of variance 1, which all outputs share."""
    values = coordinates.square().sum(0, keepdim=True)
    return Curvature(values, lambda noise: noise, _along_the_span)


def _along_the_span(diagonals: Tensor) -> tuple[Tensor, Tensor]:
    return torch.eye(diagonals.shape[1]).to(diagonals), diagonals.T


def output_variance(span: Tensor, curvature: Curvature, precision: float) -> OutputVariance:
    """Return each output's variance under the covariance ``inv(Hessian + precision)``."""
    axes, shares = curvature.diagonal_blocks(curvature.values / (curvature.values + precision))
    return OutputVariance((span @ axes).cpu().numpy(), shares.cpu().numpy(), precision)


def paired_noise(n_draws: int, like: Tensor) -> Tensor:
    """Return standard normal draws in opposite pairs, so that their mean is exactly zero."""
    half = like.new_empty(n_draws // 2, *like.shape).normal_()
    return torch.cat([half, -half, like.new_zeros(n_draws % 2, *like.shape)])


def draw_weights(
    mode: Tensor, span: Tensor, curvature: Curvature, precision: float, n_draws: int
) -> Tensor:
    """Return (draws, outputs, features) with the covariance ``inv(Hessian + precision)``."""
    noise = paired_noise(n_draws, mode)
    inside = noise @ span
    narrowed = curvature.rotate(inside * (curvature.values + precision).rsqrt())
    return mode + noise / precision**0.5 + (narrowed - inside / precision**0.5) @ span.T


def draw_class_by_class(mode: Tensor, features: Tensor, proba: Tensor, n_draws: int) -> Tensor:
    """Draw under a standard normal prior, with only each class's own block of the Hessian."""
    span, noise = feature_span(features), paired_noise(n_draws, mode)
    coordinates, inside = features @ span, noise @ span
    for own_noise, own_proba in zip(inside.unbind(1), proba.T, strict=True):
        precision = (coordinates.T * own_proba * (1 - own_proba)) @ coordinates
        precision.diagonal().add_(1)
        factor = torch.linalg.cholesky(precision)
        own_noise -= torch.linalg.solve_triangular(factor, own_noise, upper=False, left=False)
    return mode + noise - inside @ span.T
