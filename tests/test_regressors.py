"""The regressors' defaults on the paper's sine and on real rows."""

import numpy as np
import pytest
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import skuq
from skuq.datasets import make_sine
from skuq.metrics import interval_coverage
from tests.helpers import REGRESSORS, each, quick

X, y = make_sine(200, random_state=0)
OUTSIDE = np.r_[np.linspace(-7, -5, 20), np.linspace(5, 7, 20)][:, None]


@each(REGRESSORS)
@pytest.mark.parametrize("loss", ["nll", "mse"])
def test_the_papers_sine(cls, loss):
    model = cls(loss=loss, random_state=0).fit(X, y)
    mean, found = model.predict_with_uncertainty(X, model.measures_)
    assert np.sqrt(np.mean((mean - np.sin(X[:, 0])) ** 2)) < 0.1
    assert_allclose(found["total"], np.hypot(found["epistemic"], found["aleatoric"]))
    assert interval_coverage(make_sine(200, random_state=1)[1], model.predict_interval(X)) > 0.8
    if loss == "nll":
        left, middle, right = (part.mean() for part in np.array_split(found["aleatoric"], 3))
        assert left < middle < right and right > 2 * left
    if cls is skuq.DeepEnsembleRegressor:
        assert (
            model.predict_uncertainty(OUTSIDE, "epistemic").mean() > 3 * found["epistemic"].mean()
        )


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
