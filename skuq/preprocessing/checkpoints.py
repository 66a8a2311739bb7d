"""Find a Hugging Face model, identify its weights, and load it without running any of its code."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from skuq.training.devices import seeded


class ModelUnavailableError(OSError):
    """A pretrained model cannot be had."""


class Checkpoint(NamedTuple):
    """A loaded model, what prepares its input, and what identifies it."""

    model: Any
    processor: Any
    # For text: sentence-transformers' pooling mode, whether it normalises, and the most tokens.
    pooling: tuple[str, bool, int] | None
    revision: str | None
    checksum: str


def load_checkpoint(name: str, revision: str | None, device: torch.device) -> Checkpoint:
    """Load once for all the clones that a search makes, and again if a folder's files change."""
    stamps = tuple(
        (file.name, file.stat().st_size, file.stat().st_mtime_ns, file.stat().st_ino)
        for file in sorted(Path(name).glob("*.*"))
    )
    try:
        return _load(name, revision or _current_revision(name), device, stamps)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(
            f"Cannot load the pretrained model {name!r}: {reason}"
        ) from error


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


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, device: torch.device, stamps: object) -> Checkpoint:
    import transformers

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with seeded(0, device):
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
        processor = transformers.AutoTokenizer.from_pretrained(name, **source)
        pooling = _text_pooling(name, revision, processor, model)
    else:
        processor, pooling = transformers.AutoImageProcessor.from_pretrained(name, **source), None
    return Checkpoint(model, processor, pooling, revision, _checksum(name, revision))


def _checksum(name: str, revision: str | None) -> str:
    config = _file(name, revision, "config.json", required=True)
    files = sorted(config.parent.glob("model*.safetensors")) if config else []
    if not files:
        raise ValueError("its weights are not in safetensors files of its own.")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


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
