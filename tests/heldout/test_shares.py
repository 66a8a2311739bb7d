"""The classes' shares of a batch, and whether the batch is like the training rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq


def sample(counts, seed, apart=2.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(size=(len(y), 4))
    X[:, 0] += apart * y
    return pd.DataFrame(X, columns=list("abcd")), y


def fitted(counts, seed, apart=2.0, **parameters):
    model = skuq.PostHocClassifier(
        LogisticRegression(solver="newton-cholesky"), cv=3, random_state=0, **parameters
    )
    return model.fit(*sample(counts, seed, apart))


def test_shares_beat_counting_and_their_intervals_hold():
    errors, counted, inside = [], [], []
    for seed in range(12):
        model, (X, y) = fitted([20, 20], seed), sample([270, 30], 100 + seed)
        share, low, high = model.estimate_shares(X).loc[1]
        errors.append(abs(share - 0.1))
        counted.append(abs(model.predict(X).mean() - y.mean()))
        inside.append(low <= 0.1 <= high)
    assert np.mean(errors) < 0.7 * np.mean(counted)
    assert sum(inside) >= 10


def leaning(seed, n_labels, counts):
    """A frozen model whose boundary is a deviation off, a few held-out rows, and a batch."""
    frozen = LogisticRegression().fit(*sample([20, 20], 0))
    frozen.coef_[:], frozen.intercept_[:] = [2, 0, 0, 0], -6
    model = skuq.PostHocClassifier(FrozenEstimator(frozen), random_state=0)
    return model.fit(*sample([n_labels] * 2, seed, apart=4)), sample(counts, 100 + seed, apart=4)[0]


def test_a_frozen_models_lean_is_taken_out():
    found = [
        model.estimate_shares(X).share[1]
        for model, X in (leaning(seed, 8, [300, 300]) for seed in range(8))
    ]
    assert np.mean(found) == pytest.approx(0.5, abs=0.03)


def test_a_batchs_clusters_mend_a_model_that_is_too_unsure():
    """Three labels of each class leave the probabilities timid, which hides the rarer class."""
    found = [
        fitted([3, 3], seed, apart=5).estimate_shares(sample([420, 180], 100 + seed, apart=5)[0])
        for seed in range(12)
    ]
    assert np.mean([abs(each.share[1] - 0.3) for each in found]) < 0.045  # 0.054 without them


def test_a_few_faultless_labels_leave_room_for_mistakes():
    """Five right of five are no surprise from a model that misses one case in six."""
    X, _ = sample([500, 500], 1, apart=12)
    low, high = fitted([5, 5], 0, apart=12).estimate_shares(X).loc[0, ["low", "high"]]
    assert low < 0.44 and high > 0.56


def test_a_class_that_was_rare_in_training_is_found_when_it_is_common():
    model, (X, _) = fitted([280, 20], 0), sample([200, 200], 1)
    assert model.predict_proba(X)[:, 1].mean() < 0.35
    share, low, high = model.estimate_shares(X).loc[1]
    assert low < 0.5 < high and share == pytest.approx(0.5, abs=0.1)


def test_intervals_narrow_with_more_labels_and_widen_with_the_level():
    X, _ = sample([200, 100], 1)
    few, many = fitted([5, 5], 0), fitted([200, 200], 0)
    found = [few.estimate_shares(X), many.estimate_shares(X, 0.99), many.estimate_shares(X, 0.5)]
    widths = [(each.high - each.low).mean() for each in found]
    assert widths[0] > widths[1] > 2 * widths[2]


@pytest.mark.parametrize("counts", [[1, 1, 1], [8, 8, 1], [4] * 14])
@pytest.mark.parametrize("n_rows", [1, 60])
def test_shares_add_up_in_any_order_of_the_rows(counts, n_rows):
    model, X = fitted(counts, 0), sample([20] * len(counts), 1)[0][:n_rows]
    found = model.estimate_shares(X)
    assert found.index.tolist() == list(range(len(counts)))
    assert found.share.sum() == pytest.approx(1)
    assert np.all(np.diff(found[["low", "share", "high"]]) >= 0)
    assert found.low.min() >= 0 and found.high.max() <= 1
    pd.testing.assert_frame_equal(found, model.estimate_shares(X[::-1]))


def test_a_long_batch_of_clear_classes_is_counted():
    X, y = sample([4500, 0, 500], 1, apart=12)
    found = fitted([20, 20, 20], 0, apart=12).estimate_shares(X)
    assert found.share.tolist() == pytest.approx(np.bincount(y) / len(y), abs=0.003)
    assert found.low[1] == 0


def test_shares_and_shifts_reach_through_a_search():
    pipeline = make_pipeline(
        StandardScaler(), skuq.PostHocClassifier(LogisticRegression(), cv=2, random_state=0)
    )
    search = GridSearchCV(pipeline, {}, cv=2).fit(*sample([30, 30], 0))
    (X, _), (scaler, model) = sample([80, 20], 1), search.best_estimator_
    assert skuq.estimate_shares(search, X, 0.8).equals(
        model.estimate_shares(scaler.transform(X), 0.8)
    )
    assert skuq.detect_shift(search, X.assign(c=X.c + 2)).columns == ["c"]
    with pytest.raises(ValueError, match="confidence_level"):
        skuq.estimate_shares(search, X, 90)


def test_other_shares_are_no_shift_and_a_drifted_column_is():
    alarms, named = [], []
    for seed in range(10):
        model, (X, _) = fitted([30, 30], seed, apart=3), sample([285, 15], 100 + seed, apart=3)
        alarms.append(model.detect_shift(X).is_shifted)
        named.append(model.detect_shift(X.assign(c=X.c + 1.2)).columns[:1] == ["c"])
    assert sum(alarms) <= 1 and sum(named) >= 9


def test_a_regressor_tells_a_wider_spread_and_a_column_gone_empty():
    (X, _), (new, _) = sample([80], 0), sample([200], 1)
    model = skuq.PostHocRegressor(make_pipeline(SimpleImputer(), Ridge()), random_state=0).fit(
        X, X.a + X.b
    )
    assert not model.detect_shift(new)
    assert model.detect_shift(new.assign(d=4 * new.d)).columns == ["d"]
    assert "in column 'b'" in str(model.detect_shift(new.assign(b=np.nan)))
    with pytest.raises(TypeError, match=r"has no estimate_shares\.$"):
        skuq.estimate_shares(model, new)
