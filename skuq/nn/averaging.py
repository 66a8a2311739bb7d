"""SWAG's moments of the weights, and a network that predicts with draws of all its weights."""

import copy
from collections import deque

import torch
from torch import Tensor, nn

from skuq.nn.curvature import paired_noise
from skuq.nn.network import Network
from skuq.nn.shortcuts import TensorFunction, shortcuts


class WeightMoments:
    """The mean and variance of a series of weights, and the latest deviations from that mean."""

    def __init__(self, like: Tensor, rank: int) -> None:
        self.count = 0
        self.mean, self.squares = torch.zeros_like(like), torch.zeros_like(like)
        self.deviations: deque[Tensor] = deque(maxlen=rank)

    def add(self, weights: Tensor) -> None:
        # Welford's update, since in float32 a mean square minus a squared mean is mostly rounding.
        self.count += 1
        step = weights - self.mean
        self.mean += step / self.count
        self.deviations.append(weights - self.mean)
        self.squares += step * self.deviations[-1]

    def draw(self, n_draws: int) -> Tensor:
        """Return (draws, weights), with half the diagonal covariance and half the low-rank one."""
        deviations = torch.stack(list(self.deviations))
        diagonal = paired_noise(n_draws, self.mean).mul_((self.squares / self.count).sqrt())
        mixtures = paired_noise(n_draws, deviations[:, 0]) / max(1, len(deviations) - 1) ** 0.5
        return diagonal.addmm_(mixtures, deviations).mul_(0.5**0.5).add_(self.mean)


class DrawnNetwork(Network):
    """Keep draws of the trainable weights, each with batch normalisation's statistics under it."""

    draws: Tensor
    dense_layers = Network.dense_layers

    def __init__(self, backbone: nn.Module, head: nn.Module, n_draws: int) -> None:
        super().__init__(backbone, head)
        self.spares_backbone = shortcuts(backbone).is_pretrained
        drawn, prefix = (head, "head") if self.spares_backbone else (self, "")
        self.weight_names = [name for name, x in drawn.named_parameters(prefix) if x.requires_grad]
        statistics = [name for name, _ in drawn.named_buffers(prefix) if ".running_" in name]
        self.state_names = self.weight_names + statistics
        self.register_buffer("draws", torch.zeros(n_draws, len(flatten(self, self.state_names))))

    def predictor(self) -> TensorFunction:
        fixed: nn.Module = self.backbone if self.spares_backbone else nn.Identity()
        varied = nn.Identity() if self.spares_backbone else self.backbone
        own = Network(copy.deepcopy(varied), copy.deepcopy(self.head).double())

        def predict(inputs: Tensor) -> Tensor:
            inputs, outputs = fixed(inputs), []
            for draw in self.draws:
                unflatten(own, self.state_names, draw)
                features = shortcuts(own.backbone).feature_function(own_copy=True)
                outputs.append(own.head(features(inputs)))
            return torch.stack(outputs)

        return predict


def flatten(module: nn.Module, names: list[str]) -> Tensor:
    """Return the named weights and buffers as one vector."""
    return torch.cat([each.detach().flatten().float() for each in _tensors(module, names)])


@torch.no_grad()
def unflatten(module: nn.Module, names: list[str], values: Tensor) -> None:
    """Undo :func:`flatten`."""
    tensors = _tensors(module, names)
    for tensor, part in zip(tensors, values.split([each.numel() for each in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))


def _tensors(module: nn.Module, names: list[str]) -> list[Tensor]:
    paths = (name.rpartition(".") for name in names)
    return [getattr(module.get_submodule(owner), leaf) for owner, _, leaf in paths]
