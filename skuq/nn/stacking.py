"""Train several MLPs as one, in batched products: at their size, calls cost more than sums."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from skuq.nn.backbones import MLP
from skuq.nn.network import Model, Network


def _linear_layers(network: Network) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def _is_plain_mlp(network: Network) -> bool:
    kinds = (Network, MLP, nn.Flatten, nn.Linear, nn.ReLU)
    return type(network.backbone) is MLP and all(
        type(part) in kinds and all(weight.requires_grad for weight in part.parameters(False))
        for part in network.modules()
    )


class StackedMLPs(nn.Module):
    """In training, member ``m`` gets the ``m``-th of equal parts of the batch."""

    def __init__(self, networks: list[Network]) -> None:
        super().__init__()
        self.n_members = len(networks)
        self.layers = []
        for depth, layers in enumerate(zip(*map(_linear_layers, networks), strict=True)):
            weight = nn.Parameter(torch.stack([layer.weight.detach() for layer in layers]))
            bias = nn.Parameter(torch.stack([layer.bias.detach()[:, None] for layer in layers]))
            self.register_parameter(f"weight{depth}", weight)
            self.register_parameter(f"bias{depth}", bias)
            self.layers.append((weight, bias))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            values = inputs.reshape(self.n_members, len(inputs) // self.n_members, -1).mT
        else:
            values = inputs.flatten(1).T.expand(self.n_members, -1, -1)
        for depth, (weight, bias) in enumerate(self.layers):
            values = torch.baddbmm(bias, weight, values.relu_() if depth else values)
        return values.mT.flatten(0, 1) if self.training else values.mean(0).T

    @torch.no_grad()
    def copy_to(self, networks: list[Network]) -> None:
        for index, network in enumerate(networks):
            for layer, (weight, bias) in zip(_linear_layers(network), self.layers, strict=True):
                layer.weight.copy_(weight[index])
                layer.bias.copy_(bias[index, :, 0])


@contextmanager
def stacked(model: Model) -> Iterator[None]:
    """Replace the model's members by one stack of them, if they are several plain MLPs."""
    networks = model.networks
    if len(networks) == 1 or not all(map(_is_plain_mlp, networks)):
        yield
        return
    stack = StackedMLPs(networks)
    model.members = nn.ModuleList([stack])
    yield
    stack.copy_to(networks)
    model.members = nn.ModuleList(networks)
