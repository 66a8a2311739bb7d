"""Get outputs from any estimator, skorch net or torch module, and change nothing in it."""

import copy
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from skorch import NeuralNet
from torch import nn

from skuq._utils.groups import groups_argument
from skuq._utils.sklearn_private import take_rows
from skuq.training.devices import seeded
from skuq.training.settings import plain_torch

_ROWS_AT_ONCE = 256
_ROUNDING = 1e-5


def trained_model(estimator: Any, X: Any) -> Any:
    """Return the model if it is to be taken as trained, else None. A network is copied."""
    is_frozen = isinstance(estimator, FrozenEstimator)
    model = estimator.estimator if is_frozen else estimator
    if isinstance(model, nn.Module):
        return _repeatable(copy.deepcopy(model).eval(), X)
    if isinstance(model, NeuralNet) and model.initialized_:
        return _repeatable(copy.deepcopy(model), X)
    return model if is_frozen else None


def fit_copy(estimator: Any, X: Any, y: np.ndarray, units: np.ndarray) -> Any:
    """Fit a clone. One that takes groups gets them, if any rows belong together."""
    if isinstance(estimator, NeuralNet):
        targets = y.astype(np.float32)[:, None] if y.dtype.kind == "f" else y
        return clone(estimator).fit(np.asarray(X, dtype=np.float32), targets)
    groups = units if len(np.unique(units)) not in (1, len(units)) else None
    return clone(estimator).fit(X, y, **groups_argument(estimator, groups))


def _repeatable(model: Any, X: Any) -> Any:
    """Refuse a trained network whose outputs for the same rows differ from call to call."""
    rows, is_net = take_rows(X, np.arange(2)), isinstance(model, NeuralNet)
    found = []
    for seed in 0, 1:
        with seeded(seed, torch.device("cpu")):
            found.append(_net_outputs(model, rows) if is_net else raw_outputs(model, rows))
    if np.abs(found[0] - found[1]).max() > _ROUNDING * np.abs(found[0]).max():
        raise ValueError(
            "The network stays random in evaluation mode: two calls on the same rows differ. Make "
            "its noise depend on self.training, as in F.dropout(x, training=self.training)."
        )
    return model


def is_network(model: Any) -> bool:
    return isinstance(model, nn.Module | NeuralNet)


def raw_outputs(model: Any, X: Any) -> np.ndarray:
    """Return (rows, outputs): probabilities, or else logits, or else marks on the labels."""
    if isinstance(model, nn.Module):
        device = next(model.parameters(), torch.empty(0, device="cpu")).device
        with plain_torch(device), torch.no_grad():
            batches = _as_input(model, X).split(_ROWS_AT_ONCE)
            outputs = [_logits(model(batch.to(device))).cpu() for batch in batches]
            found = torch.cat(outputs).double().numpy()
    elif isinstance(model, NeuralNet):
        # skorch's prediction advances torch's generator.
        with seeded(0, torch.device("cpu")):
            found = _net_outputs(model, X)
    elif hasattr(model, "predict_proba"):
        found = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        found = model.decision_function(X)
    else:
        found = np.asarray(model.predict(X))[:, None] == model.classes_
    return _finite_rows(found)


def _net_outputs(net: NeuralNet, X: Any) -> np.ndarray:
    return net.predict_proba(X if isinstance(X, dict) else _as_input(net.module_, X))


def predictions(model: Any, X: Any) -> np.ndarray:
    """Return a regressor's one number for each row."""
    found = raw_outputs(model, X) if is_network(model) else _finite_rows(model.predict(X))
    if found.shape[1] != 1:
        raise ValueError(f"The model gives {found.shape[1]} outputs for each row, and not one.")
    return found[:, 0]


def _finite_rows(outputs: Any) -> np.ndarray:
    found = np.asarray(outputs, dtype=np.float64)
    if not np.isfinite(found).all():
        raise ValueError(
            f"The model's output for row {np.argwhere(~np.isfinite(found))[0, 0]} of X is not "
            "finite."
        )
    return found.reshape(len(found), -1)


def are_probabilities(outputs: np.ndarray, model: Any) -> bool:
    """Tell probabilities from logits. A network's one output may be either."""
    if not is_network(model):
        return hasattr(model, "predict_proba") or not hasattr(model, "decision_function")
    in_range = outputs.min() >= 0 and outputs.max() <= 1
    return bool(
        in_range and (outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1, atol=1e-3))
    )


def to_logits(outputs: np.ndarray, are_probabilities: bool, smallest: float) -> np.ndarray:
    """Return one logit per class. One output speaks of the second of two classes."""
    if outputs.shape[1] == 1:
        outputs = np.column_stack([1 - outputs if are_probabilities else 0 * outputs, outputs])
    return np.log(outputs + smallest) if are_probabilities else outputs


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
