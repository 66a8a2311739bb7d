"""The trees on the committee, and committees of many rows or classes."""

import dataclasses

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeRegressor

import skuq
from skuq import LowShotClassifier
from skuq.committee.crossfit import look


def thresholds(n_rows):
    X = np.random.default_rng(0).lognormal(size=(n_rows, 12))
    return X, np.where(X[:, 0] < 0.6, 0, np.where(X[:, 1] < 0.9, 1, 2))


def test_the_stored_trees_vote_as_scikit_learns_do(monkeypatch):
    grown, fit = [], DecisionTreeRegressor.fit
    monkeypatch.setattr(
        DecisionTreeRegressor, "fit", lambda *a, **k: grown.append(a[0]) or fit(*a, **k)
    )
    X, y = thresholds(240)
    committee = LowShotClassifier(random_state=0).fit(X[::2], y[::2]).committee_
    rows, trees = look(committee.views, X[1::2])["columns"], committee.members["trees"]
    expected = np.mean([tree.predict(rows) for tree in grown], axis=0)
    np.testing.assert_allclose(trees.votes(rows, trees.roots).mean(axis=0), expected)
    # Rounding must not split a node of one class.
    assert min(each.tree_.impurity[each.tree_.feature >= 0].min() for each in grown) > 1e-9


def test_thresholds_among_many_idle_columns_are_found():
    X, y = thresholds(1200)
    assert LowShotClassifier(random_state=0).fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.95


def test_a_committee_of_many_rows_decides_nearly_as_its_folds_would():
    X, y = make_classification(3500, n_informative=8, n_classes=3, class_sep=1.3, random_state=0)
    model = LowShotClassifier(random_state=0).fit(X[:500], y[:500])
    quick = model.predict_decisions(X[500:])
    assert model.committee_.is_steady
    model.committee_ = dataclasses.replace(model.committee_, is_steady=False)
    exact = model.predict_decisions(X[500:])
    assert (quick.sets == exact.sets).mean() > 0.97 and (quick.novel == exact.novel).mean() > 0.97
    assert quick.sets[np.arange(3000), y[500:]].mean() > 0.89
    assert quick.novel.mean() == pytest.approx(0.05, abs=0.025)


def test_a_model_grows_no_faster_than_its_classes(tmp_path):
    sizes = []
    for n_classes in 250, 750:
        rng, y = np.random.default_rng(0), np.arange(3 * n_classes) % n_classes
        centres = rng.normal(size=(n_classes, 24))
        X, new = (centres[y] + 0.4 * rng.normal(size=(len(y), 24)) for _ in range(2))
        model = LowShotClassifier(random_state=0).fit(X, y)
        skuq.save(model, tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
        assert model.score(new, y) > 0.98 and model.predict_novel(new).mean() < 0.08
    assert sizes[1] < 3.1 * sizes[0]
