"""Find a Hugging Face model, identify its weights, and load it without running any of its code."""

import hashlib
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from skuq.preprocessing.pretrained import ModelUnavailableError
from skuq.training.devices import seeded

_SETTINGS_SUFFIXES = ".json", ".txt", ".model"
# What is fetched from the hub. The weights come last, so that they vouch for the rest.
_DOWNLOADS = (
    ["*.json", "*.txt", "*.model", "[0-9]*_*/model.safetensors", "[0-9]*_*/pytorch_model.bin"],
    ["model.safetensors", "model-*.safetensors"],
)
_DECISIVE = re.compile(r"(modules|tokenizer|(\d+_\w+/|\w*(processor|tokenizer|bert)_)config)\.json")
_LONGEST_REASON = 500
SAFE_WEIGHTS = {"use_safetensors": True, "dtype": torch.float32}


class Checkpoint(NamedTuple):
    """Where a model is, and digests of its weights and of its settings."""

    name: str
    folder: str
    revision: str | None
    checksum: str
    settings: bytes
    reads_images: bool

    @property
    def source(self) -> dict[str, Any]:
        """The arguments with which Hugging Face's libraries load its folder."""
        return {"local_files_only": True, "trust_remote_code": False}

    def has(self, file: str) -> bool:
        return Path(self.folder, file).is_file()

    def network(self, cls: Any) -> Any:
        """Load the weights into a transformers class, which would draw missing ones at random."""
        model, report = cls.from_pretrained(
            self.folder, output_loading_info=True, **SAFE_WEIGHTS, **self.source
        )
        # A classifier's checkpoint has no pooler, and a random one would scramble the features.
        for key in sorted(report["missing_keys"]):
            if "pooler" in key:
                model.pooler = None
            elif "mask_token" not in key:
                raise ValueError(f"its file lacks the weights {key}.")
        return model.eval()


def find_model(name: str, revision: str | None) -> Checkpoint:
    """Download a model if need be. Its files are read again only if a folder's have changed."""
    with loading(name):
        if not Path(name).is_dir():
            folder = _hub_folder(name, revision)
            # The hub's cache keeps a revision's files in a folder of its name.
            return _identify(name, folder, folder.name, None)
        stamps = tuple(
            (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            for file in _files_in(Path(name))
            for status in [file.stat()]
        )
        return _identify(name, Path(name).resolve(), None, stamps)


@contextmanager
def loading(name: str, device: torch.device | None = None) -> Iterator[None]:
    """Name the model in any failure, keep the random state, and show bars only to a person."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    with ExitStack() as stack:
        if device is not None:
            stack.enter_context(seeded(0, device))
        # Its reports on unused weights and tokens would alarm, and missing weights are checked.
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled() and not sys.stderr.isatty():
            logging.disable_progress_bar()
            stack.callback(logging.enable_progress_bar)
        try:
            yield
        except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
            reason = textwrap.shorten(str(error), _LONGEST_REASON)
            raise ModelUnavailableError(
                f"Cannot load the pretrained model {name!r}: {reason}"
            ) from error


def _files_in(folder: Path) -> list[Path]:
    found = [*folder.glob("*.*"), *folder.glob("*/config.json"), *folder.glob("*/*.safetensors")]
    return sorted(filter(Path.is_file, found))


@lru_cache
def _hub_folder(name: str, revision: str | None) -> Path:
    """Return a model's folder in the hub's cache. If it is whole, no request is made."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if isinstance(config := try_to_load_from_cache(name, "config.json", revision=revision), str):
        folder = Path(config).parent
        if _weights(folder) and _has_its_settings(folder, is_fitted=revision is not None):
            return folder
    for files in _DOWNLOADS:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=files))
        revision = folder.name
    return folder


def _has_its_settings(folder: Path, is_fitted: bool) -> bool:
    """Another program may have fetched the network alone, without the pooling or the tokenizer."""
    reads_images, has_tokenizer = _reads_images(folder), any(folder.glob("tokenizer*.json"))
    # The cache keeps the hub's list of a revision's files, once it has fetched several together.
    if listing := _json(folder.parents[1] / "trees" / f"{folder.name}.json").get("files"):
        return all((folder / file).exists() for file in listing if _DECISIVE.fullmatch(file))
    # What a fitted model needed is there, or else its probe shows that it is not.
    if reads_images:
        return is_fitted or has_tokenizer or "text_config" not in _json(folder / "config.json")
    return has_tokenizer and (is_fitted or (folder / "modules.json").exists())


def _json(path: str | Path) -> Any:
    return json.loads(Path(path).read_bytes()) if Path(path).is_file() else {}


def _reads_images(folder: Path) -> bool:
    return any(_json(folder / f"{kind}processor_config.json") for kind in ("pre", ""))


def _weights(folder: Path) -> list[Path]:
    """Return the network's files, or none if one of them is missing."""
    shards = _json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    has_all = all((folder / each).is_file() for each in shards)
    return (
        sorted(folder.glob("model*.safetensors"))
        if has_all or (folder / "model.safetensors").is_file()
        else []
    )


@lru_cache
def _identify(name: str, folder: Path, revision: str | None, stamps: object) -> Checkpoint:
    if not (config := _json(folder / "config.json")):
        raise ValueError("it has no config.json.")
    if "pretrained_cfg" in config:
        raise ValueError(
            "it is in timm's format. Name one in that of transformers, such as microsoft/resnet-50."
        )
    if not (weights := _weights(folder)):
        raise ValueError("its weights are not in safetensors files of its own.")
    # A sentence model's further layers have files of their own, and the library would unpickle.
    for layer in filter(None, (each["path"] for each in _json(folder / "modules.json"))):
        if (found := folder / layer / "model.safetensors").is_file():
            weights.append(found)
        elif (folder / layer / "pytorch_model.bin").exists():
            raise ValueError(f"the weights of its layer {layer} are not in a safetensors file.")
    # A commit on the hub stands for all its files.
    settings = [each for each in _files_in(folder) if each.suffix in _SETTINGS_SUFFIXES]
    digest = revision.encode() if revision else _digest(settings)
    checksum = _digest(weights).hex()
    return Checkpoint(name, str(folder), revision, checksum, digest, _reads_images(folder))


def _digest(paths: list[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
