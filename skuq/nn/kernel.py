"""DUQ's output layer and its loss."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from skuq.nn.losses import Loss

_SMALLEST_DISTANCE = 1e-7
_PRIOR_ROWS_PER_CENTROID = 13.0


class KernelHead(nn.Module):
    """Return ``log K_c = -mean((W_c h - e_c)^2) / (2 length_scale^2)`` for each class."""

    counts: Tensor
    centroids: Tensor

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        centroid_size: int,
        length_scale: float,
        centroid_momentum: float | None,
    ) -> None:
        super().__init__()
        self.length_scale, self.centroid_momentum = length_scale, centroid_momentum
        # Starting within about one length scale keeps every kernel's gradient alive.
        weight = torch.randn(n_classes * centroid_size, n_features) / n_features**0.5
        self.weight = nn.Parameter(weight * length_scale)
        centroids = torch.randn(n_classes, centroid_size) * length_scale
        if centroid_momentum is None:
            self.centroids = nn.Parameter(centroids)
        else:
            self.register_buffer("centroids", centroids)
            self.register_buffer("counts", torch.full((n_classes, 1), _PRIOR_ROWS_PER_CENTROID))

    def embed(self, features: Tensor) -> Tensor:
        return (features @ self.weight.T).unflatten(1, self.centroids.shape)

    def forward(self, features: Tensor) -> Tensor:
        distances = (self.embed(features) - self.centroids).square().mean(-1)
        return distances / (-2 * self.length_scale**2)

    @torch.no_grad()
    def update_centroids(self, features: Tensor, one_hot: Tensor) -> None:
        """Move each centroid to the running mean of its class's embeddings."""
        if self.centroid_momentum is None:
            return
        sums = torch.einsum("rcm,rc->cm", self.embed(features), one_hot)
        added = (1 - self.centroid_momentum) * one_hot.sum(0)[:, None]
        self.counts.mul_(self.centroid_momentum).add_(added).clamp_(min=_SMALLEST_DISTANCE)
        shift = (1 - self.centroid_momentum) * sums - added * self.centroids
        self.centroids.add_(shift / self.counts)


class KernelLoss(Loss):
    """Binary cross-entropy on the kernels, with an optional two-sided gradient penalty."""

    def __init__(self, gradient_penalty: float) -> None:
        super().__init__()
        self.gradient_penalty = gradient_penalty

    def forward(self, log_kernels: Tensor, target: Tensor) -> Tensor:
        log_complement = (-log_kernels.clamp(max=-_SMALLEST_DISTANCE).expm1()).log()
        return -torch.where(_one_hot(target, log_kernels) > 0, log_kernels, log_complement).mean()

    def evaluate(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        backbone, head = network.get_submodule("backbone"), network.head
        assert isinstance(head, KernelHead)
        inputs = inputs.detach().requires_grad_(self.gradient_penalty > 0)
        with _twice_differentiable(backbone) if self.gradient_penalty > 0 else nullcontext():
            features = backbone(inputs.clone()).flatten(1)
        log_kernels = head(features)
        loss = self(log_kernels, target)
        if self.gradient_penalty > 0:
            (slopes,) = torch.autograd.grad(log_kernels.exp().sum(), inputs, create_graph=True)
            loss = (
                loss + self.gradient_penalty * (slopes.flatten(1).norm(dim=1) - 1).square().mean()
            )
        head.update_centroids(features, _one_hot(target, log_kernels))
        return log_kernels, loss


@contextmanager
def _twice_differentiable(backbone: nn.Module) -> Iterator[None]:
    """Avoid the fused attention and cuDNN's recurrent kernels, which have no second derivative."""
    has_cudnn = torch.backends.cudnn.enabled
    if any(isinstance(layer, nn.RNNBase) for layer in backbone.modules()):
        torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cudnn.enabled = has_cudnn


def _one_hot(target: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_(1, target[:, None], 1)
