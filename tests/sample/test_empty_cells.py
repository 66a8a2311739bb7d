"""A new row's empty cells are unknown, and not average."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq
from skuq import LowShotClassifier, LowShotRegressor, Note, PostHocClassifier, PostHocRegressor
from skuq.metrics import interval_coverage
from skuq.preprocessing import TableEncoder
from skuq.sample.gaps import fit_imputer
from tests.helpers import gaussians, quick


def two_signs(n_rows, seed):
    """The first column nearly decides, and the second says a little."""
    X, y = gaussians([n_rows // 2] * 2, seed, gap=6)
    X[:, 1] += 1.5 * y
    return X, y


def mixtures(n_rows, seed):
    X = np.random.RandomState(seed).normal(size=(n_rows, 3))
    return X[:, :2], 5 * X[:, 0] + 2 * X[:, 1] + 0.3 * X[:, 2]


def without_first(X):
    return np.c_[np.full(len(X), np.nan), X[:, 1:]]


@pytest.mark.filterwarnings("ignore::skuq.Note")
def test_a_classifier_answers_as_one_that_never_had_the_column():
    (A, a), (B, b) = two_signs(100, 0), two_signs(1000, 1)
    found = quick(LowShotClassifier).fit(A, a).predict_decisions(without_first(B))
    other = LogisticRegression().fit(A[:, 1:], a)
    assert log_loss(b, found.proba) < 1.1 * log_loss(b, other.predict_proba(B[:, 1:]))
    assert found.sets[np.arange(1000), b].mean() > 0.87 and found.sets.sum(axis=1).mean() > 1.2
    assert found.accept.mean() < 0.2 and found.novel.mean() < 0.1


def test_a_regressor_answers_as_one_that_never_had_the_column():
    (A, a), (B, b) = mixtures(80, 0), mixtures(1000, 1)
    model = quick(LowShotRegressor).fit(A, a)
    errors = model.predict(without_first(B)) - b
    assert errors.std() < 1.1 * (LinearRegression().fit(A[:, 1:], a).predict(B[:, 1:]) - b).std()
    assert 0.86 < interval_coverage(b, model.predict_interval(without_first(B))) < 0.97


def test_an_empty_category_is_unknown_too():
    X, y = gaussians([40, 40], 0, gap=0)
    table = pd.DataFrame(X).add_prefix("x").assign(test=np.array(["clear", "cloudy"])[y])
    model = quick(LowShotClassifier).fit(table, y)
    assert model.predict_accept(table).mean() > 0.8
    found = model.predict_decisions(table.assign(test=None))
    assert not found.accept.any() and found.proba.max(axis=1).mean() < 0.75


def test_a_row_gets_one_answer_whatever_is_beside_it_and_after_saving():
    X, y = two_signs(60, 0)
    model, rows = quick(LowShotClassifier).fit(X, y), X[::6].copy()
    rows[np.random.RandomState(0).rand(*rows.shape) < 0.4] = rows[0] = np.nan
    skuq.save(model, "model")
    loaded, proba = skuq.load("model"), model.predict_proba(rows)
    assert_allclose(proba, [loaded.predict_proba(row[None])[0] for row in rows], atol=1e-6)
    assert_allclose(proba[0], 0.5, atol=0.05)


def test_a_wrapped_model_that_fills_cells_in_is_not_trusted_with_them():
    X, y = two_signs(100, 0)
    model = PostHocClassifier(make_pipeline(SimpleImputer(), LogisticRegression())).fit(X, y)
    found = model.predict_decisions(np.r_[X, without_first(X)])
    assert found.accept[:100].mean() > 0.8 and not found.accept[100:].any()
    assert found.sets[100:].all()
    (A, a), (B, b) = mixtures(80, 0), mixtures(1000, 1)
    model = PostHocRegressor(make_pipeline(SimpleImputer(), LinearRegression())).fit(A, a)
    assert interval_coverage(b, model.predict_interval(without_first(B))) > 0.87


@pytest.mark.parametrize("step", [SimpleImputer(), TableEncoder()])
def test_a_row_that_a_pipeline_fills_in_is_not_accepted(step):
    X, y = two_signs(100, 0)
    table = pd.DataFrame(X).add_prefix("x")
    pipeline = make_pipeline(step, quick(LowShotClassifier)).fit(table, y)
    expected = skuq.predict_accept(pipeline, table) & (table.index >= 20)
    table.loc[:19, "x3"] = np.nan
    with pytest.warns(Note, match="20 row"):
        assert_array_equal(skuq.predict_accept(pipeline, table), expected)
        assert_array_equal(skuq.predict_decisions(pipeline, table).accept, expected)


def test_a_minor_cell_is_filled_with_what_the_others_say_of_it():
    rng = np.random.RandomState(0)
    mixing = rng.normal(size=(4, 4)) + 1
    X = rng.normal(size=(20_000, 4)) @ mixing + 7
    is_empty = np.tile([True, False, False, True], (5, 1))
    ridge = make_pipeline(StandardScaler(), Ridge(alpha=0.02 * len(X)))
    expected = ridge.fit(X[:, 1:3], X[:, [0, 3]]).predict(X[:5, 1:3])
    filled = fit_imputer(X)(X[:5], is_empty)
    assert_allclose(filled[:, [0, 3]], expected, atol=0.01)
    assert_array_equal(filled[:, 1:3], X[:5, 1:3])


def test_a_row_that_an_encoder_fills_in_is_not_accepted():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3 // 2
    X = np.column_stack([6 * y + rng.normal(size=300), rng.normal(size=300)])
    model = LowShotClassifier(encoder=SimpleImputer(), random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="1 row.* the encoder or a step"):
        accepted = model.predict_accept([[0, 0], [np.nan, 0]])
    assert accepted.tolist() == [True, False]


@pytest.mark.filterwarnings("ignore::skuq.Note")
@pytest.mark.parametrize("cls", [LowShotClassifier, LowShotRegressor])
def test_scattered_gaps_cost_at_most_ten_fits_and_keep_the_coverage(cls, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 12))
    y = X.sum(axis=1) + rng.normal(size=1100)
    y = (y > 0).astype(int) if cls is LowShotClassifier else y
    model, fits, refit = cls(random_state=0).fit(X[:100], y[:100]), [], cls._refit
    monkeypatch.setattr(cls, "_refit", lambda *given: fits.append(1) or refit(*given))
    rows = np.where(rng.random((1000, 12)) < rng.random((1000, 1)), np.nan, X[100:])
    found = model.predict_decisions(rows)
    assert_allclose(model.predict_decisions(rows[7:8]).novelty, found.novelty[7])
    assert 5 < len(fits) <= 10
    if cls is LowShotClassifier:
        assert found.sets[np.arange(1000), y[100:]].mean() > 0.88
    else:
        assert 0.87 < interval_coverage(y[100:], np.c_[found.low, found.high]) < 0.97
