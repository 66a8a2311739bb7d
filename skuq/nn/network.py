"""Networks (a backbone and a head) and the model that holds one or several of them."""

import copy
from collections.abc import Iterable
from typing import cast

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor, nn

from skuq.nn.scaling import Scaler
from skuq.nn.shortcuts import TensorFunction, in_batches, in_double, is_made_of, offers, shortcuts
from skuq.nn.stochastic import StochasticLayer


class Network(nn.Module):
    """A backbone and a head that gives one output per row.

    Parameters
    ----------
    backbone : Module
        Maps scaled inputs to features.
    head : Module
        Maps the flattened features to the outputs.
    """

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        """Return (rows, outputs) for a training batch.

        Parameters
        ----------
        inputs : Tensor
            Scaled rows, in float32.
        """
        return self.head(self.backbone(inputs).flatten(1))

    def finish_training(self) -> None:
        """Fix whatever prediction needs besides the weights."""

    def predictor(self) -> TensorFunction:
        """Return a function from scaled inputs to float64 (draws, rows, outputs)."""
        if type(self).forward is not Network.forward:
            whole = in_batches(self)
            return lambda inputs: whole(inputs)[None]
        features, head = shortcuts(self.backbone).feature_function(), in_double(self.head)
        return lambda inputs: head(features(inputs))[None]

    def dense_layers(self) -> list[nn.Linear] | None:
        """Return the layers, if the network is just these, with a ReLU between each two."""
        hidden, head = shortcuts(self.backbone).dense_layers(), self.head
        if hidden is None or not is_made_of([head], [nn.Linear]) or head.bias is None:
            return None
        return [*hidden, cast(nn.Linear, head)]


def alike_dense_layers(networks: Iterable[Network]) -> list[list[nn.Linear]] | None:
    """Return each network's layers, if all are plain MLPs of one shape."""
    members = []
    for network in networks:
        layers = network.dense_layers() if offers(network, "dense_layers") else None
        if layers is None:
            return None
        members.append(layers)
    shapes = {tuple(layer.weight.shape for layer in layers) for layers in members}
    return members if len(shapes) == 1 else None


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
        features = shortcuts(self.backbone).feature_function()
        all_weights, all_biases = weights.flatten(0, 1), bias.repeat(len(weights))

        def all_at_once(inputs: Tensor) -> Tensor:
            # Rows last: reductions over a few classes then run along whole vectors.
            outputs = torch.addmm(all_biases[:, None], all_weights, features(inputs).T)
            return outputs.view(*weights.shape[:2], -1).mT

        return all_at_once

    def _pass_by_pass(self, weights: Tensor, bias: Tensor) -> TensorFunction:
        backbone = copy.deepcopy(self.backbone)
        features = shortcuts(backbone).feature_function(own_copy=True)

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
        return torch.stack([member(inputs.clone()) for member in self.members]).mean(0)

    def predictor(self) -> TensorFunction:
        """Return a function from raw input to all members' draws: (draws, rows, outputs)."""
        members = [network.predictor() for network in self.networks]

        def predict(X: Tensor) -> Tensor:
            inputs = self.scaler(X)
            draws = [member(inputs) for member in members]
            return draws[0] if len(draws) == 1 else torch.cat(draws)

        return predict
