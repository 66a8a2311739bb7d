"""The last layers of a pretrained model as a backbone, on what its frozen layers give."""

import zlib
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
_VALUES_IN_A_CHECKSUM = 4096


class TunedLayers(nn.Module):
    """Only these layers are weights of the network. ``cut(device)`` runs them in their model."""

    centre: Tensor
    gain: Tensor

    def __init__(self, cut: Callable[[torch.device], Any], device: torch.device) -> None:
        super().__init__()
        self.cut, self.layers = cut, cut(device).last_layers()
        self.register_buffer("centre", torch.zeros(cut(device).n_features))
        self.register_buffer("gain", torch.ones(()))
        self._origins = _origins(self.layers)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, checksum in self._origins.items():
            destination[f"{prefix}origins.{name}"] = torch.tensor(checksum)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """transformers renames modules between releases, so each is known by its first weights."""
        stored = {name: int(each) for name, each in _take(state, f"{prefix}origins.").items()}
        unclaimed = {name: each for name, each in self._origins.items() if name not in stored}
        for old in (name for name in stored if name not in self._origins):
            if new := next((name for name, each in unclaimed.items() if each == stored[old]), None):
                del unclaimed[new]
                for key, weight in _take(state, f"{prefix}layers.{old}.").items():
                    state[f"{prefix}layers.{new}.{key}"] = weight
        super()._load_from_state_dict(state, prefix, *rest)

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


def _origins(layers: nn.Module) -> dict[str, int]:
    """Return a checksum of each module's own pretrained weights, by its name."""
    found = {}
    for name, module in layers.named_modules():
        if own := [each.flatten()[:_VALUES_IN_A_CHECKSUM] for each in module.parameters(False)]:
            found[name] = zlib.crc32(torch.cat(own).detach().numpy().tobytes())
    return found


def _take(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    keys = [key for key in state if key.startswith(prefix)]
    return {key.removeprefix(prefix): state.pop(key) for key in keys}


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
