"""Rows that belong together stay in one fold and count once, whether or not groups are given."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skuq import LowShotClassifier, PostHocClassifier
from skuq.sample.copies import number_near_copies
from tests.helpers import gaussians, quick


def with_a_gap(X, rng):
    return np.where(np.arange(X.shape[1]) == rng.randint(X.shape[1], size=(len(X), 1)), np.nan, X)


CHANGES = {
    "noise": lambda X, rng: X + 0.01 * rng.normal(size=X.shape),
    "rounding": lambda X, rng: X.round(rng.randint(1, 4)),
    "an empty cell": with_a_gap,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "model",
    [quick(LowShotClassifier), PostHocClassifier(ExtraTreesClassifier(20), random_state=0)],
    ids=["lowshot", "posthoc"],
)
def test_near_copies_claim_no_more_than_their_originals(model, change):
    (X, y), rng = gaussians([30, 30], 0, width=8, gap=1), np.random.RandomState(0)
    model.fit(np.r_[X, CHANGES[change](X, rng), CHANGES[change](X, rng)], np.tile(y, 3))
    assert (np.ptp(model.folds_.reshape(3, -1), axis=0) == 0).all()
    assert model.assess().recall["rows"].tolist() == [30, 30] and model.assess().accuracy < 0.8


@pytest.mark.parametrize("width", [1, 2, 5, 40])
def test_independent_rows_and_tight_classes_are_no_copies(width):
    for gap in 0, 30:
        X, y = gaussians([100, 100], 0, width, gap)
        assert len(set(number_near_copies(X, y))) == 200


def test_near_copies_are_found_among_many_rows():
    X = np.random.RandomState(0).normal(size=(4000, 6))
    found = number_near_copies(np.r_[X, X.round(2)], np.zeros(8000, dtype=int))
    assert (found[:4000] == found[4000:]).all() and len(set(found)) > 3990


def subjects(n_per_class, seed, n_visits=3):
    X, y = gaussians([n_per_class] * 2, seed, width=6, gap=1)
    groups = np.repeat(np.arange(len(y)), n_visits)
    noise = np.random.RandomState(seed + 1000).normal(0, 0.4, (len(groups), 6))
    return X[groups] + noise, y[groups], groups


@pytest.mark.filterwarnings("ignore::skuq.Note")
def test_an_identifier_that_repeats_is_the_group():
    X, y, groups = subjects(20, 0)
    table = pd.DataFrame(X).add_prefix("x").assign(patient_id=[f"P{each:03}" for each in groups])
    assert (np.ptp(quick(LowShotClassifier).fit(table, y).folds_.reshape(-1, 3), axis=1) == 0).all()


def test_false_alarms_keep_their_rate_for_new_subjects():
    new = subjects(300, 99, n_visits=1)[0]
    model = PostHocClassifier(LogisticRegression(), random_state=0)
    alarms = [model.fit(*subjects(8, seed)).predict_novel(new).mean() for seed in range(40)]
    assert 0.01 < np.mean(alarms) < 0.055


class Watching(GroupKFold):
    sizes = set()  # noqa: RUF012

    def split(self, X, y=None, groups=None):
        self.sizes.update(np.unique(groups, return_counts=True)[1].tolist())
        return super().split(X, y, groups)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_search_and_a_pipeline_inside(routing):
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=Watching(2))
    committee = PostHocClassifier(search, cv=2)
    for inner in search, *(make_pipeline(StandardScaler(), each) for each in (search, committee)):
        Watching.sizes.clear()
        with config_context(enable_metadata_routing=routing):
            PostHocClassifier(inner, cv=2).fit(*subjects(12, 0))
        assert Watching.sizes == {3}


def test_a_wrapped_model_may_not_learn_from_a_counter_in_a_sorted_file():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 40)
    X = pd.DataFrame({"stamp": rng.integers(1, 9, 80).cumsum(), "a": y + rng.normal(size=80)})
    with pytest.raises(ValueError, match="'stamp' may only count the rows"):
        PostHocClassifier(GaussianNB()).fit(X, y)
    ignoring = make_pipeline(make_column_transformer(("passthrough", ["a"])), GaussianNB())
    model = PostHocClassifier(ignoring, random_state=0).fit(X, y)
    assert model.predict_novel(X.assign(stamp=X["stamp"] + 10**4)).mean() < 0.2
    assert model.predict_novel(X.assign(a=100.0)).all()
    order = rng.permutation(80)
    assert PostHocClassifier(GaussianNB()).fit(X.iloc[order], y[order]).assess().accuracy > 0.9
