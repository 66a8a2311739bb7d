"""Reduced decoding against Pillow's full one, and the cache of features."""

import os
import sqlite3
import stat
import weakref
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import cache as feature_cache
from skuq.preprocessing.pretrained import features as pretrained
from skuq.preprocessing.pretrained import photos
from skuq.preprocessing.pretrained.cache import FeatureCache
from skuq.preprocessing.pretrained.decoding import Resizing, decode_reduced, find_resizing
from tests.preprocessing.test_pretrained import IMAGES, dino, processor  # noqa: F401

DATABASE = Path("cache/features/features.sqlite")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setenv("SKUQ_CACHE", "cache")


def fully_decoded(path, size):
    with Image.open(path) as file:
        return ImageOps.exif_transpose(file).convert("RGB").resize(size, Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    ("mode", "orientation", "size", "expected"),
    [
        ("RGB", 1, 32, (47, 32)),
        ("RGB", 6, 32, (32, 47)),
        ("L", 3, 32, (47, 32)),
        ("CMYK", 7, (24, 32), (24, 32)),
    ],
)
def test_a_large_jpeg_is_decoded_reduced_to_nearly_the_same_picture(
    mode, orientation, size, expected
):
    exif = Image.Exif()
    exif[274] = orientation
    # Neither side is a multiple of the reduction.
    Image.fromarray(load_sample_image("china.jpg")[:, :637]).convert(mode).save("a.jpg", exif=exif)
    found = decode_reduced("a.jpg", Resizing(size, Image.Resampling.BICUBIC))
    assert (found.mode, found.size) == ("RGB", expected)
    assert 0 < np.abs(np.int16(found) - fully_decoded("a.jpg", expected)).mean() < 0.6


@pytest.mark.parametrize("period", [3, 4.3, 7])
def test_a_fine_weave_is_decoded_in_full(period):
    weave = 128 + 40 * np.sin(np.arange(2000) * 2 * np.pi / period)
    Image.fromarray(np.tile(weave.astype(np.uint8), (1500, 1))).save("a.jpg", quality=90)
    assert decode_reduced("a.jpg", Resizing(128, Image.Resampling.BICUBIC)) is None


def test_a_grainy_photo_keeps_twice_the_pixels_a_side():
    rng = np.random.RandomState(0)
    smooth = Image.fromarray(load_sample_image("china.jpg")).convert("L").resize((1600, 1200))
    grain = rng.normal(0, 12, (300, 400)).repeat(4, 0).repeat(4, 1)
    Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).save("a.jpg", quality=90)
    with Image.open("a.jpg") as half:
        half.draft(None, (800, 600))
        expected = half.resize((133, 100), Image.Resampling.BICUBIC).convert("RGB")
    assert_array_equal(decode_reduced("a.jpg", Resizing(100, Image.Resampling.BICUBIC)), expected)


def test_images_are_resized_beforehand_only_where_that_changes_nothing():
    assert find_resizing(transformers.BitImageProcessor(size={"shortest_edge": 256})).size == 256
    assert find_resizing(transformers.ViTImageProcessor(size=224)).size == (224, 224)
    assert (
        find_resizing(transformers.ConvNextImageProcessor(size={"shortest_edge": 224})).size == 256
    )
    assert find_resizing(transformers.BitImageProcessor(do_resize=False)) is None


@pytest.fixture
def paths():
    for number, image in enumerate(IMAGES[:3]):
        Image.fromarray(image).save(f"{number}.bmp")
    return [f"{number}.bmp" for number in range(3)]


@pytest.fixture
def embed(dino, monkeypatch):  # noqa: F811
    """Return the features, and how many images went through the model."""
    features, passes, run = PretrainedFeatures(dino, cache=False).fit(), [], photos.summarise
    monkeypatch.setattr(photos, "summarise", lambda *given: passes.append(1) or run(*given))

    def embed(X, cache=True):
        features.set_params(cache=cache).get_feature_names_out()
        passes.clear()
        return features.transform(X).tolist(), len(passes)

    return embed


def test_an_image_is_embedded_once_wherever_it_lies(embed, paths, monkeypatch):
    expected, _ = embed([*paths, IMAGES[5]], cache=False)
    assert not Path("cache").exists()
    assert embed([*paths, IMAGES[5], paths[0]]) == ([*expected, expected[0]], 4)
    Path(paths[0]).rename("moved.bmp")
    monkeypatch.setattr(photos, "_load", None)
    assert embed(["moved.bmp", *paths[1:], IMAGES[5].copy()]) == (expected, 0)


def test_a_changed_image_is_embedded_again_whatever_its_date(embed, paths):
    before, status = embed(paths)[0], Path(paths[0]).stat()
    Image.fromarray(IMAGES[7]).save(paths[0])
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert embed(paths) == (embed(IMAGES[7:8], cache=False)[0] + before[1:], 1)


def test_a_file_that_changes_while_it_is_read_is_not_kept(embed, paths, monkeypatch):
    original, expected = Path(paths[0]).read_bytes(), embed(paths[:1], cache=False)

    def replace_first(path, resizing, margin):
        Image.fromarray(IMAGES[7]).save(path)
        return decode_reduced(path, resizing, margin)

    with monkeypatch.context() as patch:
        patch.setattr(photos, "decode_reduced", replace_first)
        assert embed(paths[:1]) != expected
    Path(paths[0]).write_bytes(original)
    assert embed(paths[:1]) == expected


def test_other_code_embeds_again(embed, paths, monkeypatch):
    embed(paths)
    monkeypatch.setattr(pretrained, "_code_version", lambda: "another")
    assert embed(paths)[1] == 3


@pytest.mark.parametrize("damage", ["header", "schema", "cut off", "a value", "a page"])
def test_a_damaged_cache_gives_right_features_and_recovers(embed, paths, damage):
    expected = embed(paths)[0]
    content, value = DATABASE.read_bytes(), np.float32(expected[1]).tobytes()
    damaged = {
        "header": b"x" * 100 + content[100:],
        "schema": content.replace(b"CREATE TABLE", b"CREATE \xff\xffBLE"),
        "cut off": content[:5000],
        "a value": content.replace(value, value[::-1]),
        "a page": content[:4096] + b"\xff" * 4096 + content[8192:],
    }[damage]
    assert damaged != content
    DATABASE.write_bytes(damaged)
    assert embed(paths)[0] == embed(paths)[0] == expected
    assert embed(paths) == (expected, 0)


def test_a_cache_that_cannot_be_used_only_costs_time(embed, paths, monkeypatch):
    expected = embed(paths)
    monkeypatch.setattr(feature_cache, "_SECONDS_TO_WAIT_FOR_OTHERS", 0)
    with closing(sqlite3.connect(DATABASE)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        assert embed(paths) == expected
    assert embed(paths)[1] == 0
    for home in paths[0], "off":
        monkeypatch.setenv("SKUQ_CACHE", home)
        assert embed(paths) == embed(paths) == expected
    assert not Path("off").exists()


@posix
def test_the_cache_is_private_or_not_used(embed, paths):
    embed(paths)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (DATABASE.parent, DATABASE)] == [
        0o700,
        0o600,
    ]
    DATABASE.parent.chmod(0o777)
    assert embed(paths)[1] == 3


def test_the_cache_drops_its_oldest_at_its_limit(monkeypatch):
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 200_000)
    with closing(FeatureCache(b"", DATABASE.parent)) as cache:
        cache.put({b"%d" % number: np.full(384, number) for number in range(400)})
        assert cache.get(b"0") is None
        assert [cache.get(b"%d" % number)[0] for number in range(350, 400)] == [*range(350, 400)]
    assert DATABASE.stat().st_size <= 200_000


def test_no_image_or_activation_outlives_its_batch(dino, monkeypatch):  # noqa: F811
    made, most_alive = [], []

    def watched(function):
        def call(*given):
            most_alive.append(sum(each() is not None for each in made))
            result = function(*given)
            made.append(
                weakref.ref(result.untyped_storage() if torch.is_tensor(result) else result)
            )
            return result

        return call

    for owner, name in (photos.PhotoEmbedder, "_picture"), (photos, "summarise"):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    PretrainedFeatures(dino).transform(IMAGES)
    assert len(most_alive) >= 2 * len(IMAGES)
    assert max(most_alive) == 1
