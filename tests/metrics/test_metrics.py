"""Measures against worked examples, naive versions and scikit-learn."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm
from sklearn.datasets import make_classification
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq
from skuq import metrics
from skuq.metrics import expected_calibration_error as ece
from tests.helpers import blobs, quick

SEEDS = st.integers(0, 10_000)


def test_ece_worked_examples():
    assert ece([0, 1], [[0.95, 0.05], [1.0, 0.0]]) == pytest.approx(0.475)
    assert ece([1, 1], [0.2, 0.8]) == pytest.approx(0.3)
    assert ece([1, 1], [[0.8, 0.2], [0.2, 0.8]]) == pytest.approx(0.3)
    assert ece(["a", "c"], [[1, 0], [0, 1]], labels=["a", "b"]) == pytest.approx(0.5)
    assert ece(["a", "b"], [[0, 1], [1, 0]], labels=["b", "a"]) == 0


@given(SEEDS, st.integers(1, 12))
def test_ece_matches_a_loop(seed, n_bins):
    rng = np.random.RandomState(seed)
    proba, y = softmax(rng.normal(0, 2, (n_bins * 6, 3)), axis=1), rng.randint(3, size=n_bins * 6)
    confidence = proba.max(axis=1)
    gaps = (proba.argmax(axis=1) == y) - confidence
    groups = {
        "uniform": [np.ceil(confidence * n_bins) == index + 1 for index in range(n_bins)],
        "quantile": np.split(confidence.argsort(), n_bins),
    }
    for strategy, bins in groups.items():
        expected = sum(abs(gaps[rows].sum()) for rows in bins) / len(y)
        found = ece(y, proba, labels=[0, 1, 2], n_bins=n_bins, strategy=strategy)
        assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ece([0, 1], [[2, -1], [0, 1]]), "probabilities"),
        (lambda: ece([1, 2], np.eye(3)[:2]), "labels="),
        (lambda: ece([0, 1], [0.1, np.nan]), "NaN"),
        (lambda: metrics.make_ece_scorer(n_bins=0), "n_bins"),
        (lambda: metrics.ood_auc_score([], [1]), "0 sample"),
        (lambda: metrics.gaussian_nll([0], [0], [0]), "positive"),
        (lambda: metrics.pcc_score([1, 1], [1, 0]), "absent"),
        (lambda: metrics.pcc_score([0, 1], [0, 1], pos_label="yes"), "absent"),
        (lambda: metrics.pcc_score([0, 1, 2], [0, 1, 2]), "two classes"),
        (lambda: metrics.pcc_score([0, 1], [0, 1], alpha=2), "alpha"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=12)] * 2)
def test_auc_counts_pairs(inside, outside):
    wins = [(b > a) + (b == a) / 2 for a in inside for b in outside]
    assert metrics.ood_auc_score(inside, outside) == pytest.approx(np.mean(wins))


def test_risk_coverage():
    coverage, risk = metrics.risk_coverage_curve([0, 0, 0, 0], [1, 0, 0, 1], [9, 1, 2, 3])
    assert coverage.tolist() == [0.25, 0.5, 0.75, 1]
    assert risk == pytest.approx([0, 0, 1 / 3, 1 / 2])
    assert metrics.area_under_risk_coverage([0] * 4, [1, 0, 0, 0], [5] * 4) == 0.25


def test_regression_measures():
    y = norm.ppf((np.arange(2000) + 0.5) / 2000) * 2
    zero, one = np.zeros(2000), np.ones(2000)
    assert metrics.gaussian_nll(y, zero, 2 * one) == pytest.approx(norm.entropy(scale=2), abs=1e-3)
    assert metrics.regression_calibration_error(y, zero, 2 * one) < 1e-3
    assert metrics.regression_calibration_error(y, zero, 1e-9 * one) == pytest.approx(0.5)
    assert metrics.interval_coverage([0, 1, 2, 3], [[0, 1]] * 4) == 0.5


@given(SEEDS, st.floats(0, 1), st.sampled_from([("no", "yes"), (False, True), (-1, 7)]))
def test_pcc_is_a_weighted_recall(seed, alpha, labels):
    rng = np.random.RandomState(seed)
    truth, predicted = np.array([*labels, *rng.choice(labels, 20)]), rng.choice(labels, 22)
    recalls = recall_score(truth, predicted, average=None)
    found = metrics.pcc_score(truth, predicted, alpha=alpha, pos_label=labels[0])
    assert found == pytest.approx(recalls @ [alpha, 1 - alpha])
    assert metrics.pcc_score(truth, predicted) == pytest.approx(
        balanced_accuracy_score(truth, predicted)
    )


def test_pcc_interval_matches_the_normal_approximation():
    truth, predicted = np.repeat([1, 0], [100, 900]), np.repeat([1, 0, 0, 1], [70, 30, 810, 90])
    margin = 1.96 * np.sqrt(0.7 * 0.3 / 100 + 0.9 * 0.1 / 900) / 2
    found = metrics.pcc_interval(truth, predicted, random_state=0)
    assert found == pytest.approx((0.8 - margin, 0.8 + margin), abs=0.005)


@pytest.mark.parametrize("n_positives", [2, 7, 30])
def test_pcc_interval_keeps_its_level_on_few_rows(n_positives):
    rng, truth, inside = np.random.RandomState(0), np.repeat([1, 0], [n_positives, 60]), []
    for seed in range(500):
        rates = rng.uniform(0.6, 0.98, 2)
        predicted = np.where(rng.rand(len(truth)) < rates[truth], truth, 1 - truth)
        low, high = metrics.pcc_interval(truth, predicted, random_state=seed)
        inside.append(low <= rates.mean() <= high)
    assert 0.93 < np.mean(inside) < 0.995


@pytest.mark.parametrize("rare", ["ill", "zzz"])
def test_tuned_threshold_raises_pcc(rare):
    X, y = make_classification(1500, 5, weights=[0.9], class_sep=0.7, random_state=0)
    y = np.array(["well", rare])[y]
    scorer = metrics.make_pcc_scorer(alpha=0.7, pos_label=rare)
    model = quick(skuq.BaselineClassifier, max_epochs=20, lr=0.01).fit(X[:300], y[:300])
    tuned = TunedThresholdClassifierCV(model, scoring=scorer, cv=3).fit(X[:300], y[:300])
    assert scorer(tuned, X[300:], y[300:]) > scorer(model, X[300:], y[300:]) + 0.05


@pytest.mark.parametrize("inner", [quick(skuq.DUQClassifier, max_epochs=30), LogisticRegression()])
def test_scorers_pickle_and_reach_through_a_search(inner):
    X, y = blobs()
    far = X * 30
    search = GridSearchCV(make_pipeline(StandardScaler(), inner), {}, cv=2).fit(X, y)
    scaler, final = search.best_estimator_
    near_and_far = [skuq.predict_uncertainty(final, scaler.transform(each)) for each in (X, far)]
    expected = {
        metrics.make_ece_scorer(n_bins=5): -ece(y, search.predict_proba(X), n_bins=5),
        metrics.make_ood_auc_scorer(far): metrics.ood_auc_score(*near_and_far),
        metrics.make_risk_coverage_scorer(): -metrics.area_under_risk_coverage(
            y, search.predict(X), near_and_far[0]
        ),
    }
    for scorer, value in expected.items():
        assert pickle.loads(pickle.dumps(scorer))(search, X, y) == pytest.approx(value)


def test_scorers_match_labels_by_name_and_share_one_sign():
    X, y = blobs()
    known, labels = y < 2, np.array(["a", "b", "c"])[y]
    model = skuq.DUQClassifier(random_state=0).fit(X[known], labels[known])
    assert metrics.make_ece_scorer()(model, X[y == 1], ["c"] * 10) < -0.9
    assert metrics.make_ood_auc_scorer(X * 1e3)(model, X[known], None) == 1


@pytest.mark.parametrize("inner", [quick(skuq.FlipoutRegressor), BayesianRidge()])
def test_regression_scorers(inner):
    X, y = blobs()
    model = make_pipeline(StandardScaler(), inner).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    expected = {
        metrics.make_gaussian_nll_scorer(): norm.logpdf(y, mean, std).mean(),
        metrics.make_coverage_scorer(0.5): -abs(np.mean(abs(y - mean) < 0.67449 * std) - 0.5),
        metrics.make_regression_calibration_scorer(1): -abs(
            np.mean(abs(y - mean) < 0.67449 * std) - 0.5
        ),
    }
    for scorer, value in expected.items():
        assert pickle.loads(pickle.dumps(scorer))(model, X, y) == pytest.approx(value)


def test_an_interval_may_have_an_infinite_end():
    intervals = [[-np.inf, np.inf], [2, np.inf], [-np.inf, 1], [0, 2]]
    assert metrics.interval_coverage([1, 1, 1, 3], intervals) == 0.5
    assert metrics.interval_score([1, 1, 1, 3], intervals) == np.inf
    with pytest.raises(ValueError, match="Row 1 of intervals"):
        metrics.interval_coverage([1, 1], [[0, 2], [0, np.nan]])
