"""Embed texts with sentence-transformers."""

import copy
import hashlib
import math
import re
import textwrap
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skuq.preprocessing.pretrained.batches import Embed, inference
from skuq.preprocessing.pretrained.blending import blend
from skuq.preprocessing.pretrained.checkpoints import SAFE_WEIGHTS, Checkpoint, find_model, loading

# The share of a model's tokens that a piece of a long text is meant to fill.
_FILL = 0.85
_WORD = re.compile(r"[^\W\d_]+")
_E5 = re.compile(r"(?<![a-z\d])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


@dataclass(frozen=True)
class TextEmbedder:
    """A text model, and the settings of PretrainedFeatures that concern it."""

    checkpoint: Checkpoint
    device: torch.device
    whole: bool
    # Changes the model once it is loaded.
    adjust: Any = None
    # Stands before each text, unless the model's settings have a prompt.
    prefix: str = ""
    blend: bool = False

    def key(self, source: str) -> bytes:
        return hashlib.sha256(source.encode()).digest()

    def order(self, sources: list[str]) -> list[int]:
        """Texts of like length share a batch, which saves padding."""
        tokenizer = _load(self.checkpoint, self.device, self.adjust)[1]
        return np.argsort(
            [-len(tokenizer.encode(text, verbose=False)) for text in sources]
        ).tolist()

    def probe(self) -> str:
        return "My card is lost: is 42.50 the rate of the Euro at the Café?"

    def load(self) -> Embed:
        return partial(self._embed, *_load(self.checkpoint, self.device, self.adjust))

    def _embed(self, model: Any, counter: Any, texts: list[str]) -> np.ndarray:
        prompt = model.prompts.get(model.default_prompt_name) or self.prefix
        room = model.max_seq_length - len(counter.encode(prompt)) if self.whole else math.inf
        # A token takes at least a byte, so a short text needs no counting.
        pieces = [
            [(text, 1)] if len(text.encode()) < room else _pieces(text, counter, room)
            for text in texts
        ]
        flat, size = [piece for each in pieces for piece, _ in each], len(texts)
        with inference(self.device):
            if self.blend:
                batches = (flat[start : start + size] for start in range(0, len(flat), size))
                found = np.vstack([blend(model, counter, prompt, each) for each in batches])
            else:
                found = model.encode(
                    flat, prompt=prompt or None, batch_size=size, show_progress_bar=False
                )
        parts = np.split(found, np.cumsum([len(each) for each in pieces])[:-1])
        return np.array([_average(*each) for each in zip(parts, pieces, strict=True)])


def usual_prefix(checkpoint: Checkpoint) -> str:
    """E5's card asks for a prefix that its settings do not hold."""
    return "query: " if _E5.search(Path(checkpoint.name).name) else ""


def _pieces(text: str, counter: Any, room: float) -> list[tuple[str, int]]:
    """Cut a text between words into pieces that the model reads whole, and count their tokens."""
    n_tokens = len(counter.encode(text, add_special_tokens=False, verbose=False))
    if n_tokens <= room or len(text) < 2:
        return [(text, n_tokens)]
    # Lines are as even as can be, with slack for their last word and for denser passages.
    n_lines = math.ceil(n_tokens / (_FILL * max(room, 1)))
    lines = textwrap.wrap(text, max(1, min(int(len(text) / n_lines * 1.05), len(text) - 1)))
    return [piece for line in lines or [""] for piece in _pieces(line, counter, room)]


def _average(features: np.ndarray, pieces: list[tuple[str, int]]) -> np.ndarray:
    """Weigh pieces by their length. The result is as long as they are, like a short text's."""
    if len(pieces) == 1:
        return features[0]
    mean = np.average(features, axis=0, weights=[1 + n_tokens for _, n_tokens in pieces])
    length = np.linalg.norm(features, axis=1).mean()
    return (mean * length / (np.linalg.norm(mean) or 1)).astype(np.float32)


def known_share(texts: list[str], name: str, revision: str | None) -> float:
    """Return the mean share of a text's letters that lie in words which are one token each."""
    checkpoint = find_model(name, revision)
    with loading(name):
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, **checkpoint.source)

    @cache
    def is_known(word: str) -> bool:
        tokens = tokenizer.tokenize(f" {word.lower()}")
        return len(word) > 1 and len(tokens) == 1 and tokens[0] != tokenizer.unk_token

    shares = [
        np.average(list(map(is_known, words)), weights=list(map(len, words)))
        for words in map(_WORD.findall, texts)
        if words
    ]
    return float(np.mean(shares or [1]))


@lru_cache(maxsize=2)
def _load(checkpoint: Checkpoint, device: torch.device, adjust: Any) -> tuple[Any, Any]:
    """Return the model, and a tokenizer that counts. Load once for all the clones of a search."""
    with loading(checkpoint.name, device):
        from sentence_transformers import SentenceTransformer

        model: Any = SentenceTransformer(
            checkpoint.folder,
            device=str(device),
            model_kwargs={**SAFE_WEIGHTS},
            **checkpoint.source,
        )
        # The library does not tell whether the file had all the weights.
        checkpoint.network(type(model[0].auto_model))
        if adjust:
            adjust(model, checkpoint)
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
        # A call with other settings changes a tokenizer, which workers may not do side by side.
        counter = copy.deepcopy(model.tokenizer)
        for tokenize in model.preprocess, counter:
            tokenize([""])
        return model, counter
