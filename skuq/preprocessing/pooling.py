"""Run a pretrained model on a batch, and reduce its output to one row per input, as it would."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from skuq.preprocessing.checkpoints import Checkpoint


def embed_texts(checkpoint: Checkpoint, texts: Sequence[str]) -> Tensor:
    assert checkpoint.pooling is not None
    mode, normalises, longest = checkpoint.pooling
    batch = checkpoint.processor(
        list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt"
    ).to(checkpoint.model.device)
    tokens, mask = checkpoint.model(**batch).last_hidden_state, batch["attention_mask"][..., None]
    if mode == "mean":
        pooled = (tokens * mask).sum(1) / mask.sum(1).clamp(min=1)
    elif mode == "max":
        pooled = tokens.masked_fill(mask == 0, -torch.inf).amax(1)
    else:
        pooled = tokens[:, 0] if mode == "cls" else tokens[range(len(tokens)), mask.sum((1, 2)) - 1]
    return F.normalize(pooled) if normalises else pooled


def embed_images(
    checkpoint: Checkpoint, images: Sequence[Image.Image], first_token: bool
) -> Tensor:
    """Take the model's pooled output, or else its class token, or else its mean over places."""
    model = checkpoint.model
    pixels = checkpoint.processor(list(images), return_tensors="pt")["pixel_values"].to(
        model.device
    )
    inputs = {"pixel_values": pixels}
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
