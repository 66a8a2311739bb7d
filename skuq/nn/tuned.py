"""The last layers of a pretrained model as a backbone, on what its frozen layers give."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from skuq.nn.scaling import Scaler
from skuq.nn.shortcuts import Shortcuts, TensorFunction
from skuq.nn.stochastic import StochasticLayer

# More at once would make the memory of a step grow with the texts' length.
_VALUES_AT_ONCE = 2**21
_ROUNDING = 1e-4


class TunedLayers(nn.Module):
    """Only these layers are weights of the network. ``cut(device)`` runs them in their model."""

    centre: Tensor
    gain: Tensor

    def __init__(self, cut: Callable[[torch.device], Any], device: torch.device) -> None:
        super().__init__()
        self.cut, self.layers = cut, cut(device).last_layers()
        self.register_buffer("centre", torch.zeros(cut(device).n_features))
        self.register_buffer("gain", torch.ones(()))

    def train(self, mode: bool = True) -> Self:
        """The model's own dropout stays off, and its batch normalisation keeps its statistics."""
        for module in self.modules():
            module.training = mode and (module is self or isinstance(module, StochasticLayer))
        return self

    def forward(self, states: Tensor) -> Tensor:
        run = partial(self.cut(states.device).features, self.layers, training=self.training)
        parts = states.split(max(1, _VALUES_AT_ONCE // states[0].numel()))
        if len(parts) > 1 and self.training:
            run = partial(checkpoint, run, use_reentrant=False)
        return (torch.cat([run(part).float() for part in parts]) - self.centre) * self.gain

    def scale_like(self, features: Tensor, length: float) -> None:
        """Centre the features and give them a typical length, so that one rate suits any model."""
        spread = features.var(0).sum().sqrt()
        self.centre.copy_(features.mean(0))
        self.gain.copy_(torch.where(spread > _ROUNDING * self.centre.norm(), length / spread, 1))

    def shortcuts(self) -> Shortcuts:
        """Offer the fast paths."""
        return _TunedShortcuts(self)


class _TunedShortcuts(Shortcuts):
    is_sound = side_by_side = is_pretrained = True

    def feature_function(self, own_copy: bool = False) -> TensorFunction:
        return lambda states: self.backbone(states).double()


class Unscaled(Scaler):
    """Pass on the frozen layers' states as they are."""

    def __init__(self, cut: Callable[[torch.device], Any]) -> None:
        super().__init__((1,))
        self.cut = cut

    def forward(self, X: Tensor) -> Tensor:
        return X

    def fit(self, X: Tensor, standardize: bool) -> None:
        pass

    def outline(self, X: Tensor) -> Tensor:
        return self.cut(X.device).summary(X)
