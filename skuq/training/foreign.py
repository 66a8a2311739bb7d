"""Run a user's torch module or skorch net, and change nothing in it."""

import copy
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from skorch import NeuralNet
from torch import nn

from skuq._utils.sklearn_private import take_rows
from skuq.training.devices import seeded
from skuq.training.settings import plain_torch

_ROWS_AT_ONCE = 256
_ROUNDING = 1e-5


def trained_copy(network: Any, X: Any) -> Any:
    """Return a copy of a trained network, or None if it is yet to be fitted."""
    if isinstance(network, NeuralNet) and not network.initialized_:
        return None
    copied, rows = copy.deepcopy(network), take_rows(X, np.arange(2))
    if isinstance(copied, nn.Module):
        copied.eval()
    first, second = (network_outputs(copied, rows, seed) for seed in (0, 1))
    if np.abs(first - second).max() > _ROUNDING * np.abs(first).max():
        raise ValueError(
            "The network stays random in evaluation mode: two calls on the same rows differ. Make "
            "its noise depend on self.training, as in F.dropout(x, training=self.training)."
        )
    return copied


def fitted_copy(net: NeuralNet, X: Any, y: np.ndarray) -> NeuralNet:
    """Fit a clone, on class numbers or on a regressor's floats."""
    targets = y.astype(np.float32).reshape(len(y), -1) if y.dtype.kind == "f" else y
    return clone(net).fit(np.asarray(X, dtype=np.float32), targets)


def network_outputs(network: Any, X: Any, seed: int = 0) -> np.ndarray:
    """Return the outputs as the network gives them."""
    # skorch's prediction advances torch's generator.
    with seeded(seed, torch.device("cpu")):
        if isinstance(network, NeuralNet):
            return network.predict_proba(_as_input(network.module_, X))
        device = next(network.parameters(), torch.empty(0, device="cpu")).device
        with plain_torch(device), torch.no_grad():
            batches = _as_input(network, X).split(_ROWS_AT_ONCE)
            outputs = [_logits(network(batch.to(device))).cpu() for batch in batches]
            return torch.cat(outputs).double().numpy()


def _as_input(module: nn.Module, X: Any) -> torch.Tensor:
    inputs = X if isinstance(X, torch.Tensor) else torch.tensor(np.ascontiguousarray(X))
    takes_indices = any(
        isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in module.modules()
    )
    if takes_indices and not inputs.is_floating_point():
        return inputs
    return inputs.to(next(module.parameters(), torch.empty(0)).dtype)


def _logits(output: Any) -> torch.Tensor:
    """Take the logits of a Hugging Face model's output, or the first of several outputs."""
    return output[0] if isinstance(output, tuple | list) else getattr(output, "logits", output)
