"""A photo as a grid of features, from a vision model's later middle layers."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skuq.preprocessing.pretrained.batches import Embed, embed_all, inference
from skuq.preprocessing.pretrained.cache import FeatureCache
from skuq.preprocessing.pretrained.checkpoints import Checkpoint, loading
from skuq.preprocessing.pretrained.decoding import WholeFrame, find_whole_frame
from skuq.preprocessing.pretrained.features import PretrainedFeatures, _code_version
from skuq.preprocessing.pretrained.inputs import as_images
from skuq.preprocessing.pretrained.photos import PhotoEmbedder, run
from skuq.preprocessing.pretrained.precision import has_bfloat16, pack_linear_layers

# Later layers say what a photo shows, and forget how each place of it looks.
_SHARE_OF_THE_LAYERS = 0.75
# In bfloat16, as benchmarks/other_jobs.py measures.
_KEEP_THEIR_MAPS = "dinov2", "siglip_vision_model"

Reduce = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _PatchEmbedder:
    """Gives ``embed_all`` what ``reduce`` makes of each photo's patches."""

    photos: PhotoEmbedder
    bfloat16: bool
    reduce: Reduce

    def key(self, source: Any) -> bytes:
        return self.photos.key(source)

    def order(self, sources: list[Any]) -> list[int]:
        return self.photos.order(sources)

    def load(self) -> Embed:
        return partial(
            self._embed, *_load(self.photos.checkpoint, self.photos.device, self.bfloat16)
        )

    def _embed(self, model: Any, frame: WholeFrame, sources: list[Any]) -> np.ndarray:
        images = [self.photos._picture(each, frame.resizing) for each in sources]
        with inference(self.photos.device):
            grids = _grids(model, frame(images).to(self.photos.device)).float().cpu().numpy()
        return np.stack([self.reduce(each) for each in grids])


def reduce_patches(
    features: PretrainedFeatures, X: Any, reduce: Reduce, name: bytes = b""
) -> np.ndarray:
    """Return the vector that ``reduce`` makes of each photo's (side, side, features) patches.

    With a ``name``, which stands for what ``reduce`` does, the vectors are kept in the cache.
    """
    photos, sources = features._fitted_embedder(), as_images(X)
    if not isinstance(photos, PhotoEmbedder):
        raise ValueError(f"X holds photos, and {features.name_or_folder!r} is a model of texts.")
    photos = replace(photos, levels=getattr(features, "levels_", photos.levels), whole=True)
    bfloat16 = features.precision == "auto" and has_bfloat16(photos.device)
    checkpoint, device = photos.checkpoint, photos.device.type
    recipe = name, checkpoint.checksum, checkpoint.settings, device, photos.levels, bfloat16
    folder = features._cache_folder(photos) if name else None
    batch_size = 1 if device == "cpu" else features.batch_size
    with closing(FeatureCache(repr((recipe, _code_version())).encode(), folder)) as kept:
        embedder = _PatchEmbedder(photos, bfloat16, reduce)
        return embed_all(embedder, sources, kept, batch_size, features.verbose)


def _has_stages(model: Any) -> bool:
    """Tell a model whose grid shrinks from stage to stage, such as a ResNet."""
    return hasattr(model.config, "depths") or not hasattr(model.config, "num_hidden_layers")


def _grids(model: Any, pixels: Tensor) -> Tensor:
    output = run(model, pixels)
    hidden = output.hidden_states[-2] if _has_stages(model) else output.last_hidden_state
    tokens = hidden.flatten(2).mT if hidden.ndim == 4 else hidden
    # Any class token and registers come first.
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -(side**2) :].unflatten(1, (side, side))


@lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint, device: torch.device, bfloat16: bool) -> tuple[Any, WholeFrame]:
    with loading(checkpoint.name, device):
        from transformers import AutoImageProcessor, AutoModel

        whole = checkpoint.network(AutoModel)
        model = getattr(whole, "vision_model", whole).to(device)
        frame = find_whole_frame(
            AutoImageProcessor.from_pretrained(
                checkpoint.folder, backend="pil", **checkpoint.source
            )
        )
        if frame is None or len(set(np.ravel(frame.resizing.size))) > 1:
            raise ValueError("it does not see photos as squares, which comparing patches needs.")
        model.config.mask_ratio, model.config.output_hidden_states = 0.0, _has_stages(model)
        if not _has_stages(model):
            layers = next(each for each in model.modules() if isinstance(each, nn.ModuleList))
            del layers[math.ceil(_SHARE_OF_THE_LAYERS * len(layers)) :]
            if bfloat16 and model.config.model_type in _KEEP_THEIR_MAPS:
                pack_linear_layers(
                    layers, int(np.prod(frame.resizing.size)) // model.config.patch_size**2
                )
        return model, frame
