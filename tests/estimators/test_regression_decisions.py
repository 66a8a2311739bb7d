"""Intervals, flags, the assessment and suggestions, for skuq's regressor and for any other."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from skorch import NeuralNetRegressor
from torch import nn

import skuq
from skuq import LowShotRegressor, PostHocRegressor
from skuq.metrics import interval_coverage, interval_score
from tests.helpers import quick

LOWSHOT = quick(LowShotRegressor)
MODELS = pytest.mark.parametrize(
    "model",
    [LOWSHOT, PostHocRegressor(ExtraTreesRegressor(8, random_state=0), random_state=0)],
    ids=["lowshot", "posthoc"],
)


def line(n_rows, seed, noise=0.5, width=3):
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(n_rows, width))
    return X, 2 * X[:, 0] + noise * rng.normal(size=n_rows)


@MODELS
def test_the_stated_rates_hold(model):
    (X, y), found = line(500, 99), []
    for seed in range(20):
        decisions = model.fit(*line(25, seed)).predict_decisions(X)
        low, high = model.assess().rmse_interval
        coverages = [
            interval_coverage(y, model.predict_interval(X, level)) for level in (0.9, 0.99)
        ]
        error = root_mean_squared_error(y, decisions.prediction)
        found.append([*coverages, decisions.novel.mean(), low <= error <= high])
    at_90, at_99, alarms, inside = np.mean(found, axis=0)
    assert 0.88 < at_90 < 0.97 and at_99 > 0.98 and alarms < 0.06 and inside >= 0.9


@MODELS
def test_beyond_the_data_intervals_widen_and_rows_are_flagged(model):
    X, y = line(1000, 0)
    near, far = np.flatnonzero(X[:, 0] < 0), X[:, 0] > 0.85
    model.fit(X[near[:80]], y[near[:80]])
    inside, beyond = (model.predict_decisions(rows) for rows in (X[near[80:]], X[far]))
    assert beyond.std.mean() > 1.5 * inside.std.mean()
    assert beyond.novel.mean() > 0.9
    assert interval_coverage(y[far], model.predict_interval(X[far])) > 0.8


@MODELS
def test_beyond_the_data_a_skewed_targets_interval_reaches_below_the_smallest_target(model):
    X, y = line(60, 0, noise=0.1)
    y = 20 + np.exp(y / 2)
    low = model.fit(X, y).predict_interval([[-6, 0, 0]])[0, 0]
    assert low < y.min() - y.std()


@MODELS
def test_copies_count_once(model):
    X, y = line(20, 0)
    expected = model.fit(X, y).predict_decisions(X + 0.1)
    assert_allclose(
        model.fit(np.tile(X, (3, 1)), np.tile(y, 3)).predict_decisions(X + 0.1), expected
    )
    assert len(model.assess().label_scores) == 60
    doses = np.repeat(np.arange(4.0), 5)[:, None]
    expected = model.fit(doses, y).predict_interval(doses)
    assert_allclose(
        model.fit(np.tile(doses, (2, 1)), np.tile(y, 2)).predict_interval(doses), expected
    )


@MODELS
def test_groups_keep_the_rate_for_new_subjects(model):
    (X, y), groups, found = line(400, 99, noise=2), np.arange(60) // 3, []
    for seed in range(12):
        rows, targets = (each[groups] for each in line(20, seed, noise=2))
        jitter = 0.01 * np.random.RandomState(seed).normal(size=(60, 4))
        rows, targets = rows + jitter[:, :3], targets + jitter[:, 3]
        model.fit(rows, targets, groups)
        found.append([model.assess().rmse, interval_coverage(y, model.predict_interval(X))])
    error, coverage = np.mean(found, axis=0)
    assert error > 1.8 and coverage > 0.86
    # Such near-copies are found without being named.
    assert model.fit(rows, targets).assess().rmse == pytest.approx(found[-1][0], rel=0.3)
    with pytest.raises(ValueError, match="one group"):
        model.fit(X, y, np.zeros(len(y)))


@MODELS
def test_a_skewed_target_gets_skewed_intervals(model):
    (rows, truth), coverages = line(500, 99), []
    for X, y in (line(60, seed) for seed in range(6)):
        found = model.fit(X, np.exp(y / 2)).predict_decisions(rows)
        coverages.append(interval_coverage(np.exp(truth / 2), np.c_[found.low, found.high]))
    widths = found.high - found.low
    assert np.median(widths[rows[:, 0] > 1]) > 3 * np.median(widths[rows[:, 0] < -1])
    assert np.median((found.high - found.prediction) / widths) > 0.52
    assert np.mean(coverages) > 0.88


@MODELS
def test_one_pass_gives_what_each_method_does(model):
    X, y = line(30, 0)
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    rows = pipeline[0].transform(2 * X)
    found = model.predict_decisions(rows, 0.8, 0.1)
    assert_allclose(model.predict(rows, return_std=True), found[:2])
    assert_allclose(skuq.predict_interval(pipeline, 2 * X, 0.8).T, found[2:4])
    assert_array_equal(skuq.predict_novel(pipeline, 2 * X, 0.1), found.novel)
    assert 0 < found.novel.mean() < 1
    parts = (model.predict_uncertainty(rows, name) for name in ("epistemic", "aleatoric"))
    assert_allclose(np.hypot(*parts), found.std)
    low, high = model.predict_interval(rows, 0.001).T
    assert ((low <= found.prediction) & (found.prediction <= high)).all()
    assert skuq.assess(pipeline, confidence_level=0.5).width < skuq.assess(pipeline).width
    with pytest.raises(ValueError, match="confidence_level"):
        model.predict_interval(rows, 90)


@MODELS
def test_the_assessment_finds_a_wrong_target(model):
    X, y = line(60, 0, noise=0.2)
    y[7] += 6
    found = model.fit(X, y).assess()
    assert found.rmse == pytest.approx(root_mean_squared_error(y, model.held_out_predictions_))
    assert found.suspects[0] == found.label_scores.argmin() == 7
    assert "second look: sample 7" in found.describe([f"sample {row}" for row in range(60)])


def test_the_assessment_says_whether_more_labels_would_help():
    (rows, truth), model = line(2000, 99, width=8), PostHocRegressor(Ridge(), random_state=0)
    for n_rows, helps in (20, True), (400, False):
        errors, gains = np.zeros(2), []
        for X, y in (line(2 * n_rows, seed, width=8) for seed in range(6)):
            for place, size in enumerate([2 * n_rows, n_rows]):
                predicted = model.fit(X[:size], y[:size]).predict(rows)
                errors[place] += root_mean_squared_error(truth, predicted)
            gains.append(model.assess().expected_gain)
        assert np.mean(gains) == pytest.approx(1 - errors[0] / errors[1], abs=0.07)
        assert ("are likely to help" in repr(model.assess())) == helps
    trained = PostHocRegressor(FrozenEstimator(Ridge().fit(X, y))).fit(rows[:40], truth[:40])
    assert "More labels" not in repr(trained.assess())


@MODELS
def test_suggestions_go_where_labels_are_missing(model):
    (X, y), pool = line(200, 0, width=2), line(300, 1, width=2)[0]
    known = np.flatnonzero(X[:, 0] < 0)[:40]
    picks = model.fit(X[known], y[known]).suggest_labels(pool, 6)
    gaps = cdist(pool, X[known]).min(axis=1)
    assert len(set(picks)) == 6 and gaps[picks].min() > np.median(gaps)


@MODELS
@pytest.mark.parametrize("y", [[7.0, 7.0], [1.0, 2.0], [0, 0, 0, 0, 0, 5.0], [1e-12, 3e-12, 2e-12]])
def test_the_smallest_tables_give_finite_intervals(model, y):
    X = line(len(y), 0)[0]
    low, high = model.fit(X, y).predict_interval(X + 0.1).T
    assert (high - low).max() <= 100 * np.ptp(y) + 1e-6 * max(y)
    assert (low <= max(y)).all() and (high >= min(y)).all()
    assert "nan" not in repr(model.assess()).replace("mean", "")


def test_lowshot_is_near_the_true_interval_and_ignores_a_mistyped_target():
    (X, y), (rows, truth) = line(60, 0, width=10), line(1000, 1, width=10)
    best = interval_score(truth, 2 * rows[:, :1] + [-0.82, 0.82])
    for targets in y, np.append(y[:-1], 99999):
        model = clone(LOWSHOT).fit(X, targets)
        assert interval_score(truth, model.predict_interval(rows)) < 1.5 * best
    assert model.assess().suspects[0] == 59
    assert sum(model.weights_.values()) == pytest.approx(1)


def test_lowshot_takes_more_columns_than_rows():
    X, y = line(200, 99, width=1100)
    models = [clone(LOWSHOT).fit(*line(40, seed, width=1100)) for seed in range(3)]
    assert min(model.score(X, y) for model in models) > 0.8
    assert np.mean([interval_coverage(y, model.predict_interval(X)) for model in models]) > 0.87


def test_lowshot_takes_a_frame_as_people_hold_it():
    X, y = line(160, 0)
    site = np.array(["north", "south"])[np.arange(160) % 2]
    table = pd.DataFrame(X).add_prefix("x").assign(site=site, id=range(160))
    table.loc[::7, "x1"], y = np.nan, y + 5 * (site == "north")
    model = clone(LOWSHOT).fit(table[:40], y[:40])
    assert model.score(table[40:], y[40:]) > 0.93
    skuq.save(model, "model")
    assert_array_equal(skuq.load("model").predict_decisions(table), model.predict_decisions(table))


def test_lowshot_measures_a_disc_in_pixels():
    rng = np.random.RandomState(0)
    radii, centres = rng.uniform(2, 6, 100), rng.uniform(6, 10, (100, 2, 1, 1))
    inside = np.linalg.norm(np.indices((16, 16)) - centres, axis=1) < radii[:, None, None]
    images = (150 * inside + rng.randint(0, 60, inside.shape)).astype(np.uint8)
    model = quick(LowShotRegressor, max_epochs=1).fit(images[:30], radii[:30])
    assert model.score(images[30:], radii[30:]) > 0.9
    assert interval_coverage(radii[30:], model.predict_interval(images[30:])) > 0.8
    assert model.predict_novel(rng.randint(0, 256, (9, 16, 16), dtype=np.uint8)).all()


def test_lowshot_learns_from_a_subset_of_many_rows(monkeypatch):
    monkeypatch.setattr("skuq.sample.preparation.MOST_REFERENCE_ROWS", 200)
    monkeypatch.setattr("skuq.committee.members.processes._MOST_ROWS_FOR_THE_SETTINGS", 100)
    model, (X, y) = clone(LOWSHOT).fit(*line(600, 0)), line(2000, 1)
    assert interval_coverage(y, model.predict_interval(X)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("inner", [Ridge(), KNeighborsRegressor(1)])
def test_posthoc_passes_scikit_learns_checks(inner):
    check_estimator(PostHocRegressor(inner), on_skip=None)


def test_posthoc_keeps_the_models_predictions_and_is_saved():
    X, y = line(50, 0)
    model = PostHocRegressor(LinearRegression(), cv=50).fit(X, y)
    plain = LinearRegression().fit(X, y)
    assert_array_equal(model.predict(X), plain.predict(X))
    design = np.c_[X, np.ones(50)]
    leverage = np.diag(design @ np.linalg.pinv(design))
    assert_allclose(y - model.held_out_predictions_, (y - plain.predict(X)) / (1 - leverage))
    skuq.save(model, "model")
    assert_array_equal(skuq.load("model").predict_decisions(X), model.predict_decisions(X))


@pytest.mark.parametrize("kind", ["frozen", "module", "skorch", "unfitted skorch"])
def test_posthoc_takes_trained_models_and_networks(kind):
    (X, y), (rows, truth) = line(300, 0), line(2000, 1)
    module = nn.Linear(3, 1)
    module.load_state_dict({"weight": torch.tensor([[1.5, 0, 0]]), "bias": torch.zeros(1)})
    net = NeuralNetRegressor(module, max_epochs=2, train_split=None, verbose=0)
    inner = {
        "frozen": FrozenEstimator(Ridge().fit(*line(10, 2))),
        "module": module,
        "skorch": copy.deepcopy(net).initialize(),
        "unfitted skorch": net,
    }[kind]
    model = PostHocRegressor(inner, random_state=0).fit(X, y)
    assert interval_coverage(truth, model.predict_interval(rows)) == pytest.approx(0.9, abs=0.04)
    assert module.weight[0, 0] == 1.5 and module.training


def test_posthoc_takes_texts():
    counts = np.random.RandomState(0).randint(1, 6, size=(60, 2))
    texts = [
        f"{'good ' * good}{'poor ' * poor}value number {row}"
        for row, (good, poor) in enumerate(counts)
    ]
    y = counts @ [1.0, -1.0]
    model = PostHocRegressor(make_pipeline(TfidfVectorizer(), Ridge()), random_state=0)
    model.fit(texts[:40], y[:40])
    assert interval_coverage(y[40:], model.predict_interval(texts[40:])) >= 0.75


def test_posthoc_names_what_it_cannot_wrap():
    X, y = line(30, 0)

    class Noisy(nn.Linear):
        def forward(self, inputs):
            return nn.functional.dropout(super().forward(inputs).repeat(1, 20)).mean(1)

    wrong = {
        "PostHocClassifier": LogisticRegression(),
        "2 outputs": nn.Linear(3, 2),
        "stays random": Noisy(3, 1),
    }
    for message, inner in wrong.items():
        with pytest.raises(ValueError, match=message):
            PostHocRegressor(inner).fit(X, y)
    with pytest.raises(ValueError, match="row 0 of X is not finite"):
        PostHocRegressor(Ridge()).fit(X, y).predict_novel([[0, 1e200, 0]])
    with pytest.raises(TypeError, match="PostHocRegressor"):
        skuq.predict_interval(Ridge().fit(X, y), X)


@MODELS
def test_errors_are_against_the_targets_as_given(model):
    X, y = line(100, 0)
    y[[3, 60]] = 5000
    found = model.fit(X, y).assess()
    assert found.rmse == pytest.approx(np.sqrt(np.mean((model.held_out_predictions_ - y) ** 2)))
    assert found.rmse > 600


@MODELS
@pytest.mark.parametrize("kind", ["counts", "mostly zero", "percentages"])
def test_an_evident_bound_is_kept(model, kind):
    (X, y), rows = line(80, 0), line(300, 1)[0] * 1.5
    targets = {
        "counts": np.random.RandomState(0).poisson(np.exp(y / 4)),
        "mostly zero": (y - 1).clip(0),
        "percentages": 100 / (1 + np.exp(-y)),
    }[kind]
    found = model.fit(X, targets).predict_decisions(rows)
    assert found.low.min() == 0 and (found.low <= found.prediction).all()
    assert (found.high.max() == 100) == (kind == "percentages")
    assert model.fit(X, y).predict_interval(rows).min() < y.min()
