"""Embed any number of images or texts on all cores, each once, in a bounded workspace."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from tqdm.auto import tqdm

from skuq._utils.images import own_pixel_limit
from skuq.preprocessing.pretrained.cache import FeatureCache
from skuq.training.settings import plain_torch
from skuq.training.threads import torch_workers

_MOST_WORKERS, _BATCHES_AT_ONCE = 16, 128
_gpu_lock = threading.Lock()

Embed = Callable[[list[Any]], np.ndarray]


class Embedder(Protocol):
    """A model and one way of showing it its inputs."""

    def key(self, source: Any) -> bytes:
        """Identify an input by its content."""

    def order(self, sources: list[Any]) -> list[int]:
        """Return the rows in the order in which they should share batches."""

    def load(self) -> Embed:
        """Return what embeds a batch, in any thread."""


def embed_all(
    embedder: Embedder, sources: list[Any], cache: FeatureCache, batch_size: int, verbose: bool
) -> np.ndarray:
    """Return a row of features for each source. The model is loaded only if the cache lacks one."""
    table = np.empty((len(sources), 0), np.float32)
    # Rounding depends on the batch, so copies take the first one's features, and stay copies.
    first_rows: dict[bytes, int] = {}

    def fill(key: bytes, features: np.ndarray) -> None:
        nonlocal table
        if not table.size:
            table = np.empty((len(sources), len(features)), np.float32)
        table[first_rows[key]] = features
        bar.update()

    def run(embed: Embed, keys: list[bytes]) -> Iterator[tuple[bytes, np.ndarray, bool]]:
        batch = [sources[first_rows[key]] for key in keys]
        found = embed(batch)
        # A file that was replaced since it was identified must not be stored as the old one.
        unchanged = [embedder.key(each) == key for each, key in zip(batch, keys, strict=True)]
        return zip(keys, found, unchanged, strict=True)

    order = embedder.order(sources)
    n_threads = torch.get_num_threads()
    n_workers = max(1, min(n_threads, len(sources) // batch_size, _MOST_WORKERS))
    with (
        own_pixel_limit(),
        torch_workers(n_workers, n_threads // n_workers) as pool,
        tqdm(total=len(order), desc="Embedding", delay=2, disable=None if verbose else True) as bar,
    ):
        for rows in _in_groups(order, batch_size * _BATCHES_AT_ONCE):
            keys = pool.map(embedder.key, [sources[row] for row in rows])
            missing, copies = [], {}
            for row, key in zip(rows, keys, strict=True):
                if first_rows.setdefault(key, row) != row:
                    copies[row] = first_rows[key]
                elif (features := cache.get(key)) is None:
                    missing.append(key)
                else:
                    fill(key, features)
            if missing:
                batches = _in_groups(missing, batch_size)
                for batch in map(list, pool.map(partial(run, embedder.load()), batches)):
                    cache.put({key: features for key, features, unchanged in batch if unchanged})
                    for key, features, _ in batch:
                        fill(key, features)
            table[list(copies)] = table[list(copies.values())]
            bar.update(len(copies))
    return table


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """Run a model as it was loaded. Workers take turns on a GPU."""
    turn = nullcontext() if device.type == "cpu" else _gpu_lock
    with turn, plain_torch(device), torch.inference_mode():
        yield


def _in_groups(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
