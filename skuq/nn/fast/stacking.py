"""Train plain MLPs as one stack: at their size, calls cost more than arithmetic.

The members share batched products and one flat parameter, and the backward pass is written
out. Adam acts on each number alone, so they stay independent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from skuq.nn.losses import Loss
from skuq.nn.network import Model, Network, alike_dense_layers
from skuq.nn.shortcuts import offers


class StackedMLPs(nn.Module):
    """Member ``m`` learns from the ``m``-th of equal parts of a batch."""

    @torch.no_grad()
    def __init__(self, members: list[list[nn.Linear]]) -> None:
        super().__init__()
        self.n_members = len(members)
        parts = []
        for layers in zip(*members, strict=True):
            parts.append(torch.stack([layer.weight.T for layer in layers]))
            parts.append(torch.stack([layer.bias[None] for layer in layers]))
        self.flat = nn.Parameter(torch.cat([part.flatten() for part in parts]))
        self.gradient = torch.zeros_like(self.flat)

        def by_layer(flat: Tensor) -> list[tuple[Tensor, Tensor]]:
            pieces = flat.split([part.numel() for part in parts])
            views = [piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True)]
            return list(zip(views[::2], views[1::2], strict=True))

        self.layers, self.gradients = by_layer(self.flat.detach()), by_layer(self.gradient)

    def backpropagate(self, inputs: Tensor, target: Tensor, loss: Any) -> tuple[Tensor, Tensor]:
        """Set each member's gradient of its own loss; return the outputs and the mean loss."""
        values = [inputs.reshape(self.n_members, len(inputs) // self.n_members, -1)]
        for depth, (weight, bias) in enumerate(self.layers):
            values.append(torch.baddbmm(bias, values[-1].relu_() if depth else values[-1], weight))
        outputs = values.pop()
        mean_loss, slope = loss.value_and_slope(outputs.flatten(0, 1), target)
        slope = slope.view_as(outputs) * self.n_members
        for depth in reversed(range(len(self.layers))):
            weight_gradient, bias_gradient = self.gradients[depth]
            torch.bmm(values[depth].mT, slope, out=weight_gradient)
            torch.sum(slope, 1, keepdim=True, out=bias_gradient)
            if depth:
                slope = torch.bmm(slope, self.layers[depth][0].mT).mul_(values[depth].sign_())
        self.flat.grad = self.gradient
        return outputs.flatten(0, 1), mean_loss

    @torch.no_grad()
    def copy_to(self, members: list[list[nn.Linear]]) -> None:
        for index, layers in enumerate(members):
            for layer, (weight, bias) in zip(layers, self.layers, strict=True):
                layer.weight.copy_(weight[index].T)
                layer.bias.copy_(bias[index, 0])


@contextmanager
def stacked(model: Model, loss: Loss) -> Iterator[StackedMLPs | None]:
    """Replace the model's members by a stack, if that cannot change what they learn."""
    networks = model.networks
    members = _stackable_layers(networks)
    if members is None or not offers(loss, "value_and_slope") or list(loss.parameters()):
        yield None
        return
    stack = StackedMLPs(members)
    model.members = nn.ModuleList([stack])
    yield stack
    stack.copy_to(members)
    model.members = nn.ModuleList(networks)


def _stackable_layers(networks: list[Network]) -> list[list[nn.Linear]] | None:
    weights = (weight for network in networks for weight in network.parameters())
    if any(weight._backward_hooks or not weight.requires_grad for weight in weights):
        return None
    return alike_dense_layers(networks)
