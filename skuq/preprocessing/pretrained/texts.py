"""Embed texts with sentence-transformers."""

import copy
import hashlib
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from skuq.preprocessing.pretrained.batches import Embed, inference
from skuq.preprocessing.pretrained.checkpoints import SAFE_WEIGHTS, Checkpoint, loading


class TextEmbedder(NamedTuple):
    """A text model, and the settings of PretrainedFeatures that concern it."""

    checkpoint: Checkpoint
    device: torch.device
    sentence_settings: bool

    def key(self, source: str) -> bytes:
        return hashlib.sha256(source.encode()).digest()

    def order(self, sources: list[str]) -> list[int]:
        """Texts of like length share a batch, which saves padding."""
        tokenizer = _load(self.checkpoint, self.device, self.sentence_settings)[1]
        return np.argsort(
            [-len(tokenizer.encode(text, verbose=False)) for text in sources]
        ).tolist()

    def probe(self) -> str:
        return "My card is lost: is 42.50 the rate of the Euro at the Café?"

    def load(self) -> Embed:
        return partial(self._embed, _load(self.checkpoint, self.device, self.sentence_settings)[0])

    def _embed(self, model: Any, texts: list[str]) -> np.ndarray:
        with inference(self.device):
            return model.encode(texts, batch_size=len(texts), show_progress_bar=False)


@lru_cache(maxsize=2)
def _load(checkpoint: Checkpoint, device: torch.device, sentence_settings: bool) -> tuple[Any, Any]:
    """Return the model, and a tokenizer that counts. Load once for all the clones of a search."""
    with loading(checkpoint.name, device):
        from sentence_transformers import SentenceTransformer
        from transformers import AutoTokenizer

        model: Any = SentenceTransformer(
            checkpoint.name, device=str(device), model_kwargs={**SAFE_WEIGHTS}, **checkpoint.source
        )
        # The library does not tell whether the file had all the weights.
        checkpoint.network(type(model[0].auto_model))
        if not sentence_settings:
            model.default_prompt_name = model.truncate_dim = None
            model[0].processor = AutoTokenizer.from_pretrained(
                checkpoint.name,
                model_max_length=model.max_seq_length,
                padding_side="right",
                **checkpoint.source,
            )
            if not checkpoint.has("modules.json"):
                model[1].pooling_mode = "mean"
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
        # A call with other settings changes a tokenizer, which workers may not do side by side.
        counter = copy.deepcopy(model.tokenizer)
        for tokenize in model.preprocess, counter:
            tokenize([""])
        return model, counter
