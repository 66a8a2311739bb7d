"""The committee estimators among scikit-learn's and pandas's tools, and among threads."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq
from skuq import metrics
from tests.helpers import gaussians, outputs, stripes

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")
EACH = pytest.mark.parametrize(
    "model",
    [
        skuq.LowShotClassifier(random_state=0),
        skuq.LowShotRegressor(random_state=0),
        skuq.PostHocClassifier(LogisticRegression(), random_state=0),
        skuq.PostHocRegressor(Ridge(), random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)


def table(model, n_rows=80, seed=0):
    X, y = gaussians([n_rows // 2] * 2, seed)
    order = np.random.default_rng(seed).permutation(n_rows)
    target = y if is_classifier(model) else 20 + X[:, 0] + X[:, 1] / 3 + y
    return pd.DataFrame(X[order], columns=list("abcd")), target[order]


@EACH
@pytest.mark.parametrize("mark", [None, np.nan, -1])
def test_scores_count_the_labelled_rows(model, mark):
    (X, y), (new, truth) = table(model), table(model, seed=1)
    model = clone(model).set_params(missing_label=-1).fit(X, y)
    is_known = np.arange(80) % 3 > 0
    with_a_pool = np.where(is_known, truth, mark)
    score = accuracy_score if is_classifier(model) else r2_score
    assert model.score(new, with_a_pool) == pytest.approx(
        score(truth[is_known], model.predict(new[is_known]))
    )
    scorers = [metrics.make_gaussian_nll_scorer(), metrics.make_coverage_scorer()]
    if is_classifier(model):
        scorers = [
            metrics.make_ece_scorer(),
            metrics.make_risk_coverage_scorer(),
            metrics.make_pcc_scorer(),
        ]
    for scorer in scorers:
        expected = scorer(model, new[is_known], truth[is_known])
        assert scorer(make_pipeline(model), new, with_a_pool) == pytest.approx(expected)
    with pytest.raises(ValueError, match="None of the 80 rows"):
        model.score(new, [mark] * 80)


def test_several_scorers_share_a_cross_validation_with_a_pool():
    X, y = table(model := skuq.LowShotClassifier(missing_label=-1, random_state=0), 160)
    scoring = {"pcc": metrics.make_pcc_scorer(), "ece": metrics.make_ece_scorer()}
    found = cross_validate(
        model,
        X,
        np.where(np.arange(160) % 2, -1, y),
        cv=KFold(2),
        scoring=scoring,
        error_score="raise",
    )
    assert found["test_pcc"].mean() > 0.7


@EACH
def test_pandas_output_changes_nothing(model):
    X, y = table(model)
    X = X if hasattr(model, "cv") else X.assign(site=np.resize(["north", "south"], 80))
    expected = outputs(clone(model).fit(X, y), X)
    with config_context(transform_output="pandas"):
        model = clone(model).fit(X, y)
        assert_allclose(outputs(model, X), expected)
        assert model.explain(X[:3]).contributions.shape == (3, X.shape[1])
        assert len(clone(model).suggest_labels(X, 3)) == 3


@EACH
def test_columns_are_matched_by_name(model):
    X, y = table(model)
    model, other = clone(model).fit(X, y), X[list("cadb")]
    assert_array_equal(outputs(model, other), outputs(model, X))
    assert model.explain(other[:5]).contributions.equals(model.explain(X[:5]).contributions)
    assert model.detect_shift(other.assign(c=X.c + 3)).columns[0] == "c"
    assert not len(model.suggest_labels(other, 3))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X.rename(columns={"a": "e"}))


def test_decisions_become_a_table():
    X, y = table(model := skuq.LowShotClassifier(random_state=0))
    pipeline = make_pipeline(StandardScaler(), model).fit(X, np.array(["cat", "dog"])[y])
    found = pickle.loads(pickle.dumps(skuq.predict_decisions(pipeline, X[:7])))
    frame = found.to_frame()
    assert " ".join(frame) == "label proba(cat) proba(dog) novelty sets(cat) sets(dog) novel accept"
    assert_array_equal(frame["proba(dog)"], pipeline.predict_proba(X[:7])[:, 1])
    several = skuq.PostHocRegressor(Ridge()).fit(X[["a", "b"]], X[["c", "d"]])
    found = several.predict_decisions(X[["a", "b"]])
    assert_array_equal(found.to_frame()["low(d)"], found.low[:, 1])


@pytest.mark.parametrize(
    "cv",
    [
        StratifiedKFold(3),
        KFold(4, shuffle=True, random_state=0),
        PredefinedSplit(np.arange(80) % 2),
    ],
)
def test_a_splitter_sets_the_folds(cv):
    X, y = table(LogisticRegression())
    folds = skuq.PostHocClassifier(LogisticRegression(), cv=cv).fit(X, y).folds_
    assert [np.flatnonzero(folds == k).tolist() for k in range(folds.max() + 1)] == [
        test.tolist() for _, test in cv.split(X, y)
    ]


def test_a_splitter_gets_the_groups_and_the_labelled_rows():
    (X, y), groups, cv = table(Ridge()), np.arange(80) // 5, GroupKFold(3)
    model = skuq.PostHocRegressor(Ridge(), cv=cv).fit(X, np.where(groups < 12, y, np.nan), groups)
    expected = cross_val_predict(Ridge(), X[:60], y[:60], groups=groups[:60], cv=cv)
    assert_allclose(model.held_out_predictions_[:60], expected)
    skuq.save(model, "model")
    assert repr(skuq.load("model").cv) == repr(cv)


def test_no_splitter_parts_the_rows_of_a_subject():
    (X, y), groups = table(LogisticRegression()), np.arange(80) % 20
    cv = KFold(4, shuffle=True, random_state=0)
    folds = skuq.PostHocClassifier(LogisticRegression(), cv=cv).fit(X, y, groups).folds_
    assert not np.ptp(folds.reshape(4, 20), axis=0).any()


@pytest.mark.parametrize(
    "cv", [ShuffleSplit(4, test_size=0.25, random_state=0), TimeSeriesSplit(3)]
)
def test_a_splitter_must_test_each_row_once(cv):
    with pytest.raises(ValueError, match="each of the 80 labelled rows exactly once"):
        skuq.PostHocRegressor(Ridge(), cv=cv).fit(*table(Ridge()))


def test_explaining_in_threads_silences_no_later_note():
    X, y = table(model := skuq.LowShotClassifier(random_state=0))
    model.fit(X := X.assign(site=np.resize(["north", "south"], 80)), y)
    with warnings.catch_warnings(record=True, action="always") as notes:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: model.explain(X[:10]), range(24)))
        notes.clear()
        model.predict(X[:2].assign(site="east"))
    assert [each.category for each in notes] == [skuq.Note]


@pytest.mark.parametrize("cls", [skuq.LowShotClassifier, skuq.LowShotRegressor])
def test_networks_sit_for_pixels_for_many_rows_and_on_request(cls, monkeypatch):
    X, y = table(cls(), 40)
    plain = cls(device="cpu", random_state=0, verbose=1).fit(X, y)
    assert "networks" not in plain.weights_ and not hasattr(plain, "net_")
    for setting in {"lr": 0.01}, {"hidden_layer_sizes": np.array([4, 4])}, {"n_members": 2}:
        assert "networks" in cls(**setting).fit(X, y).weights_
    assert "networks" in cls().fit(*stripes(3, (4, 4))).weights_
    monkeypatch.setattr("skuq.sample.preparation.MOST_REFERENCE_ROWS", 30)
    assert "networks" in cls().fit(X, y).weights_
