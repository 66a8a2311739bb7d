"""Dense and convolutional layers whose weights are random.

In training, each layer perturbs a batch in its own way. For prediction, every kind is a
distribution over weights: one draw of the weights serves all rows, so a row's output never
depends on the others.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor, nn

_CONVOLUTIONS: dict[type, Callable[..., Tensor]] = {
    nn.Conv1d: F.conv1d,
    nn.Conv2d: F.conv2d,
    nn.Conv3d: F.conv3d,
}


class StochasticLayer(nn.Module):
    """Take over a plain layer's parameters. In evaluation mode, use their mean."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight: nn.Parameter = layer.weight
        self.bias: nn.Parameter | None = layer.bias
        self.drawn: Tensor | None = None
        self.groups: int = getattr(layer, "groups", 1)
        self.operation: Callable[..., Tensor] = F.linear
        if type(layer) in _CONVOLUTIONS:
            settings = ("stride", "padding", "dilation", "groups")
            self.operation = partial(
                _CONVOLUTIONS[type(layer)], **{name: getattr(layer, name) for name in settings}
            )

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            return self.perturbed(inputs)
        return self.operation(inputs, self.weight if self.drawn is None else self.drawn, self.bias)

    def perturbed(self, inputs: Tensor) -> Tensor:
        """Return the output for a training batch."""
        raise NotImplementedError

    def draw(self, rng: RandomState) -> Tensor:
        """Return one draw of the weight. RandomState's stream is the same everywhere."""
        raise NotImplementedError

    def _empty_per_channel(self, values: Tensor) -> Tensor:
        """Allocate one value per row and channel, to be shared by an image's pixels."""
        n_spatial = self.weight.ndim - 2
        return values.new_empty(values.shape[: values.ndim - n_spatial] + (1,) * n_spatial)


class Dropout(StochasticLayer):
    """Drop the layer's input units, or whole input channels of a convolution."""

    def __init__(self, layer: nn.Module, rate: float) -> None:
        super().__init__(layer)
        self.keep = 1 - rate

    def perturbed(self, inputs: Tensor) -> Tensor:
        mask = self._empty_per_channel(inputs).bernoulli_(self.keep) / self.keep
        return self.operation(inputs * mask, self.weight, self.bias)

    def draw(self, rng: RandomState) -> Tensor:
        n_out, n_in, *kernel = self.weight.shape
        kept = rng.random_sample((self.groups, n_in, *[1] * len(kernel))) < self.keep
        mask = self.weight.new_tensor(kept).repeat_interleave(n_out // self.groups, dim=0)
        return self.weight * mask / self.keep


class DropConnect(StochasticLayer):
    """Drop single weights, and scale the rest so that the mean output is kept."""

    def __init__(self, layer: nn.Module, rate: float) -> None:
        super().__init__(layer)
        self.keep = 1 - rate

    def perturbed(self, inputs: Tensor) -> Tensor:
        return self.operation(inputs, F.dropout(self.weight, 1 - self.keep), self.bias)

    def draw(self, rng: RandomState) -> Tensor:
        mask = self.weight.new_tensor(rng.random_sample(self.weight.shape) < self.keep)
        return self.weight * mask / self.keep


class Flipout(StochasticLayer):
    """Gaussian weights, decorrelated between training rows by random signs."""

    def __init__(self, layer: nn.Module, initial_std: float) -> None:
        super().__init__(layer)
        inverse_softplus = math.log(math.expm1(initial_std))
        self.spread = nn.Parameter(torch.full_like(self.weight, inverse_softplus))

    @property
    def std(self) -> Tensor:
        return F.softplus(self.spread)

    def perturbed(self, inputs: Tensor) -> Tensor:
        mean = self.operation(inputs, self.weight, self.bias)
        noise = self.std * torch.randn_like(self.weight)
        return mean + self.operation(inputs * self._signs(inputs), noise) * self._signs(mean)

    def draw(self, rng: RandomState) -> Tensor:
        noise = self.weight.new_tensor(rng.standard_normal(self.weight.shape))
        return self.weight + self.std * noise

    def kl_divergence(self, prior_std: float) -> Tensor:
        """Return the divergence from a zero-mean Gaussian, summed over the weights."""
        ratio = self.std / prior_std
        return ((ratio**2 + (self.weight / prior_std) ** 2 - 1) / 2 - ratio.log()).sum()

    def _signs(self, values: Tensor) -> Tensor:
        return self._empty_per_channel(values).bernoulli_(0.5) * 2 - 1


def make_stochastic(
    backbone: nn.Module, convert: Callable[[nn.Module], StochasticLayer], skip_first: bool
) -> nn.Module:
    """Convert every trainable dense or zero-padded convolutional layer, however nested."""
    root = nn.ModuleDict({"backbone": backbone})
    layers = [
        layer
        for layer in root.modules()
        if type(layer) in (nn.Linear, *_CONVOLUTIONS)
        and getattr(layer, "padding_mode", "zeros") == "zeros"
    ]
    if skip_first:
        layers = layers[1:]
    converted = {layer: _with_hooks(convert(layer), layer) for layer in filter(_is_plain, layers)}
    for name, layer in list(root.named_modules(remove_duplicate=False)):
        if layer in converted:
            root.set_submodule(name, converted[layer])
        elif isinstance(layer, nn.TransformerEncoderLayer):
            layer.register_forward_pre_hook(_call_the_layers)
    return root["backbone"]


def _is_plain(layer: nn.Module) -> bool:
    """Tell whether a layer's weight is trained as it stands, and its forward is torch's."""
    is_trained = isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
    return is_trained and "forward" not in vars(layer)


def _with_hooks(converted: StochasticLayer, layer: nn.Module) -> StochasticLayer:
    vars(converted).update({name: each for name, each in vars(layer).items() if "_hook" in name})
    return converted


def _call_the_layers(layer: nn.Module, inputs: object) -> None:
    """Do nothing. Without a hook, torch's fused kernel reads the weights and skips the layers."""
