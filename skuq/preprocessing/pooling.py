"""Run a pretrained model on a batch, and reduce its output to one row per input, as it would."""

from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from skuq.preprocessing.checkpoints import Checkpoint


def tokenize(checkpoint: Checkpoint, texts: list[str]) -> list[dict[str, list[int]]]:
    """Return each text's inputs to the model, not yet padded."""
    assert checkpoint.pooling is not None
    columns = checkpoint.processor(texts, truncation=True, max_length=checkpoint.pooling[2])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def embed_tokens(checkpoint: Checkpoint, tokens: list[dict[str, list[int]]]) -> Tensor:
    """Pool as sentence-transformers would."""
    assert checkpoint.pooling is not None
    mode, normalises, _ = checkpoint.pooling
    padded = checkpoint.processor.pad(tokens, return_attention_mask=True, verbose=False)
    batch = {
        name: torch.tensor(each, device=checkpoint.model.device) for name, each in padded.items()
    }
    hidden, mask = checkpoint.model(**batch).last_hidden_state, batch["attention_mask"][..., None]
    if mode == "mean":
        pooled = (hidden * mask).sum(1) / mask.sum(1).clamp(min=1)
    elif mode == "max":
        pooled = hidden.masked_fill(mask == 0, -torch.inf).amax(1)
    else:
        pooled = hidden[:, 0] if mode == "cls" else hidden[range(len(hidden)), mask.sum((1, 2)) - 1]
    return F.normalize(pooled) if normalises else pooled


def embed_pixels(checkpoint: Checkpoint, pixels: Tensor, first_token: bool) -> Tensor:
    """Take the model's pooled output, or else its class token, or else its mean over places."""
    model = checkpoint.model
    inputs = {"pixel_values": pixels.to(model.device)}
    if "noise" in signature(model.forward).parameters:
        # A masked autoencoder shuffles its patches by this, and by chance without it.
        n_patches = model.embeddings.patch_embeddings.num_patches
        inputs["noise"] = (
            torch.arange(n_patches, device=model.device).expand(len(pixels), -1).float()
        )
    output = model(**inputs)
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    hidden = output.last_hidden_state
    if first_token or (hidden.ndim == 3 and _has_class_token(model)):
        return hidden[:, 0].flatten(1)
    if hidden.ndim == 3:
        return hidden.mean(1)
    if hidden.ndim == 4 and hidden.shape[1] in getattr(model.config, "hidden_sizes", ()):
        return hidden.mean((2, 3))
    raise ValueError(
        f"skuq cannot pool the output of a {type(model).__name__}, of shape {tuple(hidden.shape)}."
    )


def _has_class_token(model: Any) -> bool:
    return any(
        name.endswith(("cls_token", "class_embedding")) for name, _ in model.named_parameters()
    )
