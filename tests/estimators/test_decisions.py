"""Accepting, the self-assessment and suggested labels, for skuq's model and for any other."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from mapie.classification import SplitConformalClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from skorch import NeuralNetClassifier
from torch import nn

import skuq
from skuq import LowShotClassifier, PostHocClassifier
from skuq._utils.notes import Note
from skuq.metrics import expected_calibration_error
from tests.helpers import blobs, gaussians, quick

MODELS = pytest.mark.parametrize(
    "model",
    [quick(LowShotClassifier), PostHocClassifier(LogisticRegression(), random_state=0)],
    ids=["lowshot", "posthoc"],
)
pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")


@MODELS
def test_accepted_rows_keep_the_rate_and_intervals_hold_the_accuracy(model):
    found = []
    for seed in range(40):
        model.fit(*gaussians([50, 50], seed, gap=2.5))
        X, y = gaussians([1000, 1000], 100 + seed, gap=2.5)
        decisions, assessed = model.predict_decisions(X), model.assess()
        wrong, (low, high) = decisions.label != y, assessed.accuracy_interval
        errors = wrong[decisions.accept].sum() / max(decisions.accept.sum(), 1)
        found.append(
            [
                errors > 0.05,
                decisions.accept.mean(),
                assessed.share_accepted,
                low <= 1 - wrong.mean() <= high,
            ]
        )
    over, accepted, expected, inside = np.mean(found, axis=0)
    # A rule that accepts 0.4 of these rows passes its rate in more than one fit in twenty.
    assert over <= 0.05 and accepted > 0.3 and inside > 0.9
    assert accepted == pytest.approx(expected, abs=0.05)


@MODELS
def test_novel_rows_are_never_accepted_and_too_few_labels_accept_none(model):
    X, y = gaussians([30, 30], 0, gap=8)
    assert model.fit(X, y).predict_accept(X).mean() > 0.8
    found = model.predict_decisions(np.vstack([X * [gain, 1, 1, 1] for gain in (0.6, 1, 3, 6)]))
    assert found.novel[-60:].sum() > 50 and not found.accept[found.novel].any()
    # Their probabilities alone would let some through.
    assert found.proba[found.novel].max() > found.proba[found.accept].max(axis=1).min()
    with pytest.warns(Note, match="5% takes at least 32 labelled rows.* only 20"):
        assert not model.fit(X[::3], y[::3]).predict_accept(X).any()
    assert "no row can go through" in str(model.assess())


@MODELS
def test_one_pass_gives_what_the_methods_give(model):
    X, y = gaussians([40, 40], 0, gap=3)
    found = model.fit(X, np.array(["b", "a"])[y]).predict_decisions(X, 0.8, 0.05, 0.1)
    expected = [
        *(model.predict(X), model.predict_proba(X), model.predict_uncertainty(X)),
        *(model.predict_set(X, 0.8), model.predict_novel(X), model.predict_accept(X, 0.1)),
    ]
    for pair in zip(found, expected, strict=True):
        assert_array_equal(*pair)


@MODELS
def test_wrong_labels_are_the_suspects_even_among_copies(model):
    X, y = gaussians([30, 30], 0, gap=6)
    y[[4, 50]] = 1 - y[[4, 50]]
    found = model.fit(np.r_[X, X[:1]], np.r_[y, y[:1]]).assess()
    assert len(found.label_scores) == 61 and sorted(found.suspects) == [4, 50]
    assert found.accuracy == pytest.approx(58 / 60) and "row 50" in str(found)


def test_with_one_row_per_class_nothing_is_claimed():
    found = quick(LowShotClassifier).fit(*gaussians([1, 1], 0)).assess()
    assert (
        np.isnan(found.accuracy)
        and found.accuracy_interval == (0, 1)
        and "at least 2" in str(found)
    )


def test_a_trained_models_assessment_is_its_test_score():
    trained = LogisticRegression().fit(*gaussians([30, 30], 0))
    X, y = gaussians([150, 50], 1)
    model = PostHocClassifier(FrozenEstimator(trained)).fit(X, y)
    found = model.assess()
    assert found.accuracy == pytest.approx(trained.score(X, y))
    assert_allclose(found.recall["recall"], recall_score(y, trained.predict(X), average=None))
    assert found.calibration_error == pytest.approx(
        expected_calibration_error(y, model.predict_proba(X))
    )
    test = binomtest(round(found.accuracy * 200), 200)
    ends = test.proportion_ci(method="wilson").low, test.proportion_ci().high
    assert found.accuracy_interval == pytest.approx(ends)


@MODELS
def test_suggestions_are_doubtful_and_unlike_each_other(model):
    model.fit(*gaussians([30, 30], 0, width=2, gap=5))
    sure = gaussians([100, 100], 1, width=2, gap=9)[0]
    line = np.c_[np.linspace(-1.5, 1.5, 601), np.zeros(601)]
    doubtful = []
    for height in -1, 0, 1:
        points = line + np.array([0, height])
        doubtful.append(points[model.predict_proba(points).max(axis=1).argmin()])
    pool = np.r_[sure, np.repeat(doubtful, 10, axis=0) + np.linspace(0, 1e-3, 30)[:, None]]
    assert sorted((model.suggest_labels(pool, 3) - 200) // 10) == [0, 1, 2]
    assert sorted(model.suggest_labels(pool[:4].tolist(), 9)) == [0, 1, 2, 3]


@MODELS
def test_suggestions_are_distinct_rows_that_have_no_label_yet(model):
    X, y = gaussians([15, 15], 0)
    new = gaussians([10, 10], 1)[0]
    pool = np.r_[X, np.repeat(new, 25, axis=0)]
    picks = model.fit(X, y).suggest_labels(pool, 10)
    assert picks.min() >= 30 and len(np.unique(pool[picks], axis=0)) == 10
    assert len(model.suggest_labels(pool, 50)) == 20


@MODELS
def test_the_functions_reach_through_pipelines_and_searches(model):
    X, y = gaussians([40, 40], 0, gap=4)
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2).fit(X * 100, y)
    scaler, inner = search.best_estimator_
    for name, argument in {
        "predict_set": 0.7,
        "predict_novel": 0.3,
        "predict_accept": 0.1,
        "suggest_labels": 3,
    }.items():
        expected = getattr(inner, name)(scaler.transform(X * 100), argument)
        assert_array_equal(getattr(skuq, name)(search, X * 100, argument), expected)
    assert str(skuq.assess(search)) == str(inner.assess())
    skuq.save(search, "model")
    assert_array_equal(
        skuq.predict_accept(skuq.load("model"), X * 100), skuq.predict_accept(search, X * 100)
    )


def test_a_function_says_what_an_estimator_lacks():
    X, y = blobs()
    with pytest.raises(TypeError, match="PostHocClassifier"):
        skuq.predict_set(GaussianNB().fit(X, y), X)
    pipeline = make_pipeline(StandardScaler(), quick(skuq.BaselineRegressor)).fit(X, y)
    assert_allclose(skuq.predict_interval(pipeline, X).mean(axis=1), pipeline.predict(X))


@pytest.mark.parametrize("inner", [LogisticRegression(), DecisionTreeClassifier(random_state=0)])
def test_scikit_learn_checks(inner):
    check_estimator(PostHocClassifier(inner), on_skip=None)


@pytest.mark.parametrize(
    "inner", [GaussianNB(), DecisionTreeClassifier(random_state=0), LinearSVC()]
)
def test_cross_fitting_calibrates_any_classifier(inner):
    def redundant(counts, seed):
        X, y = gaussians(counts, seed)
        return np.repeat(X, 6, axis=1), y

    model, (X, y) = (
        PostHocClassifier(inner, random_state=0).fit(*redundant([400, 200], 0)),
        redundant([2000, 1000], 1),
    )
    assert expected_calibration_error(y, model.predict_proba(X)) < 0.04
    assert log_loss(y, model.predict_proba(X)) < 0.55
    sets = model.predict_set(X)
    assert min(sets[y == label, label].mean() for label in (0, 1)) > 0.87


def test_a_trained_models_sets_are_mapies_for_each_class():
    X, y = make_blobs(2000, centers=3, cluster_std=3, random_state=1)
    trained = LogisticRegression().fit(X[:60], y[:60])
    rows = np.concatenate([60 + np.flatnonzero(y[60:1000] == label)[:199] for label in range(3)])
    model = PostHocClassifier(FrozenEstimator(trained)).fit(X[rows], y[rows])
    own_label = trained.predict(X[1000:])[:, None] == np.arange(3)
    # MAPIE pools all rows. Conformalising on each class's rows makes its sets class by class.
    expected = []
    for label in range(3):
        own = rows[y[rows] == label]
        conformal = SplitConformalClassifier(model, confidence_level=0.9).conformalize(
            X[own], y[own]
        )
        expected.append(conformal.predict_set(X[1000:])[1][:, label, 0])
    assert (model.predict_set(X[1000:]) == np.transpose(expected) | own_label).mean() > 0.997


@pytest.mark.usefixtures("torch_seed")
@pytest.mark.parametrize("kind", ["module", "softmax", "one logit", "skorch"])
def test_a_trained_network_keeps_its_labels_and_is_left_alone(kind):
    width = 1 if kind == "one logit" else 2
    module = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout())
    with torch.no_grad():
        module[0].weight.copy_(torch.eye(width, 4).flip(0) * 12)
    if kind in ("softmax", "skorch"):
        module.append(nn.Softmax(1))
    trained = NeuralNetClassifier(module).initialize() if kind == "skorch" else module
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    X, y = gaussians([300, 300], 0)
    names = np.array(["no", "yes"])
    model = PostHocClassifier(trained).fit(X, names[y])
    X, y = gaussians([1000, 1000], 1)
    proba = model.predict_proba(X)
    assert module.training and torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    output = module.eval()(torch.tensor(X).float())
    assert_array_equal(
        model.predict(X), names[(output[:, 0] > 0).int() if width == 1 else output.argmax(1)]
    )
    assert_array_equal(model.predict(X), names[proba.argmax(axis=1)])
    assert expected_calibration_error(y, proba) < 0.06
    with pytest.raises(TypeError, match="joblib"):
        skuq.save(model, "model")


def test_a_frozen_model_keeps_its_threshold_and_classes_that_the_rows_lack():
    X, y = gaussians([200, 200], 0)
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(X[::2], y[::2])
    model = PostHocClassifier(FrozenEstimator(tuned)).fit(X[1::2], y[1::2])
    assert_array_equal(model.predict(X), tuned.predict(X))
    X, y = blobs(90)
    frozen = FrozenEstimator(LogisticRegression().fit(X[:45], y[:45]))
    model = PostHocClassifier(frozen).fit(X[45:][y[45:] < 2], y[45:][y[45:] < 2])
    assert model.predict_set(X)[:, 2].all() and (model.predict(X) == frozen.predict(X)).all()
    with pytest.raises(ValueError, match="y holds 7"):
        PostHocClassifier(frozen).fit(X, np.where(y == 2, 7, y))


def test_a_pipeline_of_texts_gets_every_decision():
    rng, y = np.random.RandomState(0), np.arange(120) % 2
    words = np.array([["card", "lost", "pin", "stolen"], ["rate", "euro", "fee", "exchange"]])
    texts = [" ".join([*rng.choice(words[label], 3), f"word{rng.randint(20)}"]) for label in y]
    model = PostHocClassifier(
        make_pipeline(TfidfVectorizer(), LogisticRegression()), random_state=0
    )
    for form in list, pd.Series:
        model.fit(form(texts[:80]), y[:80])
        assert model.predict_accept(form(texts[80:])).mean() > 0.7
        assert model.predict_novel(form(["zebra quartz nimbus"])).all()
        assert len(model.suggest_labels(form(texts[80:]), 3)) == 3


def test_only_true_copies_are_kept_from_the_model():
    texts = [
        f"order {digit} of the {kind} has not come"
        for kind in ("card", "book")
        for digit in range(10)
    ]
    y = np.repeat([0, 1], 10)
    model = PostHocClassifier(make_pipeline(TfidfVectorizer(), MultinomialNB()))
    assert model.fit(texts * 2, np.tile(y, 2)).estimator_[-1].class_count_.tolist() == [10, 10]
