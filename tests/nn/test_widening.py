"""A neural regressor's intervals beyond its training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import skuq
from skuq.metrics import interval_coverage
from tests.helpers import each, quick
from tests.methods.test_regressors import NEURAL


def lower_half(X, y, n_rows=40):
    """Return training rows and other rows from the targets' lower half, and the top fifth."""
    order = np.argsort(y)
    low = np.random.RandomState(0).permutation(order[: len(y) // 2])
    return [(X[rows], y[rows]) for rows in (low[:n_rows], low[n_rows:], order[-len(y) // 5 :])]


def bent_table():
    X = np.random.RandomState(0).uniform(size=(400, 4))
    return X, np.exp(1.5 * X[:, 0])


def bright_images():
    rng = np.random.RandomState(0)
    y = rng.uniform(0, 200, 300)
    return (y[:, None, None] + rng.uniform(0, 50, (300, 6, 6))).astype(np.uint8), y


def saturating(shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(shape), 8), nn.Tanh())


@pytest.mark.parametrize("data", [bent_table, bright_images])
@pytest.mark.parametrize("backbone", ["mlp", saturating])
def test_intervals_hold_beyond_the_data_and_stay_narrow_inside(data, backbone):
    train, inside, beyond = lower_half(*data())
    plain, widened = (
        quick(skuq.BaselineRegressor, backbone=backbone, max_epochs=60, lr=0.02, **more).fit(*train)
        for more in ({"widening": 0}, {})
    )
    assert interval_coverage(beyond[1], widened.predict_interval(beyond[0])) >= 0.9
    assert_array_equal(widened.predict(beyond[0]), plain.predict(beyond[0]))
    ratios = widened.predict_uncertainty(inside[0]) / plain.predict_uncertainty(inside[0])
    assert ratios.min() == 1 and np.mean(ratios < 1.05) > 0.75
    if backbone is saturating:
        assert interval_coverage(beyond[1], plain.predict_interval(beyond[0])) < 0.2


def test_the_deviation_is_the_stated_function_of_the_gap():
    X = np.array([0.0, 1, 2, 3, 10, 11, 12, 13])[:, None]
    y = np.array([-1.0, 1] * 4) * 7
    model = quick(skuq.BaselineRegressor, widening=3).fit(X.repeat(2, axis=0), y.repeat(2))
    # One column is weighted by 1, and the usual gap between distinct rows is 1.
    gaps = np.array([0, 0, 2.5, 5])
    found = model.predict_uncertainty([[2], [13.9], [6.5], [-6]], "epistemic")
    assert_allclose(found, 3 * y.std() * gaps / X.std(), atol=1e-5)


def test_a_wild_prediction_widens_its_interval_back_to_the_targets():
    X, y = bent_table()
    model = quick(skuq.BaselineRegressor).fit(X[:40], y[:40])
    model.net_.module_.networks[0].head.bias.data[0] += 100
    assert (model.predict_interval(X[:40])[:, 0] < y[:40].max()).all()


def test_a_change_in_a_constant_column_widens():
    X, y = bent_table()
    X[:, 3] = 5
    model = quick(skuq.BaselineRegressor).fit(X[:40], y[:40])
    same, changed = model.predict_uncertainty([X[0], X[0] * [1, 1, 1, 10]], "epistemic")
    assert same == 0 and changed > y.std()


@each(NEURAL)
def test_every_regressor_widens_with_distance(cls):
    X, y = bent_table()
    model = quick(cls, backbone=saturating).fit(X[:20], y[:20])
    deviations = model.predict_uncertainty(X[:1] + np.array([[0], [3], [30], [300]]))
    assert (deviations[1:] > 3 * deviations[:-1]).all()
