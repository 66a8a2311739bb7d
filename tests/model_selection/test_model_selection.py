"""The subsampler and the low-shot curve."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, log_loss, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import skuq
from skuq.datasets import make_sine
from skuq.metrics import expected_calibration_error
from skuq.model_selection import PerClassSubsampler, low_shot_curve
from tests.helpers import blobs, quick

X, y = blobs(60)
X = X + np.random.RandomState(0).normal(0, 4, X.shape)
FAR = X[:20] + 9


@given(st.lists(st.integers(4, 30), min_size=2, max_size=5), st.integers(1, 3), st.booleans())
def test_exactly_k_of_each_class_and_none_in_the_test_rows(counts, k, fixed):
    labels = np.repeat(list("abcde")[: len(counts)], counts)
    test_indices = [0, len(labels) - 1] if fixed else None
    cv = PerClassSubsampler(k, 3, random_state=0, test_indices=test_indices)
    splits = list(cv.split(labels, labels))
    assert len(splits) == cv.get_n_splits() == 3
    for train, test in splits:
        assert np.unique(labels[train], return_counts=True)[1].tolist() == [k] * len(counts)
        assert test.tolist() == (test_indices or sorted(set(range(len(labels))) - set(train)))
        assert not set(train) & set(test)


def test_a_small_class_is_named_before_any_fit():
    labels = ["big"] * 9 + ["small"] * 2
    with pytest.raises(ValueError, match="class 'small' has only 2"):
        next(PerClassSubsampler(3).split(labels, labels))
    with pytest.raises(ValueError, match="class 'small' has only 2"):
        low_shot_curve(LogisticRegression(C=-1), np.eye(11), labels, samples_per_class=[1, 3])
    with pytest.raises(ValueError, match="no rows to test"):
        low_shot_curve(LogisticRegression(), X, y, samples_per_class=20)


def auc(first, second):
    return roc_auc_score([0] * len(first) + [1] * len(second), np.r_[first, second])


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), quick(skuq.DUQClassifier), quick(skuq.GradientUncertaintyClassifier)],
    ids=["other", "duq", "gradient"],
)
def test_columns_match_a_trial_by_hand(model):
    options = {"n_trials": 2, "random_state": 3}
    row = low_shot_curve(
        model, X, y, samples_per_class=4, X_ood=FAR, paper_confidence=True, **options
    ).iloc[1]
    train, test = list(PerClassSubsampler(4, **options).split(X, y))[1]
    proba = model.fit(X[train], y[train]).predict_proba(X[test])
    own = getattr(model, "measures_", ["max_prob"])[0]
    on_train, on_test, on_far = (
        skuq.predict_uncertainty(model, x, own) for x in (X[train], X[test], FAR)
    )
    scaled = (on_test - on_test.min()) / np.ptp(on_test) if own == "gradient" else on_test
    expected = {
        "accuracy": model.score(X[test], y[test]),
        "nll": log_loss(y[test], proba),
        "brier": brier_score_loss(y[test], proba),
        "max_prob": 1 - scaled.mean(),
        "auc_train_test_max_prob": auc(on_train, on_test),
        "auc_train_ood_max_prob": auc(on_train, on_far),
        "auc_test_ood": auc(*(skuq.predict_uncertainty(model, x) for x in (X[test], FAR))),
    }
    gaps = pd.Series((proba.argmax(axis=1) == y[test]) - (1 - scaled))
    bins = np.ceil((1 - scaled) * 10).clip(1)
    expected["test_ece"] = gaps.groupby(bins).sum().abs().sum() / len(test)
    if own == "max_prob":
        expected["train_ece"] = expected_calibration_error(y[train], model.predict_proba(X[train]))
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row.filter(like="entropy").isna().tolist() == [own == "gradient"] * 4


@pytest.mark.parametrize("cls", [skuq.DUQClassifier, skuq.GradientUncertaintyClassifier])
def test_outside_the_papers_protocol_calibration_is_predict_probas(cls):
    row = low_shot_curve(quick(cls), X, y, samples_per_class=4, n_trials=1, random_state=3).iloc[0]
    train, test = next(PerClassSubsampler(4, random_state=3).split(X, y))
    proba = quick(cls).fit(X[train], y[train]).predict_proba(X[test])
    assert row["test_ece"] == pytest.approx(expected_calibration_error(y[test], proba))
    assert row["max_prob"] == pytest.approx(proba.max(axis=1).mean())


class Spy(LogisticRegression):
    calls: ClassVar[list] = []

    def fit(self, X, y):
        self.calls.append(("fit", X))
        return super().fit(X, y)

    def predict_proba(self, X):
        self.calls.append(("predict", X))
        return super().predict_proba(X)


def test_same_draws_one_prediction_per_set_and_no_copies():
    X_test = X[:30].copy()
    sets = {"X_test": X_test, "y_test": y[:30], "X_ood": FAR}
    low_shot_curve({"a": Spy(), "b": Spy(C=2)}, X, y, samples_per_class=2, n_trials=1, **sets)
    kinds, seen = zip(*Spy.calls, strict=True)
    assert kinds == ("fit", "predict", "predict", "predict") * 2
    assert np.array_equal(seen[0], seen[4])
    assert seen[2] is X_test and seen[3] is FAR


def test_any_classifier_joins_and_jobs_change_nothing():
    methods = {"svm": SVC(), "net": quick(skuq.MCDropoutClassifier, random_state=None)}
    options = {"samples_per_class": [2, 5], "n_trials": 2, "random_state": 0}
    serial, parallel = (
        low_shot_curve(methods, pd.DataFrame(X), y.astype(str), n_jobs=jobs, **options)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(
        serial.drop(columns="fit_time"), parallel.drop(columns="fit_time")
    )
    svm = serial.query("method == 'svm' and samples_per_class == 5")
    by_splitter = cross_val_score(SVC(), X, y, cv=PerClassSubsampler(5, 2, random_state=0))
    assert svm["accuracy"].tolist() == pytest.approx(by_splitter)
    assert svm["test_ece"].isna().all()


def test_an_unseen_test_class_counts_as_wrong():
    row = low_shot_curve(
        LogisticRegression(), X[y < 2], y[y < 2], samples_per_class=3, X_test=X[:5], y_test=[2] * 5
    ).iloc[0]
    assert row["accuracy"] == 0 and row["brier"] > 1


def test_regressors_run_against_the_training_size():
    methods = [
        quick(skuq.BaselineRegressor, max_epochs=60, lr=0.02),
        BayesianRidge(),
        LinearRegression(),
    ]
    table = low_shot_curve(
        methods, *make_sine(random_state=0), train_sizes=[6, 60], n_trials=2, random_state=0
    )
    means = table.groupby(["method", "train_size"]).mean()
    assert (
        means.loc[("BaselineRegressor", 60), "rmse"] < means.loc[("BaselineRegressor", 6), "rmse"]
    )
    assert means["nll"].isna().tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    "model",
    [
        BayesianRidge(),
        quick(skuq.BaselineRegressor),
        skuq.PostHocRegressor(Ridge(), random_state=0),
    ],
    ids=["gaussian", "network", "held-out"],
)
def test_a_regressors_columns_match_a_trial_by_hand(model):
    rows, target = X, np.exp(X[:, 0] / 8)
    options = {"n_trials": 1, "random_state": 3}
    row = low_shot_curve(model, rows, target, train_sizes=25, X_ood=FAR, **options).iloc[0]
    train, test = next(PerClassSubsampler(25, **options).split(rows, np.zeros(len(rows))))
    mean, std = model.fit(rows[train], target[train]).predict(rows[test], return_std=True)
    low, high, truth = mean - 1.644854 * std, mean + 1.644854 * std, target[test]
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(rows[test]).T
    # The interval score is a sum of two quantiles' losses.
    pinball = mean_pinball_loss(truth, low, alpha=0.05) + mean_pinball_loss(truth, high, alpha=0.95)
    expected = {
        "rmse": np.sqrt(np.mean((mean - truth) ** 2)),
        "mae": np.abs(mean - truth).mean(),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low),
        "interval_score": 20 * pinball,
        "auc_test_ood": auc(*(skuq.predict_uncertainty(model, x) for x in (X[test], FAR))),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("fixed", [None, [0, 50]])
def test_a_subject_is_never_on_both_sides(fixed):
    labels, groups = np.arange(120) % 3, np.arange(120) // 6
    cv = PerClassSubsampler(3, 10, random_state=0, test_indices=fixed)
    for train, test in cv.split(labels, labels, groups):
        assert np.bincount(labels[train]).tolist() == [3, 3, 3]
        assert len(set(groups[train])) == 2 and not set(groups[train]) & set(groups[test])
        assert len(test) == (2 if fixed else 108)
    with pytest.raises(ValueError, match="every group"):
        next(cv.split(labels, labels, np.zeros(120)))
