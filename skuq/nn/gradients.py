"""Each row's gradient over all trainable parameters, reduced to a scalar.

The loss is the cross-entropy against the predicted label.
"""

import copy
import warnings
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from skuq.nn.aggregation import Totals
from skuq.nn.fast.scratch import scratch
from skuq.nn.network import Network
from skuq.nn.shortcuts import Shortcuts, cache_sized_batches, shortcuts

_PIXELS_AT_ONCE = 2**15
# A convolution's row gradients should stay in the cache; vmap's need only be bounded.
_VALUES_PER_PRODUCT, _VALUES_PER_VMAP = 2**18, 2**23
_VALUES_PER_PRODUCT_ON_A_GPU = 2**25
_MOST_ROWS_PER_VMAP = 64


def _logit_gradient(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss's gradient as a direction and a length.

    Near certainty, ``p - 1`` would cancel to zero and the rest would underflow in float32.
    """
    predicted = logits.argmax(1, keepdim=True)
    others = logits.scatter(1, predicted, -torch.inf)
    length = (others.logsumexp(1) - logits.logsumexp(1)).exp()
    return others.softmax(1).scatter_(1, predicted, -1), length


def _add_convolution(totals: Totals, layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> None:
    if any(layer.padding):
        inputs = nn.functional.pad(inputs, [int(layer.padding[0])] * 4)
    # Patches in (kernel row, kernel column, channel) order copy fastest, and order is immaterial.
    windows = inputs.permute(0, 2, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1).permute(0, 1, 2, 4, 5, 3)
    by_position = outputs.permute(0, 2, 3, 1).flatten(1, 2)
    n_values = _VALUES_PER_PRODUCT if inputs.is_cpu else _VALUES_PER_PRODUCT_ON_A_GPU
    group = max(1, n_values // layer.weight.numel())

    def product(gradients: Tensor, patches: Tensor) -> Tensor:
        patches = patches.reshape(*gradients.shape[:2], -1).mT
        if not patches.is_cpu:
            return patches @ gradients
        out = scratch("row gradients", (*patches.shape[:2], gradients.shape[-1]), patches.dtype)
        return torch.bmm(patches, gradients, out=out)

    totals.add_in_groups(map(product, by_position.split(group), windows.split(group)))
    totals.add(outputs.sum((2, 3)))


class GradientScorer:
    """Map scaled inputs to float64 logits and (rows, aggregations) scores."""

    def __init__(self, network: Network, aggregations: Collection[str]) -> None:
        self.aggregations = aggregations
        self.head: Any = copy.deepcopy(network.head).double()
        is_all_trainable = all(value.requires_grad for value in network.backbone.parameters())
        offered = shortcuts(network.backbone) if is_all_trainable else Shortcuts(network.backbone)
        self.backbone, self.dtype, self.layer_by_layer = offered.copy_for_gradients()
        self.trainable: dict[str, Tensor] = {
            name: value for name, value in self.backbone.named_parameters() if value.requires_grad
        }
        self.calls: list[tuple[Any, Tensor, Tensor]] = []
        if self.layer_by_layer:
            self.backbone.requires_grad_(False)
            for layer in self.backbone.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d | nn.BatchNorm2d):
                    layer.register_forward_hook(self._record)

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = inputs.to(self.dtype)
        if self.layer_by_layer:
            batches = cache_sized_batches(inputs, _PIXELS_AT_ONCE)
        else:
            n_values = sum(value.numel() for value in self.trainable.values())
            rows = _VALUES_PER_VMAP // max(n_values, 1)
            batches = inputs.split(min(max(rows, 1), _MOST_ROWS_PER_VMAP))
        logits, scores = zip(*map(self._score, batches), strict=True)
        return torch.cat(logits), torch.cat(scores)

    def _record(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        self.calls.append((layer, inputs[0].detach(), output.requires_grad_()))

    def _score(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        self.calls.clear()
        with torch.set_grad_enabled(self.layer_by_layer):
            features = self.backbone(inputs.clone()).flatten(1)
        logits = self.head(features.double())
        direction, length = _logit_gradient(logits)
        totals = Totals(self.aggregations)
        totals.add_outer_product(direction, features)
        upstream = (direction @ self.head.weight).to(self.dtype)
        totals.add(direction)
        if self.layer_by_layer and self.calls:
            self._add_layers(totals, features, upstream)
        elif self.trainable:
            for gradients in self._row_gradients(inputs, upstream):
                totals.add(gradients.reshape(len(inputs), -1).clone())
        return logits, totals.result() * length[:, None]

    def _add_layers(self, totals: Totals, features: Tensor, upstream: Tensor) -> None:
        """One backward pass gives every row's gradient at every layer's output."""
        gradients = torch.autograd.grad(features, [call[2] for call in self.calls], upstream)
        for (layer, inputs, _), outputs in zip(self.calls, gradients, strict=True):
            if isinstance(layer, nn.Linear):
                totals.add_outer_product(outputs, inputs)
                totals.add(outputs.clone())
            elif isinstance(layer, nn.Conv2d):
                _add_convolution(totals, layer, inputs, outputs)
            else:
                shift = outputs.sum((2, 3))
                centred = (outputs * inputs).sum((2, 3)) - shift * layer.running_mean
                totals.add(centred * (layer.running_var + layer.eps).rsqrt())
                totals.add(shift)

    def _row_gradients(self, inputs: Tensor, upstream: Tensor) -> list[Tensor]:
        """Differentiate any module, row by row; shared weights add up as they should."""

        def projection(parameters: dict[str, Tensor], row: Tensor, weights: Tensor) -> Tensor:
            return functional_call(self.backbone, parameters, row[None].clone()).flatten() @ weights

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                found = vmap(grad(projection), (None, 0, 0))(self.trainable, inputs, upstream)
            return list(found.values())
        except RuntimeError:
            # vmap cannot follow every module: recurrent layers, branches on values.
            parameters = list(self.trainable.values())
            with torch.enable_grad():
                rows = [
                    torch.autograd.grad(
                        self.backbone(row[None].clone()).flatten() @ weights,
                        parameters,
                        materialize_grads=True,
                    )
                    for row, weights in zip(inputs, upstream, strict=True)
                ]
            return [torch.stack(parts) for parts in zip(*rows, strict=True)]
