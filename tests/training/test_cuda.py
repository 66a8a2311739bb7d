"""What only a real GPU can show. These tests skip without one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skuq
from skuq.preprocessing import PretrainedFeatures
from skuq.training import net
from tests.helpers import ESTIMATORS, blobs, each, outputs, quick, stripes
from tests.methods import test_pretrained_backbones as backbones
from tests.nn.test_backbones import Recurrent, transformer
from tests.preprocessing.test_pretrained import WORDS, write_text_model
from tests.training.test_second_device import OTHER_PATHS
from tests.training.test_torch_settings import STATES, assert_same_under, setting

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
DATA = pytest.mark.parametrize("data", [blobs(), stripes(4, (28, 28))], ids=["table", "images"])


@each(ESTIMATORS)
@DATA
def test_cuda_repeats_and_agrees_with_the_cpu(cls, data):
    state = torch.cuda.get_rng_state()
    model = quick(cls, device="auto").fit(*data)
    expected = outputs(model, data[0])
    assert next(model.net_.module_.parameters()).is_cuda
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert_array_equal(outputs(quick(cls, device="cuda").fit(*data), data[0]), expected)
    skuq.save(model, "model")
    assert_allclose(outputs(skuq.load("model", device="cpu"), data[0]), expected, 1e-2, 1e-3)


@each([skuq.FlipoutClassifier, skuq.LowShotClassifier])
def test_fitted_on_a_gpu_and_loaded_without_one(cls):
    X, y = blobs()
    model = quick(cls, device="cuda").fit(X, y)
    joblib.dump((model, X), "pickle")
    skuq.save(model, "model")
    script = (
        "import joblib, numpy, skuq; model, X = joblib.load('pickle');"
        "numpy.save('found', [each.predict_proba(X) for each in (model, skuq.load('model'))])"
    )
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
    )
    assert_allclose(np.load("found.npy"), [model.predict_proba(X)] * 2, atol=1e-6)


CUDA_STATES = STATES | {
    "autocast": partial(torch.autocast, "cuda"),
    "a default device": partial(setting, torch.set_default_device, "cuda", None),
    "tf32": partial(torch.backends.flags, fp32_precision="tf32"),
    "tuned convolutions": partial(
        setting, partial(setattr, torch.backends.cudnn, "benchmark"), True, False
    ),
}


@each([skuq.GradientUncertaintyClassifier, skuq.LowShotClassifier, skuq.DeepEnsembleRegressor])
@pytest.mark.parametrize("data", [blobs(), stripes(4, (70, 70))], ids=["table", "images"])
@pytest.mark.parametrize("state", CUDA_STATES)
def test_no_setting_changes_a_result_on_cuda(cls, data, state):
    model = quick(cls, device="cuda", max_epochs=2)
    # Deterministic kernels may sum in another order.
    assert_same_under(CUDA_STATES[state], model, *data, 1e-3 if state == "deterministic" else 0)


@pytest.mark.parametrize("backbone", [Recurrent, transformer])
def test_recurrent_and_attention_layers_have_gradients_on_cuda(backbone):
    X, y = blobs()
    quick(skuq.DUQClassifier, backbone=backbone, gradient_penalty=1, device="cuda").fit(X, y)
    model = quick(skuq.GradientUncertaintyClassifier, backbone=backbone, device="cuda").fit(X, y)
    skuq.save(model, "model")
    on_cpu = skuq.load("model", backbone=backbone, device="cpu")
    assert_allclose(model.predict_uncertainty(X), on_cpu.predict_uncertainty(X), 1e-3)


def assert_replays_change_nothing(model, X, y, monkeypatch):
    """Return how many steps were replayed."""
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))
    model.set_params(device="cuda", batch_size=5).fit(X, y)
    monkeypatch.setattr(net, "can_replay", lambda *_: False)
    plain = clone(model).fit(X, y)
    assert_array_equal(outputs(model, X), outputs(plain, X))
    assert model.net_.history[:, "train_loss"] == plain.net_.history[:, "train_loss"]
    return len(replays)


@each(ESTIMATORS)
@pytest.mark.parametrize("data", [blobs(18), stripes(9, (28, 28))], ids=["table", "images"])
def test_a_replayed_step_is_the_plain_one(cls, data, monkeypatch):
    n_replays = assert_replays_change_nothing(quick(cls), *data, monkeypatch)
    assert (n_replays == 0) == (cls in (skuq.SNGPClassifier, skuq.EvidentialClassifier))


@pytest.mark.parametrize(
    ("cls", "parameters", "data"),
    [*OTHER_PATHS, (skuq.DeepEnsembleClassifier, {"n_members": 7}, stripes())],
)
def test_so_it_is_on_paths_that_the_defaults_do_not_take(cls, parameters, data, monkeypatch):
    assert_replays_change_nothing(quick(cls, **parameters), *data, monkeypatch)


def test_fits_and_predictions_in_threads_leave_each_other_alone():
    X, y = stripes(4, (28, 28))
    model = quick(skuq.MCDropoutClassifier, device="cuda")
    expected = outputs(clone(model).fit(X, y), X)

    def work(_):
        fitted = clone(model).fit(X, y)
        return [outputs(fitted, X) for _ in range(20)]

    with ThreadPoolExecutor(3) as pool:
        assert (np.array(list(pool.map(work, range(6)))) == expected).all()


def test_fit_after_fit_takes_no_more_memory():
    model, reserved = quick(skuq.DeepEnsembleClassifier, device="cuda"), []
    for _ in range(8):
        model.fit(*stripes(32, (32, 32)))
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] < 1.2 * reserved[1]


@pytest.mark.usefixtures("torch_seed")
def test_pretrained_features_are_the_cpus():
    write_text_model()
    dino = backbones.write_model("Dinov2", "backbone")
    for name, X in (dino, np.concatenate([backbones.PHOTOS[:7]] * 2)), ("texts", WORDS * 2):
        found = PretrainedFeatures(name, device="cuda", batch_size=5, cache=False).fit_transform(X)
        on_cpu = PretrainedFeatures(name, device="cpu", cache=False).transform(X)
        assert_allclose(found, on_cpu, atol=1e-4)
        assert_array_equal(*np.split(found, 2))


@pytest.mark.parametrize("family", ["Bert", "Dinov2", "Siglip"])
@each([skuq.DeepEnsembleClassifier, skuq.GradientUncertaintyClassifier, skuq.SWAGRegressor])
def test_a_pretrained_backbone_repeats_and_agrees_with_the_cpu(cls, family):
    X = backbones.TEXTS if family == "Bert" else backbones.PHOTOS
    model = quick(cls, backbone=backbones.write_model(family, "backbone"), device="cuda")
    expected = outputs(model.fit(X, backbones.Y), X)
    assert_array_equal(outputs(clone(model).fit(X, backbones.Y), X), expected)
    skuq.save(model, "model")
    on_cpu = skuq.load("model", backbone=model.backbone, device="cpu")
    assert_allclose(outputs(on_cpu, X), expected, 1e-2, 1e-3)


def test_a_detectors_maps_are_the_cpus():
    folder = backbones.write_model("Dinov2", "backbone")

    def maps(device):
        encoder = PretrainedFeatures(folder, device=device, precision="float32", cache=False)
        detector = skuq.LowShotDetector(encoder=encoder, random_state=0).fit(backbones.PHOTOS[:5])
        return detector.predict_map(backbones.PHOTOS[5:8])

    assert_allclose(maps("cuda"), maps("cpu"), atol=0.01)
