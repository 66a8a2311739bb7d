"""Embed images with a transformers vision model."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache, partial
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.utils import gen_batches
from torch import Tensor

from skuq._utils.deep_images import Levels, deep_pixels, on_scale
from skuq._utils.images import opened, to_rgb
from skuq.preprocessing.pretrained.batches import Embed, inference
from skuq.preprocessing.pretrained.checkpoints import Checkpoint, loading
from skuq.preprocessing.pretrained.decoding import (
    MARGIN,
    MARGIN_OF_A_WHOLE_FRAME,
    Resizing,
    WholeFrame,
    decode_reduced,
    find_resizing,
    find_whole_frame,
    probe_picture,
)
from skuq.preprocessing.pretrained.precision import use_bfloat16

_CAPTIONS_AT_ONCE = 32


class _Loaded(NamedTuple):
    model: Any
    # The whole of a model that embeds texts too, such as SigLIP or CLIP.
    towers: Any
    processor: Any
    resizing: Resizing | None
    frame: WholeFrame | None


@dataclass(frozen=True)
class PhotoEmbedder:
    """A vision model, and the settings of PretrainedFeatures that concern it."""

    checkpoint: Checkpoint
    device: torch.device
    whole: bool
    # None scales each image as a set of its own.
    levels: Levels | None
    bfloat16: bool

    def key(self, source: Any) -> bytes:
        """Identify a file by its bytes, and any other image by its pixels."""
        if isinstance(source, str | os.PathLike):
            # Opening it first refuses at once what is no image, or too large a one.
            with opened(source), Path(source).open("rb") as file:
                return b"file" + hashlib.file_digest(file, "sha256").digest()
        image = self._rgb(source)
        return repr(image.size).encode() + hashlib.sha256(image.tobytes()).digest()

    def order(self, sources: list[Any]) -> list[int]:
        return list(range(len(sources)))

    def probe(self) -> Image.Image:
        return probe_picture()

    def load(self) -> Embed:
        return partial(self._embed, _load(self.checkpoint, self.device, self.bfloat16))

    def embed_captions(self, captions: list[str]) -> np.ndarray | None:
        """Return texts' features in the space of the images', if the model has one for both."""
        towers = _load(self.checkpoint, self.device, self.bfloat16).towers
        if towers is None or not self.checkpoint.has("tokenizer.json"):
            return None
        with loading(self.checkpoint.name):
            # SigLIP's own tokenizer class would need SentencePiece to give the same tokens.
            from transformers import PreTrainedTokenizerFast

            tokenizer = PreTrainedTokenizerFast.from_pretrained(
                self.checkpoint.folder, **self.checkpoint.source
            )
        length = min(tokenizer.model_max_length, towers.config.text_config.max_position_embeddings)
        # SigLIP reads its last position, and so needs all the padding.
        tokenize = partial(tokenizer, padding="max_length", truncation=True, max_length=length)
        found = []
        with inference(torch.device("cpu")):
            for rows in gen_batches(len(captions), _CAPTIONS_AT_ONCE):
                # All these models learned from lower case, but SigLIP 2's tokenizer leaves it.
                tokens = tokenize([each.lower() for each in captions[rows]], return_tensors="pt")
                found.append(F.normalize(towers.get_text_features(**tokens).pooler_output))
        return torch.cat(found).numpy()

    def pictures(self, loaded: _Loaded, sources: list[Any]) -> list[Image.Image]:
        resizing = loaded.frame.resizing if self.whole and loaded.frame else loaded.resizing
        return [self._picture(source, resizing) for source in sources]

    def pixels(self, loaded: _Loaded, images: list[Image.Image]) -> Tensor:
        """Return the pictures as the model reads them, on the CPU."""
        with inference(torch.device("cpu")):
            if self.whole and loaded.frame:
                return loaded.frame(images)
            return loaded.processor(images, return_tensors="pt").pixel_values

    def _embed(self, loaded: _Loaded, sources: list[Any]) -> np.ndarray:
        images = self.pictures(loaded, sources)
        pixels = self.pixels(loaded, images)
        with inference(self.device):
            # A view would keep every token of the batch alive.
            return self._features(loaded, pixels.to(self.device)).cpu().numpy().copy()

    def _features(self, loaded: Any, pixels: Tensor) -> Tensor:
        if loaded.towers is None:
            return summarise(loaded.model, run(loaded.model, pixels))
        return F.normalize(loaded.towers.get_image_features(pixels).pooler_output)

    def _picture(self, source: Any, resizing: Resizing | None) -> Image.Image:
        if resizing is None:
            return self._rgb(source)
        may_reduce = isinstance(source, str | os.PathLike)
        margin = MARGIN_OF_A_WHOLE_FRAME if self.whole else MARGIN
        reduced = decode_reduced(source, resizing, margin) if may_reduce else None
        return reduced or resizing(self._rgb(source))

    def _rgb(self, source: Any) -> Image.Image:
        if (pixels := deep_pixels(source)) is not None:
            return Image.fromarray(on_scale(pixels, self.levels)).convert("RGB")
        return to_rgb(source, stretch=True)


def run(model: Any, pixels: Tensor) -> Any:
    inputs = {"pixel_values": pixels}
    if "noise" in signature(model.forward).parameters:
        # A masked autoencoder shuffles its patches by this, and by chance without it.
        n_patches = model.embeddings.patch_embeddings.num_patches
        inputs["noise"] = torch.arange(n_patches).expand(len(pixels), -1).to(pixels)
    return model(**inputs)


def summarise(model: Any, output: Any) -> Tensor:
    """Take the model's pooled output, or else its class token, or else its mean over the image."""
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    hidden = output.last_hidden_state
    has_class_token = any(
        name.endswith(("cls_token", "class_embedding")) for name, _ in model.named_parameters()
    )
    if hidden.ndim == 3 and has_class_token:
        return hidden[:, 0].flatten(1)
    if hidden.ndim == 3:
        return hidden.mean(1)
    if hidden.ndim == 4 and hidden.shape[1] in getattr(model.config, "hidden_sizes", ()):
        return hidden.mean((2, 3))
    raise ValueError(
        f"skuq cannot pool the output of a {type(model).__name__}, of shape {tuple(hidden.shape)}."
    )


def _first_token(layer: Any, given: tuple[Tensor]) -> Tensor:
    """Nothing reads the other tokens, so the last layer is spared them."""
    return given[0][:, :1]


@lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint, device: torch.device, bfloat16: bool) -> _Loaded:
    """Load once for all the clones that a search makes."""
    with loading(checkpoint.name, device):
        from transformers import AutoImageProcessor, AutoModel

        whole = checkpoint.network(AutoModel)
        model = getattr(whole, "vision_model", whole).to(device)
        # The weights are mapped from their file, so a text tower is not read until it runs.
        towers = whole if hasattr(whole, "get_text_features") else None
        if hasattr(towers, "visual_projection"):
            whole.visual_projection.to(device)
        if hasattr(model.config, "mask_ratio"):
            model.config.mask_ratio = 0.0
        if model.config.model_type == "dinov2":
            model.encoder.layer[-1].mlp.register_forward_pre_hook(_first_token)
        if bfloat16:
            use_bfloat16(model)
        # Left to choose, transformers would resize differently where torchvision is installed.
        processor = AutoImageProcessor.from_pretrained(
            checkpoint.folder, backend="pil", **checkpoint.source
        )
        return _Loaded(
            model, towers, processor, find_resizing(processor), find_whole_frame(processor)
        )
