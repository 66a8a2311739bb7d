"""The next experiments, in search of high or low targets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge

from skuq import LowShotRegressor, PostHocRegressor
from skuq.active.experiments import expected_improvement
from tests.helpers import quick

LOWSHOT, POSTHOC = quick(LowShotRegressor), PostHocRegressor(Ridge(), random_state=0)
X = np.random.RandomState(0).uniform(-1, 1, (500, 3))
HILL = np.exp(-2 * np.square(X - [0.3, -0.4, 0.1]).sum(axis=1))


def test_the_expected_improvement_is_its_integral():
    found = expected_improvement(np.array([0.2, -50, -60]), np.array([4, 1, 1]), 1)
    assert found[0] == pytest.approx(stats.norm(0.2, 2).expect(lambda x: x - 1, lb=1))
    assert found[1] > found[2] > 0


@pytest.mark.parametrize(
    ("model", "goal", "batch"), [(LOWSHOT, "max", 5), (POSTHOC, "min", 5), (POSTHOC, "max", 1)]
)
def test_twenty_experiments_find_the_best_of_five_hundred(model, goal, batch):
    y, tried = HILL if goal == "max" else -HILL, list(range(5))
    while len(tried) < 20:
        tried += list(clone(model).fit(X[tried], y[tried]).suggest_labels(X, batch, goal=goal))
    assert len(set(tried)) == 20 and HILL.argmax() in tried


def test_a_batch_spreads_over_rows_that_differ():
    model = clone(POSTHOC).fit(X[:12], HILL[:12])
    near_copies = np.repeat(X[12:60], 5, axis=0) + 1e-3 * X[:240]
    picks = model.suggest_labels(near_copies, 4, goal="max")
    assert pdist(near_copies[picks]).min() > 0.05
    everything = model.suggest_labels(np.vstack([X[:250], X[:250]]), 999, goal="max")
    assert_array_equal(np.sort(everything), range(12, 250))
    assert not len(model.suggest_labels(X[:12], 3, goal="max"))


def test_what_a_trained_model_knows_guides_the_search():
    rng = np.random.RandomState(0)
    rows = rng.normal(size=(400, 30))
    y = rows @ rng.normal(size=30)
    model = PostHocRegressor(FrozenEstimator(LinearRegression().fit(rows, y))).fit(
        rows[:15], y[:15]
    )
    assert (y[model.suggest_labels(rows, 5, goal="max")] > np.quantile(y, 0.9)).all()


def test_each_target_has_its_goal_and_counts_alike():
    model = clone(POSTHOC).fit(X[:30], X[:30, :2] * [1, 1000])
    for goal, direction in [
        ("max", [1, 1, 0]),
        ({0: "max", 1: "min"}, [1, -1, 0]),
        ([None, "min"], [0, -1, 0]),
    ]:
        merit = X @ direction
        assert merit[model.suggest_labels(X, 1, goal=goal)] > np.quantile(merit, 0.97)
    for goal, message in [
        ("highest", "goal must be"),
        ({"yield": "max"}, "'yield'"),
        (["max"], "2 target"),
        ([None, None], "goal must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.suggest_labels(X, 1, goal=goal)


def test_a_goal_takes_images_empty_cells_and_targets_that_never_varied():
    brightness = np.random.RandomState(0).uniform(0.1, 0.8, 60)
    images = brightness[:, None, None] + 0.1 * np.random.RandomState(1).rand(60, 8, 8)
    model = quick(LowShotRegressor, max_epochs=1).fit(images[:12], brightness[:12])
    assert brightness[model.suggest_labels(images, 3, goal="min")].max() < 0.4
    pool = np.where(X > 0.9, np.nan, X)
    assert len(set(clone(LOWSHOT).fit(X[:5], np.zeros(5)).suggest_labels(pool, 9, goal="max"))) == 9
