"""The rates of accepted rows, in all and for each class, and what the scorecard says of them."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from skuq import LowShotClassifier, Note, PostHocClassifier
from skuq.heldout.accepting import find_limits
from skuq.heldout.record import Record, keep_predictions
from tests.helpers import gaussians, quick

MODELS = pytest.mark.parametrize(
    "model",
    [quick(LowShotClassifier), PostHocClassifier(LogisticRegression(), random_state=0)],
    ids=["lowshot", "posthoc"],
)
pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")


def claims(n_rows, rng, overconfidence=1):
    """Probabilities of two classes, and labels whose true log odds are so many times smaller."""
    log_odds = rng.normal(0, 5, n_rows)
    labels = (rng.rand(n_rows) < expit(log_odds / overconfidence)).astype(int)
    return expit(np.c_[-log_odds, log_odds]), labels


def limits_of(proba, labels, rate):
    ones, shares = np.ones(len(labels)), np.array([0.5, 0.5])
    said = keep_predictions(proba, proba.argmax(axis=1), shares, 0 * ones, ones)
    return find_limits(Record(labels, said, ones, shares), np.full(2, rate), 1)


@pytest.mark.parametrize("overconfidence", [1, 1.3])
def test_at_most_one_fit_in_twenty_passes_its_rate(overconfidence):
    rng, found = np.random.RandomState(0), []
    for _ in range(100):
        limits = limits_of(*claims(100, rng, overconfidence), 0.05)
        proba, labels = claims(2000, rng, overconfidence)
        accepted = limits.are_met(proba, proba.argmax(axis=1), np.zeros(2000))
        n_wrong = (proba.argmax(axis=1) != labels)[accepted].sum()
        found.append([n_wrong > 0.05 * accepted.sum(), accepted.mean()])
    over, accepted = np.mean(found, axis=0)
    assert over <= 0.05 and accepted > 0.3


@pytest.mark.parametrize("overconfidence", [1, 2])
def test_many_held_out_rows_overrule_the_probabilities(overconfidence):
    rng = np.random.RandomState(0)
    limits = limits_of(*claims(20_000, rng, overconfidence), 0.1)
    proba, labels = claims(100_000, rng, overconfidence)
    accepted = limits.are_met(proba, proba.argmax(axis=1), np.zeros(len(labels)))
    errors = (proba.argmax(axis=1) != labels)[accepted].mean()
    assert 0.05 < errors < 0.1 and limits.errors == pytest.approx(errors, abs=0.01)
    assert limits.share_accepted == pytest.approx(accepted.mean(), abs=0.01)


@MODELS
def test_a_rare_class_is_not_sacrificed(model):
    (X, y), found = gaussians([1000, 1000], 99, gap=3), []
    for seed in range(8):
        rows, labels = gaussians([285, 15], seed, gap=3)
        model.fit(rows, np.array(["well", "ill"])[labels])
        as_well = model.predict(X) == "well"
        accepted = [as_well & model.predict_accept(X, rate) for rate in (0.05, {"ill": 0.3})]
        found.append([[each[y == label].mean() for label in (0, 1)] for each in accepted])
    (well, ill), (more_well, more_ill) = np.mean(found, axis=0)
    assert ill <= 0.05 < more_ill <= 0.3 and 0.5 < well < more_well


def test_cases_that_look_like_another_class_stop_its_rows():
    X, y = gaussians([300, 20], 0, gap=10)
    X[-8:, 0] -= 10
    model = PostHocClassifier(LogisticRegression(), random_state=0).fit(X, y)
    hidden = gaussians([200, 0], 1, gap=10)[0]
    assert (model.predict(hidden) == 0).all() and model.predict_accept(hidden).mean() < 0.1
    assert model.predict_accept(hidden, {1: 0.8}).mean() > 0.8


def test_a_note_names_the_class_that_stands_in_the_way():
    X, y = gaussians([400, 6], 0, gap=0)
    model = PostHocClassifier(LogisticRegression(), random_state=0).fit(X, np.array(["a", "b"])[y])
    with pytest.warns(Note, match="more than 0.1% of the cases of 'b'"):
        assert not model.predict_accept(X, {"b": 0.001}).any()


@pytest.mark.parametrize(
    ("rate", "message"),
    [({2: 0.1}, "names 2, but the classes are"), ({0: 5}, "gives 0 5"), ("5%", "error_rate")],
)
def test_a_bad_rate_is_named(rate, message):
    X, y = gaussians([10, 10], 0)
    with pytest.raises(ValueError, match=message):
        PostHocClassifier(LogisticRegression()).fit(X, y).predict_accept(X, rate)


@MODELS
def test_the_scorecard_gives_both_rates_and_no_empty_boast(model):
    found = model.fit(*gaussians([285, 15], 0, gap=2.5)).assess()
    assert found.accuracy_of_guessing == pytest.approx(0.95)
    assert str(found).startswith("How often each class is recognised")
    assert "of those will be wrong" in str(found) and "as something else" in str(found)
    assert 0 < found.class_errors["expected"][1] < 0.05 and found.errors_accepted < 0.05
    assert str(model.fit(*gaussians([40, 40], 0, gap=4)).assess()).startswith("On rows that")


@MODELS
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_too_small_to_hold_out_count_against_the_claim(model):
    rng = np.random.RandomState(0)
    centres = rng.normal(size=(45, 8)) * np.repeat([4, 1], [5, 40])[:, None]
    y = np.r_[np.repeat(range(5), 20), range(5, 45)]
    found = model.fit(centres[y] + rng.normal(size=(140, 8)), y).assess()
    truth = np.tile(y, 10)
    decisions = model.predict_decisions(centres[truth] + rng.normal(size=(1400, 8)))
    right, (low, high) = decisions.label == truth, found.accuracy_interval
    assert found.accuracy == pytest.approx(100 / 140, abs=0.02) and low < right.mean() < high
    assert (~right & decisions.accept).sum() <= 0.05 * decisions.accept.sum()
    assert "too small to test (40)" in str(found)


class Loud(LinearSVC):
    def decision_function(self, X):
        return 1e9 * super().decision_function(X)


def test_the_scale_of_decision_scores_makes_no_difference():
    X, y = gaussians([40, 40], 0)
    plain, loud = (PostHocClassifier(each(), random_state=0) for each in (LinearSVC, Loud))
    assert loud.fit(X, y).predict_proba(X) == pytest.approx(plain.fit(X, y).predict_proba(X), 1e-4)


@MODELS
def test_the_scorecard_names_a_column_that_restates_the_label(model):
    X, y = gaussians([40, 40], 0)
    assert not model.fit(X, y).assess().remarks
    X[:, 2] = y + 0.01 * X[:, 2]
    assert "Column '2' alone" in str(model.fit(X, y).assess())


def test_a_small_class_that_is_scattered_among_the_others_keeps_its_rate():
    sizes, lost, accepted = [30, 20, 14, 10, 8, 6, 4, 4, 4], [], []
    for seed in range(60):
        rng = np.random.RandomState(seed)
        centres, y = rng.normal(0, 2, (9, 8)), np.repeat(range(9), sizes)
        new_y = np.tile(y, 20)
        for is_scattered in [True, False] if seed < 6 else [True]:
            X, new = (
                centres[np.where((of == 8) & is_scattered, rng.randint(8, size=len(of)), of)]
                + rng.normal(size=(len(of), 8))
                for of in (y, new_y)
            )
            found = LowShotClassifier(random_state=0).fit(X, y).predict_decisions(new)
            if is_scattered:
                lost.append((found.accept & (found.label != 8))[new_y == 8].mean())
            else:
                accepted.append(found.accept.mean())
    assert np.mean(lost) <= 0.05 and np.mean(accepted) > 0.75
