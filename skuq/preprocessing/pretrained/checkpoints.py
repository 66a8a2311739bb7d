"""Find a Hugging Face model, identify its weights, and load it without running any of its code."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from skuq.preprocessing.pretrained import ModelUnavailableError
from skuq.training.devices import seeded

_SETTINGS_SUFFIXES = ".json", ".txt", ".model"
SAFE_WEIGHTS = {"use_safetensors": True, "dtype": torch.float32}


class Checkpoint(NamedTuple):
    """Where a model is, and digests of its weights and of its settings."""

    name: str
    revision: str | None
    checksum: str
    settings: bytes
    reads_images: bool

    @property
    def source(self) -> dict[str, Any]:
        """The arguments with which Hugging Face's libraries load it."""
        return {"revision": self.revision, "trust_remote_code": False}

    def has(self, file: str) -> bool:
        return _file(self.name, self.revision, file) is not None

    def network(self, cls: Any) -> Any:
        """Load the weights into a transformers class, which would draw missing ones at random."""
        model, report = cls.from_pretrained(
            self.name, output_loading_info=True, **SAFE_WEIGHTS, **self.source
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
            return _identify(name, revision or _hub_revision(name), None)
        stamps = tuple(
            (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            for file in _files_in(Path(name))
            for status in [file.stat()]
        )
        return _identify(name, None, stamps)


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
            reason = str(error).strip().partition("\n")[0]
            raise ModelUnavailableError(
                f"Cannot load the pretrained model {name!r}: {reason}"
            ) from error


def _files_in(folder: Path) -> list[Path]:
    found = [*folder.glob("*.*"), *folder.glob("*/config.json"), *folder.glob("*/*.safetensors")]
    return sorted(filter(Path.is_file, found))


def _file(name: str, revision: str | None, file: str, required: bool = False) -> Path | None:
    from transformers.utils import cached_file

    found = cached_file(
        name, file, revision=revision, _raise_exceptions_for_missing_entries=required
    )
    return Path(found) if found else None


@lru_cache
def _hub_revision(name: str) -> str:
    config = _file(name, None, "config.json", required=True)
    assert config is not None
    # The hub's cache keeps a revision's files in a folder of its name.
    return config.parent.name


@lru_cache
def _identify(name: str, revision: str | None, stamps: object) -> Checkpoint:
    def content(file: str) -> Any:
        path = _file(name, revision, file)
        return json.loads(path.read_bytes()) if path else {}

    config = _file(name, revision, "config.json", required=True)
    assert config is not None
    if not _file(name, revision, "model.safetensors"):
        for shard in set(content("model.safetensors.index.json").get("weight_map", {}).values()):
            _file(name, revision, shard, required=True)
    if not (weights := sorted(config.parent.glob("model*.safetensors"))):
        raise ValueError("its weights are not in safetensors files of its own.")
    reads_images = bool(content("preprocessor_config.json") or content("processor_config.json"))
    # A sentence model's further layers have files of their own, and the library would unpickle.
    for layer in filter(None, (each["path"] for each in content("modules.json"))):
        if found := _file(name, revision, f"{layer}/model.safetensors"):
            weights.append(found)
        elif _file(name, revision, f"{layer}/pytorch_model.bin"):
            raise ValueError(f"the weights of its layer {layer} are not in a safetensors file.")
    # A commit on the hub stands for all its files, downloaded yet or not.
    settings = [each for each in _files_in(config.parent) if each.suffix in _SETTINGS_SUFFIXES]
    digest = revision.encode() if revision else _digest(settings)
    return Checkpoint(name, revision, _digest(weights).hex(), digest, reads_images)


def _digest(paths: list[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
