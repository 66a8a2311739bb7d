"""Older forms of PretrainedFeatures, and the ways to see an input that only they had."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from skuq._utils.images import to_rgb
from skuq.persistence.migrations import FORMER_SETTINGS
from skuq.preprocessing.pretrained.checkpoints import Checkpoint
from skuq.preprocessing.pretrained.features import PretrainedFeatures
from skuq.preprocessing.pretrained.photos import PhotoEmbedder, run, summarise
from skuq.preprocessing.pretrained.texts import TextEmbedder

# The parameters that format 3 had and today's class lacks, as today's class behaves.
_RETIRED = {"pooling": "auto", "reduce_jpegs": True, "sentence_settings": True}


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> str:
    # A model of format 1 could be saved again in format 2.
    parameters |= FORMER_SETTINGS.get(1 if fitted.pop("format_1_", False) else version, {})
    former = {key: parameters.pop(key, usual) for key, usual in _RETIRED.items()}
    if former == _RETIRED and parameters.get("levels") not in ("each", "full"):
        return name
    parameters |= former
    return "FormerFeatures"


class FormerFeatures(PretrainedFeatures):
    """It also takes ``pooling``, ``reduce_jpegs``, ``sentence_settings`` and named ``levels``."""

    _constraints: ClassVar = {}

    def __init__(
        self,
        name_or_folder: Any,
        *,
        batch_size: int = 16,
        device: str = "auto",
        verbose: bool = True,
        cache: bool = True,
        whole: bool = True,
        levels: Any = "auto",
        precision: str = "auto",
        pooling: str = "auto",
        reduce_jpegs: bool = True,
        sentence_settings: bool = True,
    ) -> None:
        super().__init__(name_or_folder, batch_size=batch_size, device=device, verbose=verbose)
        self.cache, self.whole, self.levels, self.precision = cache, whole, levels, precision
        self.pooling, self.reduce_jpegs = pooling, reduce_jpegs
        self.sentence_settings = sentence_settings

    def _prefix(self, checkpoint: Checkpoint) -> str:
        return ""

    def _embedder(self: Any, checkpoint: Checkpoint) -> PhotoEmbedder | TextEmbedder:
        found = super()._embedder(checkpoint)
        if isinstance(found, TextEmbedder):
            return found if self.sentence_settings else replace(found, adjust=_ignore_settings)
        return _FormerPhotos(**vars(found), pooling=self.pooling, reduce_jpegs=self.reduce_jpegs)


@dataclass(frozen=True)
class _FormerPhotos(PhotoEmbedder):
    levels: Any
    pooling: str
    reduce_jpegs: bool

    def embed_captions(self, captions: list[str]) -> Any:
        return super().embed_captions(captions) if self.pooling == "auto" else None

    def _features(self, loaded: Any, pixels: Any) -> Any:
        if self.pooling == "auto":
            return super()._features(loaded, pixels)
        output = run(loaded.model, pixels)
        if self.pooling == "first" and getattr(output, "pooler_output", None) is None:
            return output.last_hidden_state[:, 0].flatten(1)
        return summarise(loaded.model, output)

    def _picture(self, source: Any, resizing: Any) -> Any:
        if self.reduce_jpegs or resizing is None:
            return super()._picture(source, resizing)
        return resizing(self._rgb(source))

    def _rgb(self, source: Any) -> Any:
        is_named = isinstance(self.levels, str)
        return to_rgb(source, stretch=self.levels == "each") if is_named else super()._rgb(source)


def _ignore_settings(model: Any, checkpoint: Checkpoint) -> None:
    from transformers import AutoTokenizer

    model.default_prompt_name = model.truncate_dim = None
    model[0].processor = AutoTokenizer.from_pretrained(
        checkpoint.folder,
        model_max_length=model.max_seq_length,
        padding_side="right",
        **checkpoint.source,
    )
    if not checkpoint.has("modules.json"):
        model[1].pooling_mode = "mean"
