"""Every estimator and a study on the simulated device, and faults that it must catch."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from inspect import isclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, clone
from torch import nn

import skuq
from skuq._registry import METHODS
from skuq.cli import main
from skuq.preprocessing import PretrainedFeatures
from skuq.training import devices
from skuq.training.net import Net
from tests import second_device
from tests.helpers import SAMPLERS, blobs, each, outputs, quick, results, stripes
from tests.methods import test_pretrained_backbones as backbones
from tests.preprocessing.test_pretrained import TINY, WORDS, write_text_model

pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.13",
    reason="the simulated device is built on private parts of torch 2.13",
)

# An update only averages two other estimators' probabilities.
EXPORTED = [getattr(skuq, name) for name in skuq.__all__ if name != "UpdatedClassifier"]
EVERY_ESTIMATOR = [cls for cls in EXPORTED if isclass(cls) and issubclass(cls, BaseEstimator)]
# Only its encoder uses a device, so it has a test of its own.
EVERY_ESTIMATOR.remove(skuq.LowShotDetector)
TABLE, IMAGES = blobs(18), stripes(4)


def set_up_the_process():
    """Let "auto" mean the second device, and let no training step read a value back from it."""
    torch.set_num_threads(1)
    second_device.install()
    resolve_device = devices.resolve_device
    for name, module in list(sys.modules.items()):
        if name.startswith("skuq.") and vars(module).get("resolve_device") is resolve_device:
            module.resolve_device = lambda device: torch.device(
                "cpu" if device == "cpu" else second_device.DEVICE
            )
    Net.train_step = second_device.without_reads()(Net.train_step)


def in_the_tests_folder(folder, environment, function, *arguments):
    with chdir(folder), mock.patch.dict(os.environ, environment):
        return function(*arguments)


@pytest.fixture(scope="module")
def with_device():
    """Call a function in a process that has the device."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, set_up_the_process) as pool:
        yield lambda *call: pool.submit(
            in_the_tests_folder, Path.cwd(), dict(os.environ), *call
        ).result()


@contextmanager
def using_the_device():
    before = second_device.counts["operations"]
    yield
    assert second_device.counts["operations"] > before, "Nothing ran on the device."


def small(cls, **parameters):
    names = cls._get_param_names()
    if "device" in names:
        counts = {name: 2 for name in names if name.endswith(("epochs", "members", "passes"))}
        return quick(cls, **{"device": "auto"} | counts | parameters)
    is_regressor = issubclass(cls, RegressorMixin)
    return cls(small(skuq.BaselineRegressor if is_regressor else skuq.BaselineClassifier), cv=2)


def fit_predict_save_and_load(model, X, y):
    with using_the_device():
        model.fit(X, y)
    with using_the_device():
        expected = outputs(model, X)
    for name in dir(model):
        if name.startswith("predict") or name == "explain":
            getattr(model, name)(X)
    skuq.save(model, "model")
    backbone = getattr(model, "backbone", None)
    with using_the_device():
        assert_allclose(outputs(skuq.load("model", backbone=backbone), X), expected, atol=1e-9)
    on_cpu = skuq.load("model", backbone=backbone, device="cpu")
    assert_allclose(outputs(on_cpu, X), expected, rtol=1e-3, atol=1e-4)


@each(EVERY_ESTIMATOR)
@pytest.mark.parametrize("data", [TABLE, IMAGES], ids=["table", "images"])
def test_every_estimator(with_device, cls, data):
    with_device(fit_predict_save_and_load, small(cls), *data)


OWN_BACKBONE = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh())
OTHER_PATHS = [
    *((cls, {"stochastic_layers": "all"}, TABLE) for cls in SAMPLERS),
    (skuq.FlipoutClassifier, {"stochastic_layers": "all", "prior_std": 1}, IMAGES),
    (skuq.DUQClassifier, {"gradient_penalty": 1, "centroid_momentum": 0.9}, TABLE),
    (skuq.LaplaceClassifier, {"hessian": "kronecker"}, TABLE),
    (skuq.SNGPClassifier, {"covariance": "per_class"}, TABLE),
    (skuq.LaplaceRegressor, {"loss": "mse"}, TABLE),
    (skuq.GradientUncertaintyClassifier, {"backbone": OWN_BACKBONE}, TABLE),
    (skuq.LowShotClassifier, {"backbone": OWN_BACKBONE}, TABLE),
    # The ConvNet mirrors the first size out, and pools the second down.
    (skuq.BaselineClassifier, {}, stripes(2, (28, 28, 3))),
    (skuq.BaselineClassifier, {}, stripes(2, (70, 70))),
]


@pytest.mark.parametrize(
    ("cls", "parameters", "data"),
    OTHER_PATHS,
    ids=["-".join([cls.__name__, *parameters]) for cls, parameters, _ in OTHER_PATHS],
)
def test_paths_that_the_defaults_do_not_take(with_device, cls, parameters, data):
    with_device(fit_predict_save_and_load, small(cls, **parameters), *data)


def fit_on_both(model, X, y):
    with using_the_device():
        found = outputs(model.fit(X, y), X)
    return found, outputs(clone(model).set_params(device="cpu").fit(X, y), X)


@each([skuq.DeepEnsembleClassifier, skuq.DUQClassifier, skuq.BaselineRegressor])
def test_the_device_learns_what_the_cpu_learns(with_device, cls):
    """The device draws the CPU's random numbers, so the fits differ by rounding alone."""
    assert_allclose(*with_device(fit_on_both, small(cls, lr=0.03), *TABLE), atol=1e-4)


def calibrate_a_module(X, y):
    module = nn.Linear(4, 3)
    expected = skuq.PostHocClassifier(module).fit(X, y).predict_proba(X)
    model = skuq.PostHocClassifier(module.to(second_device.DEVICE)).fit(X, y)
    with using_the_device():
        return model.predict_proba(X), expected


def test_a_users_module_stays_on_its_device(with_device):
    assert_allclose(*with_device(calibrate_a_module, *TABLE), atol=1e-6)


def embed_on_both(folder, X):
    def embed(device):
        features = PretrainedFeatures(folder, device=device, cache=False).fit(X)
        return np.vstack([features.transform(X), features.embed_names(["card"])])

    with using_the_device():
        return embed("auto"), embed("cpu")


@pytest.mark.usefixtures("torch_seed")
def test_pretrained_features_are_the_cpus(with_device):
    tokenizer = write_text_model()[1]
    tokenizer.model_input_names = ["input_ids"]
    text = TINY | {"vocab_size": len(tokenizer), "max_position_embeddings": 10}
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=TINY)
    )
    for part in model, tokenizer, transformers.BitImageProcessor(size=16, crop_size=16):
        part.save_pretrained("photos")
    for folder, X in ("texts", WORDS), ("photos", stripes(2, (20, 24, 3))[0]):
        assert_allclose(*with_device(embed_on_both, Path(folder).resolve(), X), atol=1e-5)


@pytest.mark.parametrize(
    ("cls", "family"),
    [
        (skuq.DeepEnsembleClassifier, "Bert"),
        (skuq.GradientUncertaintyClassifier, "Dinov2"),
        (skuq.SWAGRegressor, "Siglip"),
    ],
)
def test_a_pretrained_backbone(with_device, cls, family):
    X = (backbones.TEXTS if family == "Bert" else backbones.PHOTOS)[3:9]
    model = small(cls, backbone=backbones.write_model(family, "backbone"))
    with_device(fit_predict_save_and_load, model, X, backbones.Y[3:9])


def map_on_both(folder, photos):
    def maps(device):
        encoder = PretrainedFeatures(folder, device=device, precision="float32", cache=False)
        detector = skuq.LowShotDetector(encoder=encoder, random_state=0).fit(photos[:5])
        return detector.predict_map(photos[5:])

    with using_the_device():
        found = maps("auto")
    return found, maps("cpu")


def test_a_detectors_maps_are_the_cpus(with_device):
    folder = backbones.write_model("Dinov2", "backbone")
    assert_allclose(*with_device(map_on_both, folder, backbones.PHOTOS[:8]), atol=0.01)


def study(command):
    with using_the_device():
        return main(command.split())


def test_a_study(with_device):
    X, y = blobs(30)
    np.savez("rows.npz", X=X, y=y)
    options = "--ood-classes 2 --spc 3 --trials 1 --epochs 1 --n-jobs 1 --out out"
    assert with_device(study, f"study rows.npz {options} --methods {' '.join(METHODS)}") == 0
    assert results()["method"].tolist() == list(METHODS)
    assert results()[["accuracy", "auc_test_ood"]].notna().all(axis=None)


FAULTS = {
    "a constant on the CPU": (lambda x: x * torch.ones(4), "same device"),
    "a scalar from the CPU in a stack": (
        lambda x: x * torch.stack([x[0, 0] * 0, torch.tensor(1.0)]).sum(),
        "same device",
    ),
    "a sum into a CPU scalar": (lambda x: x + torch.zeros(()).add_(x.sum() * 0), "same device"),
    "a CPU table looked up": (lambda x: x * torch.eye(4)[x.argmax(1)].to(x.device), "same device"),
    "NumPy": (lambda x: x.new_tensor(np.asarray(x.detach())), "to numpy"),
    "a CPU generator": (
        lambda x: x + 0 * torch.empty_like(x).normal_(generator=torch.Generator()),
        "generator",
    ),
    "an integer product": (lambda x: x + x.long() @ x.new_zeros(4, 4).long(), "torch.int64"),
    "torch's adaptive pooling": (
        lambda x: nn.functional.adaptive_avg_pool1d(x, 3),
        "no deterministic kernel",
    ),
    "a value read in each step": (lambda x: x + 0 * x.sum().item(), "read back"),
}


class Faulty(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.layer, self.fault = nn.Linear(4, 4), fault

    def forward(self, x):
        return FAULTS[self.fault][0](self.layer(x))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_passes_on_the_cpu_and_is_caught_on_the_device(with_device, fault):
    model = small(skuq.BaselineClassifier, backbone=Faulty(fault))
    clone(model).set_params(device="cpu").fit(*TABLE)
    with pytest.raises((RuntimeError, TypeError), match=FAULTS[fault][1]):
        with_device(fit_predict_save_and_load, model, *TABLE)


def test_an_estimator_that_stays_on_the_cpu_is_caught(with_device):
    with pytest.raises(AssertionError, match="Nothing ran"):
        with_device(fit_predict_save_and_load, small(skuq.DUQClassifier, device="cpu"), *TABLE)
