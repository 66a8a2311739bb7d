"""Networks (a backbone and a head) and the model that holds one or several of them."""

import copy
import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor, nn

from skuq.nn.backbones import MLP, ConvNet
from skuq.nn.scaling import Scaler
from skuq.nn.stochastic import StochasticLayer

TensorFunction = Callable[[Tensor], Tensor]

# Pixels per pass through a backbone on a CPU: beyond this, activations leave the cache.
_PIXELS_IN_CACHE = 2**15


def cache_sized_batches(inputs: Tensor, pixels: int) -> Iterable[Tensor]:
    """Split images on a CPU into batches whose activations stay in the cache."""
    if inputs.ndim == 2 or not inputs.is_cpu:
        return [inputs]
    return inputs.split(max(1, pixels // math.prod(inputs.shape[2:])))


def in_double(module: nn.Module) -> nn.Module:
    """Copy a module to float64, in which a row's output does not depend on its batch."""
    return copy.deepcopy(module).double()


def feature_function(backbone: nn.Module, own_copy: bool = False) -> TensorFunction:
    """Prepare a trained backbone for prediction; the function returns float64 features."""
    if type(backbone) is MLP:
        precise = backbone.double() if own_copy else in_double(backbone)
        return lambda inputs: precise(inputs.double())
    run = backbone.frozen() if type(backbone) is ConvNet else backbone

    # Plain layers allocate every activation anew, which is cheap only for smaller batches.
    pixels = _PIXELS_IN_CACHE // (2 if run is backbone else 1)

    def features(inputs: Tensor) -> Tensor:
        batches = cache_sized_batches(inputs.float(), pixels)
        return torch.cat([run(batch).flatten(1) for batch in batches]).double()

    return features


class Network(nn.Module):
    """A backbone and a head that gives one output per row."""

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone(inputs).flatten(1))

    def finish_training(self) -> None:
        """Fix whatever prediction needs besides the weights."""

    def predictor(self) -> TensorFunction:
        """Return a function from scaled inputs to float64 (draws, rows, outputs)."""
        features, head = feature_function(self.backbone), in_double(self.head)
        return lambda inputs: head(features(inputs))[None]


class SamplingNetwork(Network):
    """A network with a stochastic head, and maybe stochastic layers in its backbone."""

    head: StochasticLayer
    head_draws: Tensor
    backbone_seed: Tensor

    def __init__(self, backbone: nn.Module, head: StochasticLayer, n_passes: int) -> None:
        super().__init__(backbone, head)
        self.register_buffer("head_draws", torch.zeros(n_passes, *head.weight.shape))
        # The backbone's draws would be n_passes times its size, so only their seed is kept.
        self.register_buffer("backbone_seed", torch.randint(2**31, ()))

    def finish_training(self) -> None:
        rng = RandomState([int(self.backbone_seed), 1])
        self.head_draws.copy_(torch.stack([self.head.draw(rng) for _ in self.head_draws]))

    def predictor(self) -> TensorFunction:
        assert self.head.bias is not None
        weights, bias = self.head_draws.double(), self.head.bias.double()
        if _stochastic_layers(self.backbone):
            return self._pass_by_pass(weights, bias)
        features = feature_function(self.backbone)
        all_weights, all_biases = weights.flatten(0, 1), bias.repeat(len(weights))

        def all_at_once(inputs: Tensor) -> Tensor:
            # Rows last: reductions over a few classes then run along whole vectors.
            outputs = torch.addmm(all_biases[:, None], all_weights, features(inputs).T)
            return outputs.view(*weights.shape[:2], -1).mT

        return all_at_once

    def _pass_by_pass(self, weights: Tensor, bias: Tensor) -> TensorFunction:
        backbone = copy.deepcopy(self.backbone)
        features = feature_function(backbone, own_copy=True)

        def predict(inputs: Tensor) -> Tensor:
            rng, outputs = RandomState(int(self.backbone_seed)), []
            for weight in weights:
                for layer in _stochastic_layers(backbone):
                    layer.drawn = layer.draw(rng)
                outputs.append(F.linear(features(inputs), weight, bias))
            return torch.stack(outputs)

        return predict


def _stochastic_layers(module: nn.Module) -> list[StochasticLayer]:
    return [layer for layer in module.modules() if isinstance(layer, StochasticLayer)]


class Model(nn.Module):
    """The input's scaling and the member networks: all that an estimator learns in torch."""

    def __init__(self, scaler: Scaler, networks: Iterable[Network]) -> None:
        super().__init__()
        self.scaler = scaler
        self.members = nn.ModuleList(networks)

    @property
    def networks(self) -> list[Network]:
        return list(self.members)  # type: ignore[arg-type]

    def forward(self, X: Tensor) -> Tensor:
        """Return the members' mean output, without sampling. Callbacks score this."""
        inputs = self.scaler(X).float()
        return torch.stack([member(inputs) for member in self.members]).mean(0)

    def predictor(self) -> TensorFunction:
        """Return a function from raw input to all members' draws: (draws, rows, outputs)."""
        members = [network.predictor() for network in self.networks]

        def predict(X: Tensor) -> Tensor:
            inputs = self.scaler(X)
            draws = [member(inputs) for member in members]
            return draws[0] if len(draws) == 1 else torch.cat(draws)

        return predict
