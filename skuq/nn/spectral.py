"""SNGP's network: layers of bounded spectral norm under random Fourier features."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skuq.nn.last_layer import LastLayerNetwork, with_ones
from skuq.nn.shortcuts import TensorFunction, in_double, shortcuts

_BOUNDED_LAYERS = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
_ITERATIONS_TO_SETTLE = 20


class RandomFeatures(nn.Module):
    """Cosines whose inner products approach ``amplitude² exp(-distance² / (2 width²))``."""

    frequencies: Tensor
    phases: Tensor
    width: Tensor

    def __init__(self, n_inputs: int, n_outputs: int, amplitude: float) -> None:
        super().__init__()
        self.gain = amplitude * math.sqrt(2 / n_outputs)
        self.register_buffer("frequencies", torch.randn(n_outputs, n_inputs))
        self.register_buffer("phases", torch.rand(n_outputs) * 2 * math.pi)
        self.register_buffer("width", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return self.gain * F.linear(features / self.width, self.frequencies, self.phases).cos()


class SpectralNetwork(LastLayerNetwork):
    """Before each training step, shrink any layer whose largest singular value passes its bound.

    The weights change in place, so the backbone keeps its own layers and their fast paths.
    """

    def __init__(
        self, backbone: nn.Module, random_features: RandomFeatures, n_classes: int, n_draws: int
    ) -> None:
        super().__init__(backbone, nn.Linear(len(random_features.phases), n_classes), n_draws)
        self.random_features = random_features
        self.set_head_weights(torch.zeros_like(self.head_weights()))
        self.bounds: list[_NormBound] = []

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            for bound in self.bounds:
                bound.enforce(n_iterations=1)
        return self.head(self.random_features(self.backbone(inputs).flatten(1)))

    def feature_function(self) -> TensorFunction:
        hidden = shortcuts(self.backbone).feature_function()
        cosines = in_double(self.random_features)
        return lambda inputs: with_ones(cosines(hidden(inputs)))

    def start_bounding(self, limit: float, may_shrink: bool) -> None:
        """Bound each trainable layer. Unless it may shrink, a larger one keeps its present norm."""
        for layer in self.backbone.modules():
            if isinstance(layer, _BOUNDED_LAYERS) and layer.weight.requires_grad:
                bound = _NormBound(layer.weight, limit)
                if not may_shrink:
                    bound.limit = max(limit, float(bound.estimate(_ITERATIONS_TO_SETTLE)))
                bound.enforce(_ITERATIONS_TO_SETTLE)
                self.bounds.append(bound)

    def stop_bounding(self) -> None:
        """Undo what the last step added."""
        while self.bounds:
            self.bounds.pop().enforce(_ITERATIONS_TO_SETTLE)


class _NormBound:
    """Follow a weight's largest singular value by power iteration."""

    def __init__(self, weight: Tensor, limit: float) -> None:
        self.weight, self.limit = weight, limit
        self.direction = weight.new_empty(len(weight)).normal_()

    @torch.no_grad()
    def estimate(self, n_iterations: int) -> Tensor:
        matrix = self.weight.flatten(1)
        for _ in range(n_iterations):
            image = matrix @ F.normalize(self.direction @ matrix, dim=0)
            norm = image.norm()
            # A layer that starts at zero must not erase its direction.
            self.direction = image.where(norm > 0, self.direction)
        return norm

    @torch.no_grad()
    def enforce(self, n_iterations: int) -> None:
        self.weight.mul_((self.limit / self.estimate(n_iterations)).clamp(max=1))
