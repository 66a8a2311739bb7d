"""Quicker ways to run the layers of a model that is cut in two."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_TOKENS_AT_ONCE = 1024


class QuickProducts(TorchFunctionMode):
    """Run dense layers through oneDNN, which has no gradient, but on AMD is twice as fast."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and len(args) == 3 and args[0].dtype == torch.float32:
            return _product(*args)
        return func(*args, **kwargs or {})


def pack(frozen: nn.Module) -> None:
    """In oneDNN's own layout, weights also give a row the same rounding in any batch."""
    for layer in frozen.modules():
        if type(layer) is nn.Linear:
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _TOKENS_AT_ONCE)
            vars(layer)["forward"] = partial(_product, weight=packed, bias=layer.bias)


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def in_bfloat16(layer: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    # Inside a program's own autocast, cached copies of the weights would outlive the step.
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        return layer(*arguments, **keywords)


def class_token_only(layer: Any, n_heads: int, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    """Run DINOv2's last layer for the one token that is read, in a sixth of the arithmetic."""
    *projections, output = (each for each in layer.attention.modules() if hasattr(each, "weight"))
    normed = layer.norm1(tokens)
    normed = normed.bfloat16() if torch.is_autocast_enabled("cpu") else normed
    query, keys, values = (
        project(given).float().unflatten(2, (n_heads, -1))
        for project, given in zip(projections, (normed[:, :1], normed, normed), strict=True)
    )
    shares = ((query * keys).sum(3, keepdim=True) / query.shape[3] ** 0.5).softmax(1)
    seen = output((shares * values).sum(1, keepdim=True).flatten(2))
    token = tokens[:, :1] + layer.layer_scale1(seen)
    return token + layer.layer_scale2(layer.mlp(layer.norm2(token)))
