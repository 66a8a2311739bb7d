"""What a backbone offers beyond ``forward``, and the plain ways that serve every other module."""

import copy
import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch import Tensor, nn

TensorFunction = Callable[[Tensor], Tensor]

# Pixels per pass through plain layers on a CPU: beyond this, activations leave the cache.
_PIXELS_IN_CACHE = 2**14
_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_HOOKS_ON_ALL_MODULES = [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]


class Shortcuts:
    """The plain ways. A backbone's ``shortcuts`` method returns a subclass with quicker ones."""

    # Whether its features are known to be repeatable, and each row's own.
    is_sound = False
    # Whether every training step runs the same kernels, on state that is all in fixed tensors.
    is_replayable = False
    # Whether each backward pass precedes the next forward one, so that buffers can be shared.
    reuses_memory = False
    # Whether prediction is quicker with one thread per chunk than with all on one chunk.
    side_by_side = False
    # Whether it is a pretrained model's layers, too many to keep draws of.
    is_pretrained = False

    def __init__(self, backbone: Any) -> None:
        self.backbone = backbone

    def feature_function(self, own_copy: bool = False) -> TensorFunction:
        """Prepare prediction, in float64 features. An own copy may be changed in place."""
        return in_batches(self.backbone)

    def split(self) -> tuple[nn.Module, nn.Sequential]:
        """Return the part whose features are worth comparing, and the layers after it."""
        return self.backbone, nn.Sequential()

    def dense_layers(self) -> list[nn.Linear] | None:
        """Return the layers, if the backbone is nothing but these, each followed by a ReLU."""
        return None

    def copy_for_gradients(self) -> tuple[nn.Module, torch.dtype, bool]:
        """Return a copy, its dtype, and whether its layers each run once, on their own weights."""
        backbone = copy.deepcopy(self.backbone).float()
        for layer in backbone.modules():
            if isinstance(layer, nn.RNNBase):
                # cuDNN differentiates only in training mode, which differs by its dropout alone.
                layer.train().dropout = 0.0
                layer.flatten_parameters()
        return backbone, torch.float32, False


def shortcuts(backbone: Any) -> Shortcuts:
    """Return what a backbone offers."""
    return backbone.shortcuts() if offers(backbone, "shortcuts") else Shortcuts(backbone)


def offers(module: nn.Module, method: str) -> bool:
    """Tell whether a module's own class defines a fast path, and nothing intercepts its calls.

    A fast path is never inherited, since it knows nothing of what a subclass changed.
    """
    return method in vars(type(module)) and not _is_intercepted(module)


def is_made_of(parts: Iterable[nn.Module], kinds: Collection[type]) -> bool:
    """Tell whether the parts are of exactly these kinds, and nothing intercepts their calls."""
    return all(type(part) in kinds and not _is_intercepted(part) for part in parts)


def has_tied_weights(module: nn.Module) -> bool:
    """Tell whether any parameter is used in two places."""
    uses = list(module.named_parameters(remove_duplicate=False))
    return len(uses) > len(list(module.parameters()))


def _is_intercepted(module: nn.Module) -> bool:
    has_hooks = any(getattr(module, name) for name in _HOOKS)
    return has_hooks or "forward" in vars(module) or any(_HOOKS_ON_ALL_MODULES)


def cache_sized_batches(inputs: Tensor, pixels: int) -> Iterable[Tensor]:
    """Split images on a CPU into batches whose activations stay in the cache."""
    if inputs.ndim == 2 or not inputs.is_cpu:
        return [inputs]
    return inputs.split(max(1, pixels // math.prod(inputs.shape[2:])))


def in_batches(module: nn.Module, pixels: int = _PIXELS_IN_CACHE) -> TensorFunction:
    """Run a float32 module on so many pixels at a time; the function returns float64 rows."""

    def run(inputs: Tensor) -> Tensor:
        # A module may change its input in place, and other members and draws read it too.
        batches = cache_sized_batches(inputs.to(torch.float32, copy=True), pixels)
        return torch.cat([module(batch).flatten(1) for batch in batches]).double()

    return run


def in_double(module: nn.Module) -> nn.Module:
    """Copy a module to float64, in which a row's output does not depend on its batch."""
    return copy.deepcopy(module).double()
