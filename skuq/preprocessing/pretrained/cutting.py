"""Cut a pretrained model in two: the layers that stay frozen, and the last ones, which learn.

The model's own ``forward`` runs both parts, so its masks, positions and pooling stay its own.
"""

import copy
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skuq.preprocessing.pretrained import photos, texts
from skuq.preprocessing.pretrained.batches import inference
from skuq.preprocessing.pretrained.checkpoints import Checkpoint
from skuq.preprocessing.pretrained.photos import PhotoEmbedder
from skuq.preprocessing.pretrained.precision import suits_bfloat16, use_bfloat16
from skuq.preprocessing.pretrained.states import StateFile, padded
from skuq.preprocessing.pretrained.texts import TextEmbedder
from skuq.training.settings import plain_torch

_CPU = torch.device("cpu")
_MOST_PIECES = 4
_BERT_LIKE, _MASKED = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta"), 1e9
# As a share of the features' length.
_ROUNDING = 1e-3
# What stands for each layer in this thread's present pass.
_layers_now: ContextVar[Sequence[Callable[..., Any]]] = ContextVar("layers")


class _Photos:
    """A vision model. A row's state has the shape that the model gives it."""

    def __init__(self, embedder: PhotoEmbedder, device: torch.device) -> None:
        self.embedder, self.device = embedder, device
        self.loaded = photos._load.__wrapped__(embedder.checkpoint, _CPU, False)
        self.model = self.loaded.model
        whole = self.loaded.towers or self.model
        for name, child in whole.requires_grad_(False).named_children():
            child.to(_CPU if name.startswith("text") else device)
        self.examples = embedder.probe(), embedder.probe().rotate(90, expand=True)
        self.any_pixels = self.inputs(self.examples[0])[0].clone()

    def inputs(self, source: Any) -> list[Tensor]:
        return [self.embedder.pixels(self.loaded, [source]).to(self.device)]

    def run(self, pixels: Tensor) -> Tensor:
        return self.embedder._features(self.loaded, pixels)

    def join(self, states: list[Tensor]) -> Tensor:
        return states[0]

    def finish(self, states: Tensor, run_from: Callable[[Tensor, Any], Tensor]) -> Tensor:
        return run_from(states, self.any_pixels)

    def summary(self, states: Tensor) -> Tensor:
        return states.mean((2, 3) if states.ndim == 4 else 1)


class _Texts:
    """A text model. A row's state is (pieces, tokens, width), and padding is zero."""

    examples = "is", "my card is lost"

    def __init__(self, embedder: TextEmbedder, device: torch.device) -> None:
        self.embedder, self.device = embedder, device
        self.whole, self.counter = texts._load.__wrapped__(embedder.checkpoint, _CPU, None)
        self.model = self.whole.requires_grad_(False).to(device).eval()[0].auto_model
        # The fused kernels gain nothing on short texts, and have no second derivative.
        self.model.set_attn_implementation("eager")
        self.prompt = self.whole.prompts.get(self.whole.default_prompt_name) or embedder.prefix

    def inputs(self, text: str) -> list[dict[str, Tensor]]:
        room = self.whole.max_seq_length - len(self.counter.encode(self.prompt))
        pieces = (
            [(text, 1)] if len(text.encode()) < room else texts._pieces(text, self.counter, room)
        )
        chosen = np.linspace(0, len(pieces) - 1, min(len(pieces), _MOST_PIECES)).round().astype(int)
        found = (self.whole.preprocess([pieces[each][0]], self.prompt or None) for each in chosen)
        names = "input_ids", "token_type_ids", "attention_mask"
        return [{key: each[key].to(self.device) for key in names if key in each} for each in found]

    def run(self, tokens: dict[str, Tensor]) -> Tensor:
        given = dict(tokens)
        if self.device != _CPU and self.model.config.model_type in _BERT_LIKE:
            # To expand the mask itself, the model would read it, which stalls a GPU.
            given["attention_mask"] = (tokens["attention_mask"][:, None, None] - 1) * _MASKED
        found = tokens | {"token_embeddings": self.model(**given, use_cache=False)[0]}
        for layer in list(self.whole)[1:]:
            found = layer(found)
        return found["sentence_embedding"][:, : self.whole.truncate_dim]

    def join(self, states: list[Tensor]) -> Tensor:
        return padded(states)

    def finish(self, states: Tensor, run_from: Callable[[Tensor, Any], Tensor]) -> Tensor:
        is_token = (states[..., :2] != 0).any(-1)
        mask = is_token.flatten(0, 1)
        # A piece that only pads its row attends to one zero, and has no weight.
        mask = torch.cat([torch.ones_like(mask[:, :1]), mask[:, 1:]], 1).long()
        tokens = {"input_ids": torch.zeros_like(mask), "attention_mask": mask}
        features = run_from(states.flatten(0, 1), tokens).unflatten(0, states.shape[:2])
        if states.shape[1] == 1:
            return features[:, 0]
        # As in PretrainedFeatures, the mean of a long text's pieces is as long as they are.
        weights = is_token.sum(2, keepdim=True) / is_token.sum((1, 2), keepdim=True)
        length = (weights * features.norm(dim=2, keepdim=True)).sum(1)
        return nn.functional.normalize((weights * features).sum(1)) * length

    def summary(self, states: Tensor) -> Tensor:
        return states.sum((1, 2)) / (states[..., :2] != 0).any(-1).sum((1, 2))[:, None]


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
    """Run the frozen layers on one input, or any copy of the last layers on a batch of states."""

    def __init__(self, embedder: Any, n_learning: int | float, device: torch.device) -> None:
        checkpoint: Checkpoint = embedder.checkpoint
        self.key, self.device, self.kept = embedder.key, device, StateFile()
        self._reader: Any = (_Photos if checkpoint.reads_images else _Texts)(embedder, device)
        self.summary = self._reader.summary
        name, layers = _find_layers(self._reader.model)
        n_last = n_learning if isinstance(n_learning, int) else round(n_learning * len(layers))
        if n_last > len(layers):
            raise ValueError(f"{checkpoint.name!r} has {len(layers)} layers, and not {n_last}.")
        n_frozen = len(layers) - max(n_last, 1)
        self._frozen, self._last = list(layers[:n_frozen]), layers[n_frozen:]
        stand_ins = nn.ModuleList(_StandIn(*each) for each in enumerate(layers))
        self._reader.model.set_submodule(name, stand_ins)
        try:
            self.n_features = self._rehearse()
        except (RuntimeError, TypeError, AttributeError, LookupError) as error:
            raise ValueError(
                f"skuq cannot run the last layers of {checkpoint.name!r} by themselves ({error}). "
                "Use its frozen features, from PretrainedFeatures."
            ) from error
        if checkpoint.reads_images and suits_bfloat16(checkpoint, device):
            self._reader.model.set_submodule(name, nn.ModuleList(self._frozen))
            use_bfloat16(self._reader.model)
            self._reader.model.set_submodule(name, stand_ins)

    def last_layers(self) -> nn.ModuleList:
        """Return a copy to train, on the CPU."""
        return copy.deepcopy(self._last).cpu().requires_grad_()

    def state(self, source: Any) -> Tensor:
        """Run the frozen layers. One input at a time has no padding, and no batch's rounding."""
        states = []
        for inputs in self._reader.inputs(source):
            try:
                with inference(self.device):
                    self._run([*self._frozen, _stop], inputs)
            except _Reached as reached:
                states.append(reached.args[0][0].float().cpu())
        return self._reader.join(states)

    def features(self, last: nn.ModuleList, states: Tensor, training: bool = False) -> Tensor:
        """Run the last layers, and the model's pooling, on a padded batch of states.

        Training takes bfloat16 where that is quicker. Its rounding would show in a prediction.
        """
        layers: list[Callable[..., Any]] = list(last)
        if (config := self._reader.model.config).model_type == "dinov2":
            layers[-1] = partial(_class_token_only, last[-1], config.num_attention_heads)
        if training and states.is_cpu and has_bfloat16():
            layers = [partial(_in_bfloat16, layer) for layer in layers]

        def run_from(state: Tensor, any_inputs: Any) -> Tensor:
            def first(_: Tensor, *arguments: Any, **keywords: Any) -> Any:
                return layers[0](state, *arguments, **keywords)

            return self._run([*self._skipped, first, *layers[1:]], any_inputs)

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
        states = padded([self.state(each) for each in self._reader.examples]).to(self.device)
        in_parts = self.features(self._last, states)
        if not (in_parts - whole).norm() <= _ROUNDING * whole.norm():
            raise RuntimeError("they then give other features")
        return whole.shape[1]


def has_bfloat16() -> bool:
    """Other processors would emulate it, which is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _in_bfloat16(layer: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    # Inside a program's own autocast, cached copies of the weights would outlive the step.
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        return layer(*arguments, **keywords)


def _class_token_only(layer: Any, n_heads: int, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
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
