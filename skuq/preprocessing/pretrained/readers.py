"""How a model that is cut in two takes photos or texts, and pools what its layers give."""

import copy
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from skuq.preprocessing.pretrained import photos, texts
from skuq.preprocessing.pretrained.photos import PhotoEmbedder
from skuq.preprocessing.pretrained.states import padded
from skuq.preprocessing.pretrained.texts import TextEmbedder

_CPU = torch.device("cpu")
_MOST_PIECES, _TOKENS_AT_ONCE = 4, 1024
_BERT_LIKE, _MASKED = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta"), 1e9


class PhotoReader:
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
        images = self.embedder.pictures(self.loaded, [source])
        return [self.embedder.pixels(self.loaded, images).to(self.device)]

    def run(self, pixels: Tensor) -> Tensor:
        return self.embedder._features(self.loaded, pixels)

    def length(self, source: Any) -> int:
        return 0

    def states(self, sources: list[Any], run: Callable[[Any], Tensor]) -> list[Tensor]:
        """One photo fills a core, and its state then depends on no other."""
        return [run(*self.inputs(source))[0] for source in sources]

    def finish(self, states: Tensor, run_from: Callable[[Tensor, Any], Tensor]) -> Tensor:
        return run_from(states, self.any_pixels)

    def summary(self, states: Tensor) -> Tensor:
        return states.mean((2, 3) if states.ndim == 4 else 1)


class TextReader:
    """A text model. A row's state is (pieces, tokens, width), and padding is zero."""

    examples = "is", "my card is lost"

    def __init__(self, embedder: TextEmbedder, device: torch.device) -> None:
        self.embedder, self.device = embedder, device
        self.whole, self.counter = texts._load.__wrapped__(embedder.checkpoint, _CPU, None)
        self.model = self.whole.requires_grad_(False).to(device).eval()[0].auto_model
        self.most_tokens = 1
        self.prompt = self.whole.prompts.get(self.whole.default_prompt_name) or embedder.prefix

    def prepare(self, frozen: nn.Module) -> None:
        """Plain attention learns quicker, but only the fused one rounds alike in any batch."""
        fused = copy.deepcopy(self.model.config)
        if fused._attn_implementation == "sdpa":
            self.model.set_attn_implementation("eager")
            self.most_tokens = _TOKENS_AT_ONCE
            for module in frozen.modules():
                if "config" in vars(module):
                    module.config = fused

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

    def length(self, text: str) -> int:
        return len(self.counter.encode(text, add_special_tokens=False, verbose=False))

    def states(self, sources: list[str], run: Callable[[Any], Tensor]) -> list[Tensor]:
        """Only pieces of one length share a pass, since padding would change their rounding."""
        pieces = [self.inputs(text) for text in sources]
        by_length, found = defaultdict(list), dict[int, Tensor]()
        for piece in chain(*pieces):
            by_length[piece["input_ids"].shape[1]].append(piece)
        for length, alike in by_length.items():
            for rows in gen_batches(len(alike), max(1, self.most_tokens // length)):
                batch = {key: torch.cat([each[key] for each in alike[rows]]) for key in alike[0]}
                found.update(zip(map(id, alike[rows]), run(batch), strict=True))
        return [padded([found[id(piece)] for piece in each]) for each in pieces]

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
