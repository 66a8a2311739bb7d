"""Find a Hugging Face model, identify its weights, and load it without running any of its code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from skuq.preprocessing.photos import Resizing, find_resizing
from skuq.training.devices import seeded

_SETTINGS_SUFFIXES = ".json", ".txt", ".model"


class ModelUnavailableError(OSError):
    """A pretrained model cannot be had."""


class ModelFiles(NamedTuple):
    """Where a model is, and digests of its weights and of its settings."""

    name: str
    revision: str | None
    checksum: str
    settings: bytes


class Checkpoint(NamedTuple):
    """A loaded model, and what prepares its input."""

    model: Any
    processor: Any
    # For text: sentence-transformers' pooling mode, whether it normalises, and the most tokens.
    pooling: tuple[str, bool, int] | None = None
    resizing: Resizing | None = None


def find_model(name: str, revision: str | None) -> ModelFiles:
    """Download a model if need be. Its files are read again only if a folder's have changed."""
    with _naming(name):
        stamps = tuple(
            (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            for file in _files_in(Path(name))
            for status in [file.stat()]
        )
        return _identify(name, revision or _current_revision(name), stamps)


@lru_cache(maxsize=2)
def load_checkpoint(files: ModelFiles, device: torch.device) -> Checkpoint:
    """Load once for all the clones that a search makes."""
    with _naming(files.name), seeded(0, device):
        return _load(files.name, files.revision, device)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(
            f"Cannot load the pretrained model {name!r}: {reason}"
        ) from error


def _files_in(folder: Path) -> list[Path]:
    found = [*folder.glob("*.*"), *folder.glob("*/config.json")]
    return sorted(filter(Path.is_file, found))


def _file(name: str, revision: str | None, file: str, required: bool = False) -> Path | None:
    from transformers.utils import cached_file

    found = cached_file(
        name, file, revision=revision, _raise_exceptions_for_missing_entries=required
    )
    return Path(found) if found else None


def _settings(name: str, revision: str | None, file: str) -> Any:
    path = _file(name, revision, file)
    return json.loads(path.read_bytes()) if path else {}


def _current_revision(name: str) -> str | None:
    return None if Path(name).is_dir() else _hub_revision(name)


@lru_cache
def _hub_revision(name: str) -> str:
    config = _file(name, None, "config.json", required=True)
    assert config is not None
    # The hub's cache keeps a revision's files in a folder of its name.
    return config.parent.name


@lru_cache
def _identify(name: str, revision: str | None, stamps: object) -> ModelFiles:
    config = _file(name, revision, "config.json", required=True)
    assert config is not None
    if not _file(name, revision, "model.safetensors"):
        index = _settings(name, revision, "model.safetensors.index.json")
        for shard in set(index.get("weight_map", {}).values()):
            _file(name, revision, shard, required=True)
    if not (weights := sorted(config.parent.glob("model*.safetensors"))):
        raise ValueError("its weights are not in safetensors files of its own.")
    # A commit on the hub stands for all its files, downloaded yet or not.
    settings = [each for each in _files_in(config.parent) if each.suffix in _SETTINGS_SUFFIXES]
    digest = _digest(settings) if Path(name).is_dir() else str(revision).encode()
    return ModelFiles(name, revision, _digest(weights).hex(), digest)


def _digest(paths: list[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


def _load(name: str, revision: str | None, device: torch.device) -> Checkpoint:
    import transformers

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    model, report = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **source
    )
    # A classifier's checkpoint has no pooler, and a random one would scramble the features.
    if any("pooler" in key for key in report["missing_keys"]):
        model.pooler = None
    if random := sorted(
        key for key in report["missing_keys"] if "pooler" not in key and "mask_token" not in key
    ):
        raise ValueError(f"its file lacks the weights {random[0]}.")
    model = getattr(model, "vision_model", model).to(device).eval()
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0
    if model.main_input_name == "input_ids":
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        return Checkpoint(model, tokenizer, _text_pooling(name, revision, tokenizer, model))
    if model.config.model_type == "dinov2":
        model.encoder.layer[-1].mlp.register_forward_pre_hook(_class_token_only)
    # Left to choose, transformers would resize differently where torchvision is installed.
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **source)
    return Checkpoint(model, processor, resizing=find_resizing(processor))


def _class_token_only(layer: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """Spare the last layer the other tokens, which nothing reads."""
    return inputs[0][:, :1]


_POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "lasttoken",
}


def _text_pooling(
    name: str, revision: str | None, tokenizer: Any, model: Any
) -> tuple[str, bool, int]:
    """Read what sentence-transformers would do. A plain encoder's tokens are averaged."""
    modules = {
        each["type"].rpartition(".")[2]: each["path"]
        for each in _settings(name, revision, "modules.json")
    }
    modes = ["mean"]
    if "Pooling" in modules:
        settings = _settings(name, revision, f"{modules['Pooling']}/config.json")
        chosen = [
            key for key, is_on in settings.items() if key.startswith("pooling_mode_") and is_on
        ]
        modes = (
            [settings["pooling_mode"]]
            if "pooling_mode" in settings
            else [_POOLING_KEYS.get(key, key) for key in chosen]
        )
    others = set(modules) - {"Transformer", "Pooling", "Normalize"}
    if others or len(modes) != 1 or modes[0] not in _POOLING_KEYS.values():
        raise ValueError(f"skuq cannot apply its pooling, {sorted(others) or modes}.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    tokenizer.padding_side = "right"
    longest = min(
        tokenizer.model_max_length,
        getattr(model.config, "max_position_embeddings", tokenizer.model_max_length),
    )
    longest = (
        _settings(name, revision, "sentence_bert_config.json").get("max_seq_length") or longest
    )
    return modes[0], "Normalize" in modules, longest
