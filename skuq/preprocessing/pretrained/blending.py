"""Blend several layers' views of a text, for classes that are not about its topic.

A sentence model's output is trained to tell what a text is about. The layer before it keeps more
of the tone, and the first word, a layer earlier still, tells a question's or a request's kind.
"""

from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import normalize

from skuq.preprocessing.pretrained.checkpoints import Checkpoint
from skuq.preprocessing.pretrained.precision import use_bfloat16_for_texts

# These set each view's centre and scale, so that a text's features depend on no other of the
# user's. Changing them changes the features of stored models.
_YARDSTICKS = (
    "Where can I change the date of my trip?",
    "The battery died after a week, and nobody answers.",
    "A warm and funny story that I would gladly read again.",
    "Please send the signed contract by Friday.",
    "Prices rose by 3% in March, the ministry said.",
    "who won the game last night",
    "Patient reports a dry cough and mild fever.",
    "I am not sure that this is what we agreed on.",
    "Error 504 when uploading large files",
    "She leaves the village to look for her brother.",
    "Thanks, that worked!",
    "How long should rice be cooked?",
)


def keep_layers(model: Any, checkpoint: Checkpoint) -> None:
    model[0].auto_model.config.output_hidden_states = True


def keep_layers_in_bfloat16(model: Any, checkpoint: Checkpoint) -> None:
    keep_layers(model, checkpoint)
    use_bfloat16_for_texts(model[0].auto_model)


def blend(model: Any, counter: Any, prompt: str, texts: list[str]) -> np.ndarray:
    """Return the sum of the views, with equal spread in each, at unit length."""
    first_word, centres, scales = _yardstick(model, counter, prompt)
    return normalize(((_views(model, prompt, first_word, texts) - centres) / scales).sum(axis=0))


@lru_cache(maxsize=2)
def _yardstick(model: Any, counter: Any, prompt: str) -> tuple[int, np.ndarray, np.ndarray]:
    pairs = zip_longest(counter.encode(prompt), counter.encode(f"{prompt}a"))
    first_word = int(np.argmax([without != beside for without, beside in pairs]))
    views = _views(model, prompt, first_word, list(_YARDSTICKS))
    scales = np.sqrt(views.var(axis=1, keepdims=True).sum(axis=2, keepdims=True))
    return first_word, views.mean(axis=1, keepdims=True), np.where(scales > 1e-4, scales, 1)


def _views(model: Any, prompt: str, first_word: int, texts: list[str]) -> np.ndarray:
    """Return (views, texts, width) unit vectors."""
    batch = model.preprocess(texts, prompt=prompt or None)
    found = model({k: v.to(model.device) if torch.is_tensor(v) else v for k, v in batch.items()})
    layers, mask = found["all_layer_embeddings"], found["attention_mask"]
    # Padding may be on either side, and a text may have no word.
    first = mask.argmax(dim=1) + (mask.sum(dim=1) - 1).clamp(0, first_word)
    views = (
        found["sentence_embedding"],
        (layers[-2] * mask[..., None]).sum(dim=1),
        layers[max(len(layers) - 3, 0)][torch.arange(len(texts)), first],
    )
    # A model's output may be projected to another width than its layers'.
    padded = torch.nn.utils.rnn.pad_sequence([each.float().T for each in views], batch_first=True)
    return torch.nn.functional.normalize(padded.mT, dim=2).cpu().numpy()
