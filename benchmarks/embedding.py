"""Embed photos and texts with the default models, against a plain transformers loop."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.peers import DEVICE
from benchmarks.timing import compare, seconds, time_and_memory
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import TEXT_MODEL, VISION_MODEL
from skuq.preprocessing.pretrained.checkpoints import find_model
from skuq.preprocessing.pretrained.precision import suits_bfloat16

BATCH_SIZE = PretrainedFeatures().batch_size
Embed = Callable[[Sequence], np.ndarray]


def write_photos(folder: str, count: int, size: tuple[int, int]) -> list[Path]:
    """Scale random parts of scikit-learn's two photos, and add a sensor's noise."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    paths = [Path(folder, f"{number}.jpg") for number in range(count)]
    for number, path in enumerate(paths):
        left, top = rng.uniform(0, 160), rng.uniform(0, 67)
        part = Image.fromarray(photos[number % 2]).resize(
            size, box=(left, top, left + 480, top + 360)
        )
        noise = rng.integers(-4, 5, (*size[::-1], 1), dtype=np.int16)
        Image.fromarray((part + noise).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return paths


def plain_loop(name: str, embed_batch: Callable[..., torch.Tensor], preparer: type) -> Embed:
    model = transformers.AutoModel.from_pretrained(name).to(DEVICE).eval()
    prepare = preparer.from_pretrained(name)

    @torch.inference_mode()
    def embed(inputs: Sequence) -> np.ndarray:
        batches = (inputs[row : row + BATCH_SIZE] for row in range(0, len(inputs), BATCH_SIZE))
        return torch.cat([embed_batch(model, prepare, each).cpu() for each in batches]).numpy()

    return embed


def photo_batch(model: torch.nn.Module, processor: Callable, paths: Sequence[Path]) -> torch.Tensor:
    images = [Image.open(path).convert("RGB") for path in paths]
    pixels = processor(images, return_tensors="pt").to(DEVICE)
    return model.get_image_features(**pixels).pooler_output


def text_batch(model: Callable, tokenizer: Callable, texts: Sequence[str]) -> torch.Tensor:
    texts = [f"query: {text}" for text in texts]
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(DEVICE)
    return F.normalize((model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1))


def race(title: str, name: str, plain: Embed, inputs: Sequence, blend: bool = False) -> None:
    features = PretrainedFeatures(name, verbose=False, cache=False, blend=blend)
    ours, found = features.fit().transform, {}

    def keeping(embed: Embed) -> tuple[Callable[[], None], int]:
        return lambda: found.update({embed: torch.from_numpy(embed(inputs))}), len(inputs)

    compare(title, {"skuq": keeping(ours)}, {"a plain transformers loop": keeping(plain)}, 2)
    if not blend:
        print(f"  least cosine between the two: {F.cosine_similarity(*found.values()).min():.5f}")


def _photos(title: str, count: int, size: tuple[int, int]) -> None:
    plain = plain_loop(VISION_MODEL, photo_batch, transformers.AutoImageProcessor)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SKUQ_CACHE=folder):
        paths = write_photos(folder, count, size)
        race(title, VISION_MODEL, plain, paths)
        embed = partial(PretrainedFeatures(VISION_MODEL, verbose=False).transform, paths)
        embed()
        print(f"  skuq again, from its cache: {count / seconds(embed):.0f}/s")


def large_photos() -> None:
    _photos("12-megapixel JPEGs embedded", 16, (4000, 3000))


def small_photos() -> None:
    _photos("JPEGs of 320 by 240 pixels embedded", 32, (320, 240))
    in_bfloat16 = suits_bfloat16(find_model(VISION_MODEL, None), torch.device(DEVICE))
    print(f"  skuq computed in {'bfloat16' if in_bfloat16 else 'float32'}")


def help_sentences() -> list[str]:
    """Return the sentences of 3 to 40 words in Python's built-in help, shuffled."""
    sentences = re.findall(r"[A-Z][a-z ,]+\.", " ".join(" ".join(topics.values()).split()))
    texts = sorted({each for each in sentences if 3 <= len(each.split()) <= 40})
    return np.random.default_rng(0).permutation(texts).tolist()


def short_texts() -> None:
    texts = help_sentences()[:256]
    plain = plain_loop(TEXT_MODEL, text_batch, transformers.AutoTokenizer)
    race(f"Short texts embedded ({len(texts)})", TEXT_MODEL, plain, texts, blend=True)
    quick, exact = (
        PretrainedFeatures(TEXT_MODEL, blend=True, precision=each).transform(texts[:64])
        for each in ("auto", "float32")
    )
    print(f"  smallest cosine to float32: {(quick * exact).sum(axis=1).min():.5f}")


def embedding_memory() -> None:
    """A narrow model with one layer keeps this short, and lets any growth stand out."""
    print("\nMemory added by embedding photos, apart from the output")
    config = transformers.Dinov2Config(hidden_size=48, num_hidden_layers=1, image_size=56)
    processor = transformers.BitImageProcessor(size={"shortest_edge": 64}, crop_size=56)
    with tempfile.TemporaryDirectory() as folder:
        for each in transformers.Dinov2Model(config), processor:
            each.save_pretrained(f"{folder}/model")
        paths = write_photos(folder, 10_000, (64, 48))
        for count in 1_000, 10_000:
            with mock.patch.dict(os.environ, SKUQ_CACHE=f"{folder}/{count}"):
                features = PretrainedFeatures(f"{folder}/model", verbose=False).fit()
                memory = time_and_memory(partial(features.transform, paths[:count]))[1]
            print(f"  {count:,} photos: {memory - count * features.probe_.nbytes / 1e6:.1f} MB")


PARTS = large_photos, small_photos, short_texts, embedding_memory
