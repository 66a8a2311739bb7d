"""skuq.Audit, as people and other classifiers use it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import skuq
from skuq import Audit, Note


class Scores(ClassifierMixin, BaseEstimator):
    """X's one column is the log odds of class 1."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return expit(np.c_[-X, X])

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


FROZEN = FrozenEstimator(Scores().fit())


def sure(n_rows):
    y = np.arange(n_rows) % 2
    return 20.0 * y[:, None] - 10, y


def blobs(n_rows=600):
    X, y = make_blobs(n_rows, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    return X, np.array(["a", "b", "c"], dtype=object)[y]


def finish(audit, y):
    asked = []
    while len(rows := audit.ask()):
        audit.tell(rows, y[rows])
        asked.append(rows)
    return np.concatenate(asked), len(asked)


def test_a_faultless_model_needs_about_as_many_checks_as_the_binomial_test():
    X, y = sure(2000)
    asked, n_rounds = finish(audit := Audit(FROZEN, X, random_state=0), y)
    assert np.log(0.05) / np.log(0.95) <= len(set(asked)) == len(asked) <= 75 and n_rounds <= 3
    assert (audit.labels == y).all() and audit.accept.sum() == 2000 - len(asked)
    assert 0.04 < audit.error_bound <= 0.05 and audit.answers_left == 0 and audit.model is FROZEN


@pytest.mark.filterwarnings("ignore::skuq.Note")
@pytest.mark.parametrize("answer", [1, None])
def test_errors_among_the_surest_rows_pass_no_more_often_than_stated(answer):
    X, n_failed = -np.linspace(12, 4, 200)[:, None], 0
    y = np.where(np.isin(np.arange(200), np.arange(0, 100, 2)), answer, 0)
    for seed in range(30):
        finish(
            audit := Audit(FROZEN, X, error_rate=0.2, confidence_level=0.8, random_state=seed), y
        )
        n_failed += (y != 0)[audit.accept].sum() > audit.error_bound * audit.accept.sum() + 1e-9
    assert n_failed <= 0.2 * 30


def test_open_rows_are_asked_again_and_hold_back_the_proof():
    X, y = sure(2000)
    audit = Audit(FROZEN, X, error_rate=0.2, random_state=0)
    rows = audit.ask()
    audit.tell(rows[1:], y[rows[1:]])
    audit = pickle.loads(pickle.dumps(audit))
    assert audit.ask().tolist() == [rows[0]] and not audit.accept.any() and audit.error_bound > 0.2
    audit.tell(rows[0], y[rows[0]])
    assert not len(audit.ask()) and audit.error_bound <= 0.2


@pytest.mark.parametrize("answer", [None, np.nan, 7])
def test_a_correction_undoes_the_proof_and_can_be_taken_back(answer):
    X, y = sure(2000)
    asked, _ = finish(audit := Audit(FROZEN, X, random_state=0), y)
    bound = audit.error_bound
    audit.tell(asked[:2], [answer, answer])
    assert audit.error_bound > 0.05 and not audit.accept.any()
    assert audit.labels[asked[0]] == (7 if answer == 7 else y[asked[0]])
    audit.tell(asked[:2], y[asked[:2]])
    assert audit.error_bound == bound and not len(audit.ask())


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), np.ndarray.tolist),
        (LogisticRegression(), sparse.coo_matrix),
        (skuq.LowShotClassifier(random_state=0), np.asarray),
    ],
)
def test_any_classifier_finishes_from_no_labels(model, form):
    X, y = blobs()
    asked, _ = finish(audit := Audit(model, form(X), error_rate=0.1, random_state=0), y)
    assert len(asked) < 130 and (audit.labels != y).mean() < 0.02 and not hasattr(model, "classes_")
    counts, truth = audit.count_classes(), np.unique(y, return_counts=True)[1]
    assert (counts["low"] <= truth).all() and (truth <= counts["high"]).all()
    assert counts["forecast"].to_numpy() == pytest.approx(truth, abs=10)
    assert audit.model.score(X, y) > 0.98


@pytest.mark.parametrize("has_the_rows", [False, True])
def test_a_fitted_model_learns_a_new_class_and_keeps_one_that_the_batch_lacks(has_the_rows):
    X, y = blobs(1200)
    old, new = np.flatnonzero(y != "c")[:80], np.flatnonzero(y != "b")[100:]
    model, labelled = LogisticRegression().fit(X[old], y[old]), (X[old], y[old])
    audit = Audit(model, X[new], labelled=labelled if has_the_rows else None, random_state=0)
    asked, _ = finish(audit, y[new])
    assert len(asked) < len(new) / 2 and (audit.labels != y[new]).mean() < 0.02
    skuq.save(audit.model, "model")
    assert skuq.load("model").score(X, y) > 0.97 and len(model.classes_) == 2


def test_a_rare_class_is_not_sacrificed_to_the_total():
    rng = np.random.default_rng(0)
    X = np.r_[np.full(3700, -9), np.full(260, -2), np.full(40, 5)][:, None]
    lost = []
    for seed in range(10):
        y = (rng.random(4000) < expit(X[:, 0])).astype(int)
        assert (y != FROZEN.predict(X)).mean() < 0.02 and (X[y == 1] < 0).mean() > 0.3
        finish(audit := Audit(FROZEN, X, random_state=seed), y)
        assert audit.accept.mean() > 0.8
        lost.append((audit.labels[y == 1] == 0).mean())
    assert np.mean(lost) <= 0.05


def test_a_class_that_was_a_typo_leaves_no_label_behind():
    X, y = blobs()
    audit = Audit(LogisticRegression(), X, error_rate=0.1, random_state=0)
    asked, _ = finish(audit, np.where(y == "c", "cc", y))
    audit.tell(asked, y[asked])
    assert not audit.accept.any()
    while len(rows := audit.ask()):
        audit.tell(rows, y[rows])
    assert set(audit.labels) == set(audit.count_classes().index) == {"a", "b", "c"}


def test_a_batch_of_one_class_is_finished():
    X, y = sure(3000)
    asked, _ = finish(audit := Audit(LogisticRegression(), X, random_state=0), 0 * y)
    assert len(asked) < 400 and not audit.labels.any()


def test_it_says_when_nothing_can_be_proved():
    X, y = sure(1000)
    with pytest.warns(Note, match="40 rows are too few to prove 5%"):
        assert len(Audit(FROZEN, X[:40]).ask()) == 40
    audit = Audit(FROZEN, X, random_state=0)
    with pytest.warns(Note, match="too often wrong to prove 5%. Expect to answer all the other"):
        asked, n_rounds = finish(audit, y ^ (np.arange(1000) % 3 == 0))
    assert len(asked) == 1000 and n_rounds < 8 and audit.error_bound == 0


def test_a_model_that_cannot_learn_yet_costs_no_answer():
    X, y = blobs()
    audit = Audit(KNeighborsClassifier(40, weights="distance"), X, error_rate=0.1, random_state=0)
    with pytest.warns(Note, match="cannot learn the answers so far.*n_neighbors"):
        finish(audit, y)
    assert audit.accept.mean() > 0.5


def test_bad_input_is_named_and_changes_nothing():
    X, _ = sure(500)
    with pytest.raises(TypeError, match="predict_proba, and LinearSVC has none"):
        Audit(LinearSVC(), X)
    with pytest.raises(ValueError, match="error_rate"):
        Audit(FROZEN, X, error_rate=5)
    with pytest.raises(ValueError, match="same columns"):
        Audit(FROZEN, pd.DataFrame({"a": [1]}), labelled=(pd.DataFrame({"b": [1]}), [0]))
    rows = (audit := Audit(FROZEN, X)).ask()
    for where, answers, message in [
        (rows, [0], "shape"),
        ([-1], [0], "positions in X"),
        ([True], [0], "positions in X"),
        (rows[:2], [0, "1"], "mix numbers with text"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit.tell(where, answers)
    with pytest.raises(ValueError, match="not done"):
        audit.count_classes()
    assert (audit.ask() == rows).all()


def test_a_large_batch_needs_few_answers_and_little_memory():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 12, (100_000, 1))
    y = (rng.random(len(X)) < expit(X[:, 0])).astype(int)
    tracemalloc.start()
    asked, _ = finish(audit := Audit(FROZEN, X, random_state=0), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (audit.labels != y)[audit.accept].mean() <= 0.05 and len(asked) < 8000
    assert peak < 1000 * len(X)
