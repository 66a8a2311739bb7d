"""Losses and measures for networks that predict a Dirichlet or a normal-inverse-gamma."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skuq.nn.losses import SMALLEST_VARIANCE, Loss

# Beyond this, a Dirichlet is a point to float64.
_LARGEST_LOG_CONCENTRATION = 30
# The paper's is 1, where the variance is infinite. From 2 on, a Gaussian with the same variance
# has about the same intervals.
_SMALLEST_SHAPE = 2
_FEWEST_OBSERVATIONS = 1e-6


def expected_squared_error(alpha: Tensor, one_hot: Tensor) -> Tensor:
    strength = alpha.sum(1, keepdim=True)
    proba = alpha / strength
    return ((one_hot - proba).square() + proba * (1 - proba) / (strength + 1)).sum(1)


def expected_cross_entropy(alpha: Tensor, one_hot: Tensor) -> Tensor:
    return alpha.sum(1).digamma() - (alpha * one_hot).sum(1).digamma()


RISKS = {"squared_error": expected_squared_error, "cross_entropy": expected_cross_entropy}


def divergence_from_uniform(alpha: Tensor) -> Tensor:
    """Return each row's Kullback-Leibler divergence from the flat Dirichlet."""
    strength = alpha.sum(1)
    normaliser = strength.lgamma() - alpha.lgamma().sum(1) - math.lgamma(alpha.shape[1])
    return normaliser + ((alpha - 1) * (alpha.digamma() - strength.digamma()[:, None])).sum(1)


def dirichlet_information(log_alpha: Tensor) -> Tensor:
    """Return the mutual information between the label and the Dirichlet's probabilities."""

    def excess(log_count: Tensor) -> Tensor:
        log_count = log_count.clamp(max=_LARGEST_LOG_CONCENTRATION)
        return (log_count.exp() + 1).digamma() - log_count

    per_class = (log_alpha.softmax(1) * excess(log_alpha)).sum(1)
    return (per_class - excess(log_alpha.logsumexp(1))).clamp(min=0)


class DirichletLoss(Loss):
    """A risk under the Dirichlet, and a penalty on the evidence for wrong classes."""

    def __init__(self, risk: str, penalty: float, rows_to_anneal: int) -> None:
        super().__init__()
        self.risk, self.penalty, self.rows_to_anneal = risk, penalty, rows_to_anneal
        self.rows_seen = 0

    def forward(self, log_alpha: Tensor, target: Tensor) -> Tensor:
        # The divergence is a small difference of large terms.
        alpha = log_alpha.double().exp()
        one_hot = torch.zeros_like(alpha).scatter_(1, target[:, None], 1)
        misleading = divergence_from_uniform(one_hot + (1 - one_hot) * alpha)
        weight = self.penalty * min(1, self.rows_seen / self.rows_to_anneal)
        return (RISKS[self.risk](alpha, one_hot) + weight * misleading).mean().float()

    def evaluate(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        self.rows_seen += len(target)
        return super().evaluate(network, inputs, target)


def normal_inverse_gamma(output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Read the mean, the observations behind it, and the noise's shape and scale from a head."""
    count, shape, scale = F.softplus(output[:, 1:]).unbind(1)
    floors = count + _FEWEST_OBSERVATIONS, shape + _SMALLEST_SHAPE, scale + SMALLEST_VARIANCE
    return output[:, 0], *floors


class StudentLoss(Loss):
    """The marginal likelihood's negative logarithm, and a penalty on the evidence for errors."""

    def __init__(self, penalty: float) -> None:
        super().__init__()
        self.penalty = penalty

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        mean, count, shape, scale = normal_inverse_gamma(output)
        error, width = target - mean, 2 * scale * (1 + count) / count
        normaliser = shape.lgamma() - (shape + 0.5).lgamma() + (math.pi * width).log() / 2
        surprise = normaliser + (shape + 0.5) * (error.square() / width).log1p()
        return (surprise + self.penalty * error.abs() * (2 * count + shape)).mean()
