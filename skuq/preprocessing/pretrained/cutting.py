"""Cut a pretrained model in two: the layers that stay frozen, and the last ones, which learn.

The model's own ``forward`` runs both parts, so its masks, positions and pooling stay its own.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends import mkldnn

from skuq.preprocessing.pretrained.batches import inference
from skuq.preprocessing.pretrained.checkpoints import Checkpoint
from skuq.preprocessing.pretrained.kernels import (
    QuickProducts,
    class_token_only,
    in_bfloat16,
    pack,
)
from skuq.preprocessing.pretrained.precision import (
    has_bfloat16,
    suits_bfloat16,
    use_bfloat16,
    use_bfloat16_for_texts,
)
from skuq.preprocessing.pretrained.readers import PhotoReader, TextReader
from skuq.preprocessing.pretrained.states import StateFile, padded
from skuq.training.settings import plain_torch

# As a share of the features' length.
_ROUNDING = 1e-3
# What stands for each layer in this thread's present pass.
_layers_now: ContextVar[Sequence[Callable[..., Any]]] = ContextVar("layers")


class _StandIn(nn.Module):
    def __init__(self, depth: int, layer: nn.Module) -> None:
        super().__init__()
        vars(self).update(depth=depth, original=layer)

    def __getattr__(self, name: str) -> Any:
        """A model may read its layers' settings."""
        return getattr(self.original, name)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return _layers_now.get()[self.depth](*arguments, **keywords)


class _Reached(Exception):
    """Ends a pass at the first layer that learns, with that layer's input."""


def _stop(state: Tensor, *_: Any, **__: Any) -> None:
    raise _Reached(state)


class CutModel:
    """Run the frozen layers on inputs, or any copy of the last layers on a batch of states."""

    def __init__(self, embedder: Any, n_learning: int | float, device: torch.device) -> None:
        checkpoint: Checkpoint = embedder.checkpoint
        self.key, self.device, self.kept = embedder.key, device, StateFile()
        self._reader: Any = (PhotoReader if checkpoint.reads_images else TextReader)(
            embedder, device
        )
        self.summary = self._reader.summary
        name, layers = _find_layers(self._reader.model)
        n_last = n_learning if isinstance(n_learning, int) else round(n_learning * len(layers))
        if n_last > len(layers):
            raise ValueError(f"{checkpoint.name!r} has {len(layers)} layers, and not {n_last}.")
        n_frozen = len(layers) - max(n_last, 1)
        self._frozen, self._last = list(layers[:n_frozen]), layers[n_frozen:]
        if isinstance(self._reader, TextReader):
            self._reader.prepare(layers[:n_frozen])
        stand_ins = nn.ModuleList(_StandIn(*each) for each in enumerate(layers))
        self._reader.model.set_submodule(name, stand_ins)
        try:
            self.n_features = self._rehearse()
        except (RuntimeError, TypeError, AttributeError, LookupError) as error:
            raise ValueError(
                f"skuq cannot run the last layers of {checkpoint.name!r} by themselves ({error}). "
                "Use its frozen features, from PretrainedFeatures."
            ) from error
        if suits_bfloat16(checkpoint, device):
            self._reader.model.set_submodule(name, nn.ModuleList(self._frozen))
            convert = use_bfloat16 if checkpoint.reads_images else use_bfloat16_for_texts
            convert(self._reader.model)
            self._reader.model.set_submodule(name, stand_ins)
        elif device.type == "cpu" and mkldnn.is_available():
            pack(nn.ModuleList(self._frozen))

    def last_layers(self) -> nn.ModuleList:
        """Return a copy to train, on the CPU."""
        return copy.deepcopy(self._last).cpu().requires_grad_()

    def order(self, sources: Any) -> np.ndarray:
        """Return the rows in the order in which they should share batches."""
        return np.argsort(list(map(self._reader.length, sources)), kind="stable")

    def states(self, sources: list[Any]) -> list[Tensor]:
        """Run the frozen layers."""
        return self._reader.states(sources, self._run_frozen)

    def _run_frozen(self, inputs: Any) -> Tensor:
        try:
            with inference(self.device):
                return self._run([*self._frozen, _stop], inputs)
        except _Reached as reached:
            return reached.args[0].float().cpu()

    def features(self, last: nn.ModuleList, states: Tensor, training: bool = False) -> Tensor:
        """Run the last layers, and the model's pooling, on a padded batch of states.

        Training takes bfloat16 where that is quicker. Its rounding would show in a prediction.
        """
        layers: list[Callable[..., Any]] = list(last)
        if (config := self._reader.model.config).model_type == "dinov2":
            layers[-1] = partial(class_token_only, last[-1], config.num_attention_heads)
        if training and has_bfloat16(states.device):
            layers = [partial(in_bfloat16, layer) for layer in layers]

        def run_from(state: Tensor, any_inputs: Any) -> Tensor:
            def first(_: Tensor, *arguments: Any, **keywords: Any) -> Any:
                return layers[0](state, *arguments, **keywords)

            return self._run([*self._skipped, first, *layers[1:]], any_inputs)

        only_reads = states.is_cpu and not torch.is_grad_enabled()
        with QuickProducts() if only_reads and mkldnn.is_available() else nullcontext():
            return self._reader.finish(states, run_from)

    def _run(self, layers: Sequence[Callable[..., Any]], inputs: Any) -> Tensor:
        token = _layers_now.set(layers)
        try:
            return self._reader.run(inputs)
        finally:
            _layers_now.reset(token)

    @torch.no_grad()
    def _rehearse(self) -> int:
        """Note what the frozen layers return, to skip them later, and check that this works."""
        self._skipped: list[Callable[..., Any]] = []

        def note(layer: nn.Module, *arguments: Any, **keywords: Any) -> Any:
            output = layer(*arguments, **keywords)
            if len(self._skipped) < len(self._frozen):
                self._skipped.append(lambda *_, **__: output)
            return output

        layers = [*(partial(note, layer) for layer in self._frozen), *self._last]
        whole = torch.cat(
            [self._run(layers, *self._reader.inputs(x)) for x in self._reader.examples]
        )
        states = padded(self.states(list(self._reader.examples))).to(self.device)
        in_parts = self.features(self._last, states)
        if not (in_parts - whole).norm() <= _ROUNDING * whole.norm():
            raise RuntimeError("they then give other features")
        return whole.shape[1]


def _find_layers(model: nn.Module) -> tuple[str, Any]:
    """Return the list of layers that holds the most weights, and its name."""
    lists = [each for each in model.named_modules() if isinstance(each[1], nn.ModuleList)]
    if not lists:
        raise ValueError(f"skuq finds no list of layers in a {type(model).__name__}.")
    return max(lists, key=lambda each: sum(weight.numel() for weight in each[1].parameters()))


@lru_cache(maxsize=2, typed=True)
def cut_model(embedder: Any, n_learning: int | float, device: torch.device) -> CutModel:
    """Cut once for all members, trials and clones. A float is a share of the layers."""
    with plain_torch(device):
        return CutModel(embedder, n_learning, device)
