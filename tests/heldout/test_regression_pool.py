"""With a pool, a regressor's rates and scorecard describe it, however the labels were picked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error

import skuq
from skuq import LowShotRegressor, PostHocRegressor
from skuq.heldout.matching import matched_weights
from skuq.metrics import interval_coverage
from tests.helpers import quick

POSTHOC = PostHocRegressor(Ridge(), random_state=0)


def table(n_rows, seed):
    """The noise is smallest where the target is highest."""
    rng = np.random.RandomState(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, 3 * X[:, 0] + (0.05 + 0.5 * (X[:, 0] < 0.7)) * rng.normal(size=n_rows)


def hiding(y, known):
    return np.where(np.isin(np.arange(len(y)), known), y.T, np.nan).T


def test_matched_evidence_recovers_the_pools_mean():
    rng = np.random.RandomState(0)
    own, new = rng.normal(1, 1, (400, 1)), rng.normal(0, 1, (2000, 1))
    weights = matched_weights(own, np.ones(400), new, np.ones(2000))
    assert abs(np.average(own[:, 0], weights=weights)) < 0.15
    assert weights.sum() == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert_allclose(matched_weights(own, np.ones(400), own, np.ones(400)), 1)


def test_the_rates_describe_the_pool_after_a_search():
    found = []
    for X, y in (table(400, seed) for seed in range(10)):
        picks = clone(POSTHOC).fit(X[:20], y[:20]).suggest_labels(X, 50, goal="max")
        known = np.append(range(20), picks)
        rows, truth = np.delete(X, known, axis=0), np.delete(y, known)
        for model in (
            clone(POSTHOC).fit(X[known], y[known]),
            clone(POSTHOC).fit(X, hiding(y, known)),
        ):
            decided, card = model.predict_decisions(rows), model.assess()
            found.append(
                [
                    interval_coverage(truth, np.c_[decided.low, decided.high]),
                    decided.novel.mean(),
                    card.rmse / root_mean_squared_error(truth, decided.prediction),
                    card.width / np.median(decided.high - decided.low),
                    card.rmse_of_the_mean / truth.std(),
                ]
            )
    without, (coverage, alarms, *ratios) = np.reshape(found, (10, 2, -1)).mean(axis=0)
    assert without[1] > 0.1 and without[2] < 0.8
    assert coverage > 0.87 and alarms == pytest.approx(0.05, abs=0.015)
    assert_allclose(ratios, 1, atol=0.15)
    assert "unlabelled" in repr(card)


@pytest.mark.parametrize("model", [quick(LowShotRegressor), POSTHOC], ids=["lowshot", "posthoc"])
def test_with_random_labels_a_pool_changes_little_and_its_strangers_stay_flagged(model):
    rows, found = table(1000, 99)[0], []
    for X, y in (table(500, seed) for seed in range(4)):
        X[-60:, 1] *= 1000
        plain, pooled = clone(model).fit(X[:60], y[:60]), clone(model).fit(X, hiding(y, range(60)))
        before, after = plain.predict_decisions(rows), pooled.predict_decisions(rows)
        assert_array_equal(after.prediction, before.prediction)
        assert_allclose(after.high - after.low, before.high - before.low, rtol=0.1)
        assert pooled.predict_novel(X[-60:]).all()
        found.append(after.novel.mean())
    assert np.mean(found) == pytest.approx(0.05, abs=0.02)
    skuq.save(pooled, "model")
    assert repr(skuq.load("model").assess()) == repr(pooled.assess())


@pytest.mark.parametrize("is_named", [True, False])
def test_the_labelled_subjects_other_rows_are_no_pool(is_named):
    (X, y), subjects = table(30, 0), np.arange(300) % 30
    rows = X[subjects] + (0.1 if is_named else 1e-3) * table(300, 1)[0]
    groups = subjects if is_named else None
    pooled = clone(POSTHOC).fit(rows, hiding(y[subjects], range(30)), groups)
    assert pooled.novelty_threshold() == clone(POSTHOC).fit(rows[:30], y).novelty_threshold()


def test_several_targets_share_one_alarm_for_the_pool():
    X, y = table(600, 0)
    known = np.append(range(8), np.argsort(y)[-40:])
    model = clone(POSTHOC).fit(X, hiding(np.c_[y, X[:, 1] + X[:, 2] ** 2], known))
    assert model.predict_novel(table(2000, 1)[0], 0.1).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("n_pool", [1, 3])
@pytest.mark.parametrize("y", [[7.0, 7.0], [1.0, 2.0], [0, 0, 0, 0, 0, 5.0]])
def test_the_smallest_tables_and_pools_give_finite_figures(y, n_pool):
    X = table(len(y) + n_pool, 0)[0]
    model = clone(POSTHOC).fit(X, [*y, *[None] * n_pool])
    assert np.isfinite(model.predict_decisions(X)).all() and np.isfinite(model.novelty_threshold())
    assert "nan" not in repr(model.assess())
