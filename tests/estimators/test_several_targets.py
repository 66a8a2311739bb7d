"""Regressors of several targets, against those of one."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, MultiTaskLasso, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from torch import nn

import skuq
from skuq import LowShotRegressor, PostHocRegressor
from tests.helpers import quick

LOWSHOT, POSTHOC = quick(LowShotRegressor), PostHocRegressor(BayesianRidge(), random_state=0)
MODELS = pytest.mark.parametrize("model", [LOWSHOT, POSTHOC], ids=["lowshot", "posthoc"])


def table(n_rows, seed):
    """Each target follows a column of its own, in its own unit."""
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (X[:, :3] + 0.3 * rng.normal(size=(n_rows, 3))) * [1, 1000, 0.01]


def with_gaps(Y):
    Y = Y.copy()
    Y[::3, 0] = Y[1::2, 1] = np.nan
    return Y


@MODELS
def test_each_target_is_predicted_as_if_it_were_alone(model):
    (X, Y), rows = table(40, 0), table(9, 1)[0]
    rows[0, 1] = np.nan if model is LOWSHOT else 0
    Y = with_gaps(Y)
    model = clone(model).fit(X, pd.DataFrame(Y, columns=["a", "b", "c"]))
    found, intervals = model.predict_decisions(rows), model.predict_interval(rows)
    assert intervals.shape == (9, 3, 2) and found.novel.shape == found.novelty.shape == (9,)
    assert_array_equal(np.isnan(model.held_out_predictions_), np.isnan(Y))
    for column, name in enumerate("abc"):
        known = ~np.isnan(Y[:, column])
        alone = clone(model).fit(X[known], Y[known, column])
        assert_allclose(np.array(found[:4])[..., column], alone.predict_decisions(rows)[:4])
        assert_allclose(intervals[:, column], alone.predict_interval(rows))
        assert model.assess().targets[name].rmse == pytest.approx(alone.assess().rmse)
    assert "Target 'b':\n  On rows" in repr(model.assess())
    parts = (model.predict_uncertainty(rows, name) for name in ("epistemic", "aleatoric"))
    assert_allclose(np.hypot(*parts), model.predict_uncertainty(rows))
    assert model.fit(X, Y[:, 2]).predict(rows).shape == (9,)


def test_rows_are_flagged_at_the_stated_rate_for_any_target():
    rows, alarms = table(500, 99)[0], []
    for X, Y in (table(60, seed) for seed in range(12)):
        model = clone(POSTHOC).fit(X, with_gaps(Y))
        alarms.append(model.predict_novel(rows, 0.2).mean())
    assert np.mean(alarms) == pytest.approx(0.19, abs=0.04)
    assert model.predict_novel(5 * np.eye(4)).all()


@MODELS
def test_a_pipeline_is_saved_and_explains_itself(model):
    X, Y = table(40, 0)
    Y[30:] = np.nan
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, with_gaps(Y))
    skuq.save(pipeline, "model")
    loaded, rows = skuq.load("model"), np.array([[0, 2, 0, 0], [0, 0, 0, 30]])
    found = skuq.predict_decisions(loaded, rows)
    for each, expected in zip(found, skuq.predict_decisions(pipeline, rows), strict=True):
        assert_array_equal(each, expected)
    assert found.novel[1] and loaded[-1].n_unlabelled_ == 10
    explained = skuq.explain(loaded, rows)
    assert explained.contributions[0].argmax() == 1 and explained.unusual[1].argmax() == 3
    assert set(skuq.suggest_labels(loaded, X, 5, goal={"2": "max"})) < set(range(30, 40))


class Counting(TransformerMixin, BaseEstimator):
    rows_seen = 0

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        Counting.rows_seen += len(X)
        return np.array([text.split() for text in X], dtype=float)


def test_an_encoder_embeds_each_row_once():
    X, Y = table(30, 0)
    texts, Counting.rows_seen = [" ".join(map(str, row)) for row in X], 0
    model = clone(LOWSHOT).set_params(encoder=Counting()).fit(texts, with_gaps(Y))
    model.predict_decisions(texts)
    model.suggest_labels(texts, 2, goal="max")
    assert Counting.rows_seen == 3 * 30
    assert_array_equal(model.estimators_[1].predict(texts), model.predict(texts)[:, 1])


def test_a_counter_that_gives_any_target_away_is_not_overlooked():
    X, Y = table(90, 0)
    frame = pd.DataFrame(X).add_prefix("x").assign(quarry=np.arange(90) * 7 + np.arange(90) % 5)
    order = np.argsort(Y[:, 2])
    frame.iloc[:, :4], Y = X[order], Y[order]
    for y in Y[:, 2], Y:
        with pytest.raises(ValueError, match="quarry"):
            clone(LOWSHOT).fit(frame, y)


@pytest.mark.parametrize(
    "inner",
    [
        ExtraTreesRegressor(4, random_state=0),
        make_pipeline(StandardScaler(), MultiTaskLasso(0.1)),
        FrozenEstimator(Ridge().fit(*table(20, 2))),
    ],
)
def test_posthoc_keeps_the_predictions_of_a_model_of_all_targets(inner):
    (X, Y), rows = table(30, 0), table(9, 1)[0]
    model = PostHocRegressor(inner).fit(X, Y)
    assert_allclose(model.predict(rows), clone(inner).fit(X, Y).predict(rows))
    assert all(each.estimator_ is model.estimator_ for each in model.estimators_)
    skuq.save(model, "model")
    loaded = skuq.load("model", trusted=["sklearn.tree._tree.Tree"])
    assert_array_equal(loaded.predict_interval(rows), model.predict_interval(rows))


def test_posthoc_fits_such_a_model_for_each_target_if_rows_lack_some():
    X, Y = table(30, 0)
    inners = MultiOutputRegressor(Ridge()), Ridge()
    assert_allclose(
        *(PostHocRegressor(each, random_state=0).fit(X, with_gaps(Y)).predict(X) for each in inners)
    )


def test_posthoc_takes_networks_of_several_outputs():
    X, Y = table(30, 0)
    module = nn.Linear(4, 3)
    expected = module(torch.tensor(X).float()).detach()
    assert_allclose(PostHocRegressor(module).fit(X, with_gaps(Y)).predict(X), expected, atol=1e-6)
    net = NeuralNetRegressor(module, max_epochs=1, train_split=None, verbose=0)
    assert PostHocRegressor(net).fit(X, Y).predict(X).shape == (30, 3)
    with pytest.raises(ValueError, match="all targets at once"):
        PostHocRegressor(net).fit(X, with_gaps(Y))
    with pytest.raises(ValueError, match=r"3 output.* 2 targets"):
        PostHocRegressor(module).fit(X, Y[:, :2])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2, "<0.5", 4], "'b' in y has '<0.5' in row 2"),
        ([1, np.inf, 3, 4], "'b' in y has inf in row 1"),
        ([1, None, None, None], "Only 1 .* 'b'"),
    ],
)
def test_a_wrong_target_is_named(cells, message):
    with pytest.raises(ValueError, match=message):
        clone(POSTHOC).fit(table(4, 0)[0], pd.DataFrame({"a": range(4), "b": cells}))
