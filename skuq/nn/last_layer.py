"""A network whose last layer alone is uncertain."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skuq.nn.network import Network
from skuq.nn.shortcuts import TensorFunction, shortcuts
from skuq.nn.variance import OutputVariance


class GaussianOutputs(NamedTuple):
    """The outputs' mean and variance for each row, and a way to get their draws."""

    mean: Tensor
    variance: Tensor
    draw: Callable[[], Tensor]


class LastLayerNetwork(Network):
    """Train one dense head, and predict with draws of it. Its bias is the weights' last column."""

    head: nn.Linear
    head_draws: Tensor
    dense_layers = Network.dense_layers

    def __init__(self, backbone: nn.Module, head: nn.Linear, n_draws: int) -> None:
        super().__init__(backbone, head)
        self.register_buffer("head_draws", torch.zeros(n_draws, *self.head_weights().shape))

    def head_weights(self) -> Tensor:
        return torch.column_stack([self.head.weight, self.head.bias]).detach().double()

    def set_head_weights(self, weights: Tensor) -> None:
        self.head.load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})

    def feature_function(self) -> TensorFunction:
        """Return a function from scaled inputs to the head's float64 input, with a last 1."""
        features = shortcuts(self.backbone).feature_function()
        return lambda inputs: with_ones(features(inputs))

    def predictor(self) -> TensorFunction:
        features, draws = self.feature_function(), self.head_draws.double()
        return lambda inputs: _outputs(draws, features(inputs))

    def posterior_function(self, variance: OutputVariance) -> Callable[[Tensor], GaussianOutputs]:
        """Return a function of scaled inputs, in which the head's own weights are the mean."""
        feature_function, weights = self.feature_function(), self.head_weights()
        variance_function, draws = variance.function(weights), self.head_draws.double()

        def posterior(inputs: Tensor) -> GaussianOutputs:
            features = feature_function(inputs)
            return GaussianOutputs(
                features @ weights.T, variance_function(features), lambda: _outputs(draws, features)
            )

        return posterior


def _outputs(draws: Tensor, features: Tensor) -> Tensor:
    # Rows last: reductions over a few classes then run along whole vectors.
    return (draws @ features.T).mT


def with_ones(features: Tensor) -> Tensor:
    return F.pad(features, (0, 1), value=1.0)
