"""PostHocClassifier on another system's scores, and around a method with measures of its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq
from tests.helpers import blobs, quick

CLASSES = np.array(["cat", "dog", "eel"])


def scored(n_rows, seed, n_classes=3):
    """Return scores that are four times too sure and lean to the first class, and the truth."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    logits = 2.5 * (2.5 * np.eye(n_classes)[y] + rng.normal(size=(n_rows, n_classes)))
    leaning = softmax(logits + 5 * np.eye(n_classes)[0], axis=1) ** 2
    return leaning / leaning.sum(axis=1, keepdims=True), CLASSES[y], softmax(logits, axis=1)


def fitted(X, y):
    return skuq.PostHocClassifier("precomputed", random_state=0).fit(X, y)


def test_overconfidence_and_a_lean_are_both_mended():
    new, y, truth = scored(3000, 1)
    skuq.save(fitted(*scored(300, 0)[:2]), "model")
    model = skuq.load("model")
    found = model.predict_decisions(new)
    assert np.abs(new - truth).mean() > 0.1 > 0.025 > np.abs(found.proba - truth).mean()
    assert found.accept.mean() > 0.6 and np.mean((found.label != y)[found.accept]) <= 0.05
    assert found.sets[np.arange(len(y)), CLASSES.searchsorted(y)].mean() >= 0.89
    is_kept = (y != "cat") | (np.arange(len(y)) < 300)
    shares = model.estimate_shares(new[is_kept]).loc["cat"]
    assert shares.low <= np.mean(y[is_kept] == "cat") <= shares.high


def test_a_lean_that_is_fitted_to_noise_does_not_flatter_the_scorecard():
    y, claimed = np.arange(60) % 20, []
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(size=(60, 20))
        claimed.append(fitted(noise, y).assess().accuracy)
    assert np.mean(claimed) < 0.1


@pytest.mark.parametrize(
    "form",
    [
        lambda p: 1 - p,
        lambda p: pd.Series(logit(p), name="score"),
        lambda p: (500 + 20 * logit(p)).tolist(),
        lambda p: np.log([p, 1 - p]).T,
        lambda p: pd.DataFrame({"Dog": p, "Cat": 1 - p}),
    ],
)
def test_any_form_of_the_scores_gives_the_same_answers(form):
    (own, y, _), (new, _, truth) = scored(200, 0, 2), scored(500, 1, 2)
    own, new = (expit(logit(each[:, 1]).clip(-25, 25) / 2) for each in (own, new))
    assert np.abs(fitted(form(own), y).predict_proba(form(new)) - truth).mean() < 0.025


def test_named_columns_may_score_a_class_that_has_no_label():
    scores, y, _ = scored(90, 0)
    table = pd.DataFrame(scores, columns=CLASSES)[["eel", "cat", "dog"]]
    with pytest.warns(skuq.Note, match="No row is labelled 'dog'"):
        model = fitted(table[y != "dog"], y[y != "dog"])
    assert model.classes_.tolist() == CLASSES.tolist()
    assert_array_equal(model.predict(table), model.predict(table[CLASSES]))
    assert model.score(table[y != "dog"], y[y != "dog"]) > 0.85
    with pytest.raises(ValueError, match=r"3 column.* 2 class"):
        fitted(scores[y != "dog"], y[y != "dog"])


def test_equal_scores_are_no_copies():
    scores, y, _ = scored(300, 0, 2)
    assert fitted(scores[:, 1].round(2), y).class_count_.sum() == 300


def test_a_row_without_a_score_or_off_the_scale_is_not_accepted():
    scores, y, _ = scored(300, 0, 2)
    model, new = fitted(scores[:, 1], y), [0.999, np.nan, 99.9]
    assert model.predict_accept(new).tolist() == [True, False, False]
    assert "is 99.9" in model.explain(new).why[2]


@pytest.mark.parametrize("is_fitted", [False, True])
def test_an_audit_learns_to_mend_the_scores(is_fitted):
    scores, y, _ = scored(300, 1)
    model = fitted(*scored(12, 0)[:2]) if is_fitted else skuq.PostHocClassifier("precomputed")
    raw, shares = LogisticRegression(), []
    raw.classes_, raw.coef_, raw.intercept_ = CLASSES, np.eye(3), np.zeros(3)
    for each, X in (
        (FrozenEstimator(raw), np.log(scores)),
        (model.set_params(random_state=0), scores),
    ):
        audit = skuq.Audit(each, X, error_rate=0.15, random_state=0)
        while len(rows := audit.ask()):
            audit.tell(rows, y[rows])
        shares.append(audit.accept.mean())
    assert shares[1] > shares[0] and np.mean((audit.labels != y)[audit.accept]) <= 0.15


@pytest.mark.parametrize(
    ("method", "measure"),
    [
        ("MCDropoutClassifier", "mutual_information"),
        ("DUQClassifier", "kernel"),
        ("MCDropoutRegressor", "epistemic"),
    ],
)
def test_a_wrapped_method_keeps_its_measures(method, measure):
    X, y = blobs()
    wrapper = skuq.PostHocRegressor if "Regressor" in method else skuq.PostHocClassifier
    model = wrapper(make_pipeline(StandardScaler(), quick(getattr(skuq, method))), cv=2).fit(X, y)
    found = model.predict_with_uncertainty(X, [measure, "novelty"])[1]
    assert_allclose(found[measure], skuq.predict_uncertainty(model.estimator_, X, measure))
    assert_allclose(found["novelty"], model.predict_decisions(X).novelty)
    plain = skuq.PostHocClassifier(LogisticRegression()).fit(X, y)
    assert measure in model.measures_ and measure not in plain.measures_


def test_columns_in_another_order_are_refused():
    scores, y, _ = scored(90, 0)
    with pytest.raises(ValueError, match=r"far better as \[1, 2, 0\]"):
        fitted(scores[:, [2, 0, 1]], y)
