"""The regressors' defaults on the paper's sine and on real rows."""

import numpy as np
import pytest
import torch
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from skorch import callbacks

import skuq
from skuq._registry import METHOD_OF_CLASS, PAPER_METHODS
from skuq.base import NetworkRegressor
from skuq.datasets import make_sine
from skuq.metrics import interval_coverage
from tests.helpers import REGRESSORS, each, quick

NEURAL = [cls for cls in REGRESSORS if issubclass(cls, NetworkRegressor)]
OF_THE_PAPER = [cls for cls in NEURAL if METHOD_OF_CLASS[cls.__name__] in PAPER_METHODS]
X, y = make_sine(200, random_state=0)
OUTSIDE = np.r_[np.linspace(-7, -5, 20), np.linspace(5, 7, 20)][:, None]


@pytest.mark.parametrize(
    ("cls", "loss"),
    [*((cls, "nll") for cls in NEURAL), *((cls, "mse") for cls in OF_THE_PAPER)],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_the_papers_sine(cls, loss):
    model = cls(loss=loss, validation_fraction=0.25 * (cls in OF_THE_PAPER), random_state=0)
    model.fit(X, y)
    mean, found = model.predict_with_uncertainty(X, model.measures_)
    assert np.sqrt(np.mean((mean - np.sin(X[:, 0])) ** 2)) < 0.1
    assert_allclose(found["total"], np.hypot(found["epistemic"], found["aleatoric"]))
    assert interval_coverage(make_sine(200, random_state=1)[1], model.predict_interval(X)) > 0.8
    if loss == "nll":
        left, middle, right = (part.mean() for part in np.array_split(found["aleatoric"], 3))
        assert left < middle < right and right > 2 * left
    assert model.predict_uncertainty(OUTSIDE, "epistemic").min() > 3 * found["epistemic"].mean()
    assert interval_coverage(np.sin(OUTSIDE[:, 0]), model.predict_interval(OUTSIDE)) >= 0.9


@each(REGRESSORS)
def test_units_do_not_matter(cls):
    mean, std = quick(cls).fit(X, y).predict(X, return_std=True)
    moved = X * 1e-5 + 3
    found = quick(cls).fit(moved, y * 1e7 - 1e9).predict(moved, return_std=True)
    assert_allclose((found[0] + 1e9) / 1e7, mean, atol=1e-4)
    assert_allclose(found[1] / 1e7, std, rtol=1e-3)


def test_intervals_cover_rows_that_the_network_overfits():
    rows, target = load_diabetes(return_X_y=True)
    model = skuq.BaselineRegressor(random_state=0).fit(rows[:100], target[:100])
    coverage = interval_coverage(target[100:], model.predict_interval(rows[100:]))
    assert coverage == pytest.approx(0.9, abs=0.08)


def test_copies_of_rows_do_not_hide_the_noise_from_the_noise_model():
    rows, target = load_diabetes(return_X_y=True)
    model = skuq.BaselineRegressor(random_state=0, widening=0)
    model.fit(np.tile(rows[:60], (3, 1)), np.tile(target[:60], 3))
    assert interval_coverage(target[60:], model.predict_interval(rows[60:])) > 0.8


def test_interval_is_the_gaussians():
    model = quick(skuq.DeepEnsembleRegressor).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    ends = mean[:, None] + std[:, None] * [-1.959964, 1.959964]
    assert_allclose(model.predict_interval(X, confidence_level=0.95), ends, atol=1e-6)
    with pytest.raises(ValueError, match="confidence_level"):
        model.predict_interval(X, 90)


def test_a_constant_target():
    assert_allclose(quick(skuq.BaselineRegressor).fit(X, np.full(200, 7.0)).predict(X), 7)


@each(REGRESSORS)
def test_mapie_wraps_the_regressors(cls):
    conformal = SplitConformalRegressor(quick(cls), confidence_level=0.9, prefit=False)
    conformal.fit(X, y).conformalize(*make_sine(300, random_state=1))
    rows, target = make_sine(500, random_state=2)
    intervals = conformal.predict_interval(rows)[1][..., 0]
    assert interval_coverage(target, intervals) == pytest.approx(0.9, abs=0.05)


def weights_by_epoch(chosen):
    """Return a model and, for it and its noise model, a weight after each epoch and at the end."""
    fits = []

    class Record(callbacks.Callback):
        def on_train_begin(self, net, **kwargs):
            fits.append([])

        def on_epoch_end(self, net, **kwargs):
            fits[-1].append(net.module_.networks[0].head.bias[0].item())

        on_train_end = on_epoch_end

    return quick(skuq.BaselineRegressor, callbacks=[*chosen, Record()]).fit(X, y), fits


def test_the_noise_model_stops_early_too():
    stop = callbacks.EarlyStopping("train_loss", patience=2, threshold=0.9)
    assert [len(each) for each in weights_by_epoch([("stop", stop)])[1]] == [3, 3]


def test_the_noise_model_restores_its_best_epoch_and_leaves_the_models_files_alone():
    first_is_best = callbacks.Checkpoint(lambda net: len(net.history) == 1, load_best=True)
    model, (_, second) = weights_by_epoch([first_is_best, callbacks.TrainEndCheckpoint()])
    assert second[-1] == second[0] != second[-2]
    for path in "params.pt", "train_end_params.pt":
        torch.testing.assert_close(torch.load(path), model.net_.module_.state_dict())
