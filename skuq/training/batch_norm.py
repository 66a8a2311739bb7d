"""Batch normalisation's statistics, measured again under the final weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from skuq.nn.stochastic import StochasticLayer

_BATCH_NORMS = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm


@torch.no_grad()
def refresh_batch_norm(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running averages, which lag behind the weights after few steps.

    Leaves the network in evaluation mode. torch's ``update_bn`` would leave a backbone's own
    dropout on, which prediction does not. A layer that its backbone keeps in evaluation mode
    was trained with its statistics as they are, and keeps them.
    """
    layers = network.train().modules()
    norms: list[Any] = [each for each in layers if isinstance(each, _BATCH_NORMS) and each.training]
    network.eval()
    if not norms:
        return
    momenta = [norm.momentum for norm in norms]
    for layer in network.modules():
        layer.training = layer in norms or isinstance(layer, StochasticLayer)
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    for batch in batches:
        network(batch)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
    network.eval()
