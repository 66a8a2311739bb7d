"""A pretrained model as an estimator's backbone: finding it, and what it reads."""

import hashlib
import math
import os
import shutil
import sys
from dataclasses import replace
from functools import cache
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import torch

from skuq._utils.network_settings import BUILT_IN_BACKBONES, Usual
from skuq.preprocessing.pretrained.checkpoints import find_model, loading
from skuq.preprocessing.pretrained.cutting import CutModel, cut_model
from skuq.preprocessing.pretrained.features import PretrainedFeatures
from skuq.preprocessing.pretrained.inputs import as_images, as_texts

# What "auto" means for texts and for photos: the layers that learn, as a share or a count.
_LAYERS = {False: 0.5, True: 1}
_SETTINGS_FILES = "*.json", "*.txt", "*.model", "[0-9]*_*/*.*"
_BATCH_SIZE, _FEWEST_STEPS, _FEWEST_EPOCHS = 16, 30, 5


def is_pretrained(backbone: Any) -> bool:
    """Tell a model's name, its folder or a transformers model from any other backbone."""
    if isinstance(backbone, str | os.PathLike):
        return backbone not in BUILT_IN_BACKBONES
    kinds = ("transformers", "PreTrainedModel"), ("sentence_transformers", "SentenceTransformer")
    return any(
        isinstance(backbone, getattr(sys.modules.get(home), name, ())) for home, name in kinds
    )


def fit_encoder(backbone: Any, X: Any) -> PretrainedFeatures:
    """Return what identifies the model's weights, and knows how it reads X."""
    if _holds_numbers(X):
        raise ValueError(
            "X is a table of numbers, and a pretrained backbone reads texts or photos. The "
            f"built-in backbones are {', '.join(BUILT_IN_BACKBONES)}."
        )
    name = _name_of(backbone)
    return PretrainedFeatures(name, device="cpu", precision="float32").fit(X)


def _holds_numbers(X: Any) -> bool:
    first: Any = next(iter(X.to_numpy() if hasattr(X, "columns") else X), None)
    return np.ndim(first) == 1 and all(isinstance(x, Real) and not math.isnan(x) for x in first)


def schedule(n_rows: int, max_epochs: int, batch_size: int) -> tuple[int, int]:
    """Settle what was not given: batches of even size, and more epochs for fewer rows."""
    if isinstance(batch_size, Usual):
        batch_size = math.ceil(n_rows / math.ceil(n_rows / _BATCH_SIZE))
    if isinstance(max_epochs, Usual):
        max_epochs = max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(n_rows / batch_size)))
    return int(max_epochs), int(batch_size)


class FrozenPart:
    """Return the cut model on a device. Copies share it, and a pickle only says where it is."""

    def __init__(self, backbone: Any, encoder: PretrainedFeatures, n_layers: Any) -> None:
        self.backbone, self.encoder, self.n_layers = backbone, encoder, n_layers
        self._cuts: dict[torch.device, CutModel] = {}

    def __call__(self, device: torch.device) -> CutModel:
        if device not in self._cuts:
            self.encoder.set_params(name_or_folder=_name_of(self.backbone))
            embedder = self.encoder._fitted_embedder()
            if levels := getattr(self.encoder, "levels_", None):
                embedder = replace(embedder, levels=levels)
            usual = _LAYERS[embedder.checkpoint.reads_images]
            n_layers = usual if self.n_layers == "auto" else int(self.n_layers)
            self._cuts[device] = cut_model(embedder, n_layers, device)
        return self._cuts[device]

    def __deepcopy__(self, memo: Any) -> "FrozenPart":
        return self

    def __reduce__(self) -> Any:
        return FrozenPart, (self.backbone, self.encoder, self.n_layers)


def as_sources(encoder: Any, X: Any) -> np.ndarray:
    """Return the texts or photos as one column of objects."""
    # Only a model for photos has learned their levels.
    sources = as_images(X) if hasattr(encoder, "levels_") else as_texts(X)
    return np.fromiter(sources, object, len(sources))


def _name_of(backbone: Any) -> str:
    """A model in memory is written to a folder, and then loaded like any other."""
    if isinstance(backbone, str | os.PathLike):
        return os.fspath(backbone)
    inner = backbone[0].auto_model if hasattr(backbone, "encode") else backbone
    digest = hashlib.sha256(repr(backbone).encode() + inner.config.to_json_string().encode())
    for weight in backbone.state_dict().values():
        digest.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
    origin = inner.name_or_path
    folder = Path(_scratch_folder().name, digest.hexdigest(), Path(origin).name or "model")
    if not folder.exists():
        unfinished = Path(mkdtemp(dir=_scratch_folder().name))
        if inner is backbone:
            _copy_settings(backbone, unfinished)
        with loading(origin):
            backbone.save_pretrained(str(unfinished))
        folder.parent.mkdir(exist_ok=True)
        unfinished.replace(folder)
    return str(folder)


def _copy_settings(model: Any, folder: Path) -> None:
    """The tokenizer or the image processor, and any pooling, come from where the model came."""
    if not model.name_or_path:
        raise ValueError(
            f"This {type(model).__name__} was not loaded from a name or a folder, so it has no "
            "tokenizer or image processor. Write both to a folder with save_pretrained, and pass "
            "that as the backbone."
        )
    name = model.name_or_path
    source = Path(name if Path(name).is_dir() else find_model(name, None).folder)
    for pattern in _SETTINGS_FILES:
        for file in source.glob(pattern):
            copied = folder / file.relative_to(source)
            copied.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copied)
    (folder / "model.safetensors.index.json").unlink(missing_ok=True)


@cache
def _scratch_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="skuq-")
