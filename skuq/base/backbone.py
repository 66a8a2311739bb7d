"""Turn an estimator's ``backbone`` parameter into a fresh module."""

import copy
import inspect
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import nn

from skuq.nn import MLP, ConvNet

Backbone = str | nn.Module | Callable[..., nn.Module]


def make_backbone(
    backbone: Backbone, hidden_layer_sizes: Any, input_shape: Sequence[int]
) -> tuple[nn.Module, int]:
    """Return a module of the estimator's own, in float32 on the CPU, and its feature count."""
    if isinstance(backbone, str):
        module = _built_in(backbone, hidden_layer_sizes, input_shape)
    elif isinstance(backbone, nn.Module):
        module = _own_copy(backbone)
    else:
        made = backbone(input_shape) if _needs_an_argument(backbone) else backbone()
        if not isinstance(made, nn.Module):
            raise TypeError(f"The backbone factory returned a {type(made).__name__}, not a Module.")
        # A factory may hand out the same pretrained module, or parts of it, every time.
        module = _own_copy(made)
    module.to("cpu", torch.float32)
    return module, _count_features(module, input_shape)


def _own_copy(module: nn.Module) -> nn.Module:
    try:
        copied = copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            "skuq trains a copy of the backbone, and this one cannot be copied. It must keep no "
            "open file, and no tensor that is computed from its weights, as torch.nn.utils.prune "
            f"and weight_norm do (torch.nn.utils.parametrize does not). torch says: {error}"
        ) from error
    # A copy of a parameter loses its hooks, such as one that masks its gradient.
    for original, own in zip(module.parameters(), copied.parameters(), strict=True):
        for hook in (original._backward_hooks or {}).values() if own.requires_grad else ():
            own.register_hook(hook)
    return copied


def _built_in(name: str, hidden_layer_sizes: Any, input_shape: Sequence[int]) -> nn.Module:
    is_table = len(input_shape) == 1
    if name == "convnet" and is_table:
        raise ValueError(
            f"backbone='convnet' needs images, but X is a table of {input_shape[0]} columns. "
            "Reshape X to (n_samples, height, width), or use backbone='mlp'."
        )
    kind = MLP if name == "mlp" or is_table else ConvNet
    if isinstance(hidden_layer_sizes, str):
        return kind(input_shape)
    sizes = np.atleast_1d(np.asarray(hidden_layer_sizes, dtype=object)).tolist()
    if not all(isinstance(size, Integral) and size > 0 for size in sizes):  # type: ignore[operator]
        raise ValueError(
            f"hidden_layer_sizes must hold positive integers, got {hidden_layer_sizes!r}."
        )
    return kind(input_shape, [int(size) for size in sizes])


def _needs_an_argument(factory: Callable[..., Any]) -> bool:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        return True
    return False


@torch.no_grad()
def _count_features(module: nn.Module, input_shape: Sequence[int]) -> int:
    inputs = torch.zeros(2, *input_shape, dtype=torch.float32)
    try:
        features = module.eval()(inputs)
    except (RuntimeError, ValueError) as error:
        raise ValueError(
            f"The backbone failed on a float32 batch of shape {tuple(inputs.shape)}: {error}"
        ) from error
    if not isinstance(features, torch.Tensor) or features.ndim < 2 or len(features) != 2:
        found = tuple(features.shape) if torch.is_tensor(features) else type(features).__name__
        raise ValueError(
            f"The backbone must return one row of features per input; for 2 inputs it gave {found}."
        )
    return features[0].numel()
