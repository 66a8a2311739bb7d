"""Embed any number of images or texts on all cores, in a bounded workspace."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from skuq._utils.images import own_pixel_limit, to_rgb
from skuq.preprocessing.checkpoints import Checkpoint, ModelFiles, load_checkpoint
from skuq.preprocessing.feature_cache import FeatureCache
from skuq.preprocessing.photos import content_key, load_photo
from skuq.preprocessing.pooling import embed_pixels, embed_tokens, tokenize
from skuq.training.settings import plain_torch
from skuq.training.threads import torch_workers

_MOST_WORKERS = 16
_IMAGES_AT_ONCE, _TEXTS_AT_ONCE = 128, 2048


@dataclass
class Embedder:
    """Workers side by side each decode and embed their own batches."""

    files: ModelFiles
    device: torch.device
    batch_size: int = 1
    verbose: bool = False
    format_1: bool = False
    _gpu_lock: threading.Lock = field(default_factory=threading.Lock)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return the features of texts. Those of like length share a batch, to save padding."""
        checkpoint = load_checkpoint(self.files, self.device)
        distinct = sorted(dict.fromkeys(texts), key=len)
        table, embed = _Table(len(distinct)), partial(self._run, embed_tokens, checkpoint)
        with _workers(len(distinct) / self.batch_size) as pool, self._progress(distinct) as bar:
            for rows in _in_groups(range(len(distinct)), _TEXTS_AT_ONCE):
                tokens = tokenize(checkpoint, [distinct[row] for row in rows])
                order = np.argsort([-len(each["input_ids"]) for each in tokens], kind="stable")
                batches = list(_in_groups(order, self.batch_size))
                found = pool.map(embed, ([tokens[place] for place in each] for each in batches))
                for batch, features in zip(batches, found, strict=True):
                    table.fill(np.add(batch, rows[0]), features)
                    bar.update(len(batch))
        return table.values[pd.Index(distinct).get_indexer(texts)]

    def images(self, images: Any, cache: FeatureCache) -> np.ndarray:
        """Return the features of images. The model is loaded only if the cache lacks some."""
        table = _Table(len(images))
        endings = np.empty(len(images), "S16")
        with own_pixel_limit(), _workers(len(images)) as pool, self._progress(images) as bar:
            for group in _in_groups(enumerate(map(_loaded, images)), _IMAGES_AT_ONCE):
                keys = pool.map(self._key, [image for _, image in group])
                rows: dict[bytes, list[int]] = {}
                sources = {}
                for (row, image), key in zip(group, keys, strict=True):
                    rows.setdefault(key, []).append(row)
                    sources[key], endings[row] = image, key[-endings.itemsize :]
                for key, features in self._look_up_or_embed(sources, cache, pool):
                    table.fill(rows[key], features)
                    bar.update(len(rows[key]))
        # On a GPU, rounding depends on the batch, and would hide that two rows are copies.
        _, first, kinds = np.unique(endings, return_index=True, return_inverse=True)
        for row in np.flatnonzero(first[kinds] != np.arange(len(kinds))):
            table.values[row] = table.values[first[kinds[row]]]
        return table.values

    def _look_up_or_embed(
        self, sources: dict[bytes, Any], cache: FeatureCache, pool: ThreadPoolExecutor
    ) -> Iterator[tuple[bytes, np.ndarray]]:
        missing = []
        for key in sources:
            if (features := cache.get(key)) is None:
                missing.append(key)
            else:
                yield key, features
        if not missing:
            return
        checkpoint = load_checkpoint(self.files, self.device)

        def embed(keys: list[bytes]) -> list[tuple[bytes, np.ndarray, bool]]:
            images = [self._picture(checkpoint, sources[key]) for key in keys]
            # A file that was replaced since it was identified must not be stored as the old one.
            unchanged = [self._key(sources[key]) == key for key in keys]
            pixels = checkpoint.processor(images, return_tensors="pt")["pixel_values"]
            found = self._run(embed_pixels, checkpoint, pixels, self.format_1)
            return list(zip(keys, found, unchanged, strict=True))

        # One image fills a core, and its features then depend on no other image.
        size = 1 if self.device.type == "cpu" else self.batch_size
        for batch in pool.map(embed, _in_groups(missing, size)):
            cache.put({key: features for key, features, unchanged in batch if unchanged})
            yield from ((key, features) for key, features, _ in batch)

    def _key(self, image: Any) -> bytes:
        return content_key(image, stretch=not self.format_1)

    def _picture(self, checkpoint: Checkpoint, image: Any) -> Image.Image:
        if self.format_1 or checkpoint.resizing is None:
            return to_rgb(image, stretch=not self.format_1)
        return load_photo(image, checkpoint.resizing)

    def _run(self, embed: Callable[..., Tensor], *arguments: Any) -> np.ndarray:
        turn = nullcontext() if self.device.type == "cpu" else self._gpu_lock
        with turn, plain_torch(self.device), torch.inference_mode():
            # A view would keep every token of the batch alive.
            return embed(*arguments).cpu().numpy().copy()

    def _progress(self, inputs: Any) -> tqdm:
        return tqdm(total=len(inputs), desc="Embedding", delay=2, disable=not self.verbose)


class _Table:
    """An output whose width is known once its first row is."""

    def __init__(self, n_rows: int) -> None:
        self.values = np.empty((n_rows, 0), np.float32)

    def fill(self, rows: Any, features: np.ndarray) -> None:
        if not self.values.size:
            self.values = np.empty((len(self.values), features.shape[-1]), np.float32)
        self.values[rows] = features


def _workers(n_batches: float) -> AbstractContextManager[ThreadPoolExecutor]:
    n_threads = torch.get_num_threads()
    n_workers = max(1, int(min(n_threads, n_batches, _MOST_WORKERS)))
    return torch_workers(n_workers, n_threads // n_workers)


def _in_groups(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group


def _loaded(image: Any) -> Any:
    """Read an opened image's file now, since two workers may be given the same image."""
    if isinstance(image, Image.Image):
        image.load()
    return image
