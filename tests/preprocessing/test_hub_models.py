"""Models by name: the hub's cache, and what their cards ask for. No test reaches the hub."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import skops.io
import transformers
from numpy.testing import assert_allclose, assert_array_equal

import skuq
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import checkpoints
from skuq.preprocessing.pretrained.texts import known_share
from tests.preprocessing.test_pretrained import (
    IMAGES,
    TEXTS,
    TINY,
    mean_tokens,
    modules,
    write_text_model,
)

pytestmark = pytest.mark.usefixtures("torch_seed")
COMMIT = "0" * 40


class RequestMade(BaseException):
    """No library catches this."""


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Return a function that puts a folder into the hub's cache. Any request raises."""

    def refuse(*args, **kwargs):
        raise RequestMade

    def cache(folder, name):
        home = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, home / "snapshots" / COMMIT)
        (home / "refs").mkdir()
        (home / "refs" / "main").write_text(COMMIT)
        return home

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(type(huggingface_hub.get_session()), "send", refuse)
    checkpoints._hub_folder.cache_clear()
    return cache


def test_a_cached_model_is_fitted_and_loaded_without_a_request(cached):
    write_text_model([modules.Pooling(16, "cls"), modules.Normalize()])
    transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).save_pretrained("photos")
    transformers.BitImageProcessor(size={"shortest_edge": 16}, crop_size=16).save_pretrained(
        "photos"
    )
    for folder, X in ("texts", TEXTS), ("photos", IMAGES):
        cached(folder, f"some/{folder}")
        skuq.save(PretrainedFeatures(f"some/{folder}").fit(), "fitted")
        assert_array_equal(
            skuq.load("fitted").transform(X), PretrainedFeatures(folder).transform(X)
        )
    assert known_share(["my card"], "some/texts", COMMIT) == 1


def test_a_model_that_is_cached_in_part_is_completed(cached):
    write_text_model()
    home = cached("texts", "some/texts")
    with pytest.raises(RequestMade):
        PretrainedFeatures("some/texts").fit()
    (home / "trees").mkdir()
    listing = home / "trees" / f"{COMMIT}.json"
    listing.write_text(json.dumps({"files": {"modules.json": {}, "config.json": {}}}))
    with pytest.raises(RequestMade):
        PretrainedFeatures("some/texts").fit()
    listing.write_text(json.dumps({"files": {"README.md": {}, "config.json": {}}}))
    assert PretrainedFeatures("some/texts").fit().revision_ == COMMIT


def test_e5_gets_its_prefix_unless_it_was_stored_without():
    model = write_text_model()
    Path("texts").rename("e5-small-v2")
    features = PretrainedFeatures("e5-small-v2").fit()
    prefixed = mean_tokens(*model, [f"query: {text}" for text in TEXTS])
    assert_allclose(PretrainedFeatures("e5-small-v2").transform(TEXTS), prefixed, atol=1e-5)
    record = {
        "skuq estimator": "PretrainedFeatures",
        "parameters": {"name_or_folder": "e5-small-v2"},
        "fitted": {
            "name_": "e5-small-v2",
            "revision_": None,
            "checksum_": features.checksum_,
            "probe_": features.probe_,
        },
    }
    skops.io.dump({"skuq format": 3, "model": record}, "old")
    assert_allclose(skuq.load("old").transform(TEXTS), mean_tokens(*model, TEXTS), atol=1e-5)
    Path("e5-small-v2").rename("moved")
    assert_allclose(features.set_params(name_or_folder="moved").transform(TEXTS), prefixed, 0, 1e-5)


def test_a_timm_model_is_refused_in_whole_sentences():
    Path("resnet").mkdir()
    Path("resnet/config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    with pytest.raises(OSError, match=r"timm's format.*microsoft/resnet-50\.$"):
        PretrainedFeatures("resnet").fit()
