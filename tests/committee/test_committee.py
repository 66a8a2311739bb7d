"""The user's own members and encoders on the low-shot committees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

import skuq
from skuq import LowShotClassifier, LowShotRegressor
from skuq.metrics import interval_coverage
from skuq.preprocessing import TableEncoder
from tests.helpers import each, gaussians, outputs, quick, stripes

BOTH = each([LowShotClassifier, LowShotRegressor])


def ripple(X):
    return np.sin(9 * X[:, :1] * X[:, 1:2])


def knowing(model):
    """It is told the feature that decides, which no built-in member finds in few rows."""
    return make_pipeline(FunctionTransformer(ripple), StandardScaler(), model)


def linear(cls):
    return LogisticRegression() if cls is LowShotClassifier else Ridge()


def test_a_classifier_that_knows_better_takes_over():
    X = np.random.RandomState(0).normal(size=(1040, 6))
    y, expert = ripple(X)[:, 0] > 0, knowing(LogisticRegression())
    model = quick(LowShotClassifier, estimators=[("expert", expert)]).fit(X[:40], y[:40])
    alone = clone(expert).fit(X[:40], y[:40])
    assert quick(LowShotClassifier).fit(X[:40], y[:40]).score(X[40:], y[40:]) < 0.6
    assert model.score(X[40:], y[40:]) > alone.score(X[40:], y[40:]) - 0.02
    losses = [log_loss(y[40:], each.predict_proba(X[40:])) for each in (model, alone)]
    assert losses[0] < losses[1]
    assert max(model.weights_, key=model.weights_.get) == "expert"
    assert not hasattr(expert[-1], "coef_")


def test_a_regressor_that_knows_better_takes_over_and_narrows_the_intervals():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(1040, 6))
    y = ripple(X)[:, 0] + 0.1 * rng.normal(size=1040)
    model = quick(LowShotRegressor, estimators=[("expert", knowing(Ridge()))]).fit(X[:40], y[:40])
    intervals = model.predict_interval(X[40:])
    assert model.score(X[40:], y[40:]) > 0.96 and model.weights_["expert"] > 0.9
    assert interval_coverage(y[40:], intervals) > 0.85 and np.diff(intervals).mean() < 0.6
    assert sum(model.weights_.values()) == pytest.approx(1)


@pytest.mark.parametrize("per_class", [1, 5, 30])
def test_useless_classifiers_do_no_harm(per_class):
    useless = [("coin", DummyClassifier(strategy="stratified")), ("tree", ExtraTreeClassifier())]
    new, truth = gaussians([200, 200], 99)
    losses = [
        [
            log_loss(truth, model.fit(*gaussians([per_class] * 2, seed)).predict_proba(new))
            for model in (quick(LowShotClassifier, estimators=each) for each in (useless, None))
        ]
        for seed in range(6)
    ]
    with_them, without = np.mean(losses, axis=0)
    assert with_them < 1.02 * without


def test_useless_regressors_do_no_harm():
    X = gaussians([20, 20], 0)[0]
    y = X[:, 0] + X[:, 1] ** 2
    useless = [("mean", DummyRegressor()), ("tree", ExtraTreeRegressor(max_depth=1))]
    model = quick(LowShotRegressor, estimators=useless).fit(X, y)
    assert model.weights_["mean"] == model.weights_["tree"] == 0
    assert_allclose(outputs(model, X + 0.3), outputs(quick(LowShotRegressor).fit(X, y), X + 0.3))


@BOTH
def test_members_are_searched_and_saved(cls):
    X = np.random.RandomState(0).normal(size=(60, 3))
    y = ripple(X)[:, 0] > 0 if cls is LowShotClassifier else ripple(X)[:, 0]
    model = quick(cls, estimators=[("expert", knowing(linear(cls)))])
    search = GridSearchCV(model, {"expert__functiontransformer__func": [None, ripple]}, cv=2)
    assert search.fit(X, y).best_params_ == {"expert__functiontransformer__func": ripple}
    skuq.save(search, "model")
    loaded = skuq.load("model", trusted=[f"{__name__}.ripple"])
    assert loaded.best_estimator_.weights_["expert"] > 0.5
    assert_array_equal(outputs(loaded.best_estimator_, X), outputs(search.best_estimator_, X))


@BOTH
def test_members_get_images_flattened_and_tables_encoded(cls):
    images, y = stripes(5)
    table = pd.DataFrame(
        {"side": np.where(y, "left", "right"), "size": np.linspace(0, 1, 10) % 0.3}
    )
    for X in images, table:
        model = quick(cls, max_epochs=1, estimators=[("linear", linear(cls))]).fit(X, y)
        assert "linear" in model.weights_ and model.score(X, y) > 0.8


@BOTH
def test_wrong_members_are_named(cls):
    other = Ridge() if cls is LowShotClassifier else LogisticRegression()
    wrong = {
        "pairs of a name": [linear(cls)],
        "not unique": [("a", linear(cls))] * 2,
        "built-in member": [("networks", linear(cls))],
        "'a' in estimators is not a": [("a", other)],
    }
    for message, estimators in wrong.items():
        with pytest.raises(ValueError, match=message):
            quick(cls, estimators=estimators).fit(*gaussians([5, 5], 0))


@BOTH
def test_an_encoder_brings_the_users_settings(cls):
    y = np.arange(40) % 2
    table = pd.DataFrame({"sample_id": 7 * y + 3, "noise": gaussians([20, 20], 0, gap=0)[0][:, 0]})
    encoder = TableEncoder(keep=["sample_id"])
    model = quick(cls, encoder=encoder).fit(table[:20], y[:20])
    assert model.score(table[20:], y[20:]) > 0.95 and not hasattr(encoder, "kinds_")
    assert model.set_params(encoder__decimal=",").encoder.decimal == ","
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model"), table), outputs(model, table))


@BOTH
def test_with_an_encoder_fit_takes_texts(cls):
    rng, y = np.random.RandomState(0), np.arange(60) % 2
    words = np.array([["card", "lost", "pin", "stolen"], ["rate", "euro", "fee", "exchange"]])
    texts = [" ".join([*rng.choice(words[label], 3), f"word{rng.randint(9)}"]) for label in y]
    model = quick(cls, encoder=TfidfVectorizer()).fit(texts[:30], y[:30])
    assert model.score(texts[30:], y[30:]) > 0.8
    assert len(model.suggest_labels(texts[30:], 2)) == 2
    with pytest.raises(ValueError, match="encoder="):
        quick(cls).fit(texts, y)


def test_decisions_reach_through_a_pipeline_and_notes_are_public():
    X, y = gaussians([8, 8], 0)
    pipeline = make_pipeline(StandardScaler(), quick(LowShotClassifier)).fit(X, y)
    with pytest.warns(skuq.Note, match="No row is accepted"):
        found = skuq.predict_decisions(pipeline, X, confidence_level=0.6)
    assert_array_equal(found.sets, skuq.predict_set(pipeline, X, 0.6))


def test_a_member_may_share_a_parameters_name():
    model = LowShotClassifier(estimators=[("lr", LogisticRegression())], random_state=0)
    model = clone(model).set_params(lr=0.01, lr__C=3.0).fit(*gaussians([10, 10], 0))
    assert (model.get_params()["lr"], model.get_params()["lr__C"]) == (0.01, 3.0)
    assert "lr" in model.weights_
