"""A study whose trials also get unlabelled rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from skuq.model_selection import low_shot_curve
from tests.helpers import results


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps the numbers of the rows that it is given."""

    calls = None

    def __init__(self, missing_label=None):
        self.missing_label = missing_label

    def fit(self, X, y):
        self.classes_, is_pool = np.array(["a", "b"]), pd.isna(y)
        self.calls += [set(X[~is_pool, 0]), set(X[is_pool, 0])]
        return self

    def predict(self, X):
        self.calls.append(set(X[:, 0]))
        return np.full(len(X), "a")


@pytest.mark.parametrize("groups", [None, np.arange(60) // 3])
def test_a_pool_has_every_other_row_and_no_test_row(monkeypatch, groups):
    monkeypatch.setattr(Spy, "calls", [])
    X, y = np.arange(60)[:, None], np.array([None] * 12 + ["a", "b"] * 24)
    options = {"samples_per_class": 2, "n_trials": 1, "groups": groups, "pool": True}
    low_shot_curve(Spy(), X, y, **options)
    train, pool, scored = Spy.calls
    test = scored - train
    assert len(train) == 4 and 20 <= len(test) <= 24 and set(range(12)) < pool
    assert sorted([*train, *pool, *test]) == list(range(60))
    if groups is not None:
        assert not {row // 3 for row in test} & {row // 3 for row in train | pool}
    low_shot_curve(Spy(), X, y, X_test=X[20:30] + 100, y_test=y[20:30], **options)
    assert Spy.calls[3] | Spy.calls[4] == set(range(60))


def test_label_spreading_gets_the_pool_and_others_the_labelled_rows():
    X, y = make_moons(500, noise=0.04, random_state=0)
    methods = {"spreading": LabelSpreading("knn", n_neighbors=15, alpha=0.99, max_iter=2000)}
    methods["linear"] = LogisticRegression()
    table = low_shot_curve(
        methods, X, np.array(["up", "down"])[y], samples_per_class=2, pool=True, random_state=0
    )
    means = table.groupby("method")["accuracy"].mean()
    assert means["linear"] < 0.9 and means["spreading"] > 0.97


def test_the_command_keeps_a_pooled_study_apart(run):
    X, y = make_moons(80, noise=0.1, random_state=0)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.array(["up", "down"])[y])
    table.assign(kind=table["kind"][:60]).to_csv("rows.csv", index=False)
    study = "study rows.csv --target kind --spc 3 --trials 1 --epochs 1 --n-jobs 1 --out out"
    printed = run(f"{study} --pool --methods lowshot spreading selftraining")
    assert "left out" not in printed and (results()["accuracy"] > 0.6).sum() == 3
    assert "holds a study with other" in run(f"{study} --methods lowshot", status=1)
    assert "needs classes, and --pool" in run(f"{study} --methods spreading", status=1)
