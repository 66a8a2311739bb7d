"""Unlabelled rows, the classes' names, costs, and what the scorecard says of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skuq
from skuq import LowShotClassifier, PostHocClassifier
from skuq.committee.members.spreading import SelfTraining
from skuq.sample.labels import MOST_POOL_ROWS
from tests.helpers import gaussians

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")
MODELS = pytest.mark.parametrize(
    "make",
    [
        lambda **given: LowShotClassifier(random_state=0, **given),
        lambda **given: PostHocClassifier(LogisticRegression(), random_state=0, **given),
    ],
    ids=["lowshot", "posthoc"],
)


def with_a_pool(X, y, pool):
    return np.concatenate([X, pool]), [*y, *[None] * len(pool)]


def firsts(y, per_class):
    return np.concatenate([np.flatnonzero(y == label)[:per_class] for label in np.unique(y)])


def embeddings(n_rows, seed, noise=4.0):
    centres = np.random.default_rng(0).normal(size=(5, 160))
    rng, y = np.random.default_rng(seed + 1), np.arange(n_rows) % 5
    return centres[y] + noise * rng.normal(size=(n_rows, 160)), y, centres


@MODELS
def test_every_way_to_mark_the_pool_gives_one_model(make):
    X, y = gaussians([40, 40], 0)
    is_known = np.arange(80) % 4 == 0
    names = np.array(["ill", "well"])[y]
    expected = make().fit(X, np.where(is_known, names.astype(object), None))
    for labels, mark in [
        (np.where(is_known, y, np.nan), None),
        (np.where(is_known, y, -1), -1),
        (pd.Series(y, dtype="Int64").where(is_known), None),
        (pd.Series(names, dtype="category").where(is_known), None),
        (np.where(is_known, names, "-1"), -1),
        ([name if known else np.nan for name, known in zip(names, is_known, strict=True)], None),
    ]:
        model = make_pipeline(FunctionTransformer(), make(missing_label=mark)).fit(X, labels)
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))
        assert len(model.classes_) == 2 and model[-1].n_unlabelled_ == 60
    assert np.array_equal(np.isnan(expected.assess().label_scores), ~is_known)


@MODELS
def test_unclear_labels_are_refused(make):
    X, y = gaussians([10, 10], 0)
    with pytest.raises(ValueError, match=r"row 19\. Pass missing_label='NA'"):
        make().fit(X, [None, *"ab" * 9, "NA"])
    with pytest.raises(ValueError, match="Only 1 of the 20 rows have a label"):
        make().fit(X, ["a", *[None] * 19])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        make().fit(X, [*y, None])


def test_with_a_pool_two_labels_beat_a_linear_model_of_four():
    X, y = load_digits(return_X_y=True)
    two, four, new = firsts(y, 2), firsts(y, 4), slice(1200, None)
    model = LowShotClassifier(random_state=0).fit(*with_a_pool(X[two], y[two], X[100:1200]))
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[four], y[four])
    assert model.score(X[new], y[new]) > peer.score(X[new], y[new]) + 0.05
    # A row's answer is its own, whatever is predicted beside it.
    alone = np.vstack([model.predict_proba(row[None]) for row in X[1200:1220]])
    np.testing.assert_allclose(alone, model.predict_proba(X[new])[:20], atol=1e-9)


def test_clusters_that_have_nothing_to_do_with_the_classes_do_no_harm():
    gains = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1200, 40)) + 3 * rng.normal(size=(6, 40))[rng.integers(6, size=1200)]
        y = rng.integers(2, size=1200)
        X[:, 0] = 3 * y + rng.normal(size=1200)
        known, model = firsts(y, 10), LowShotClassifier(random_state=0)
        before = model.fit(X[known], y[known]).score(X[700:], y[700:])
        model.fit(*with_a_pool(X[known], y[known], X[100:700]))
        gains.append(model.score(X[700:], y[700:]) - before)
    assert np.mean(gains) > -0.015


def test_a_class_that_dominates_the_pool_is_not_shared_out_among_the_others():
    (pool, kinds, _), (new, truth, _) = embeddings(2000, 100), embeddings(500, 101)
    pool = pool[(kinds == 0) | (np.arange(2000) < 25)]
    recalls = []
    for seed in range(6):
        X, y, _ = embeddings(15, seed)
        model = LowShotClassifier(class_prior=[0.2] * 5, random_state=0)
        recalls.append(model.fit(*with_a_pool(X, y, pool)).score(new[::5], truth[::5]))
        recalls[-1] -= model.fit(X, y).score(new[::5], truth[::5])
    assert np.mean(recalls) > -0.05, recalls


def test_a_pool_of_other_classes_alone_gets_little_weight():
    X, y, _ = embeddings(1000, 0, noise=1)
    weights = [
        LowShotClassifier(random_state=0).fit(*with_a_pool(X[:2], y[:2], pool)).weights_["pool"]
        for pool in (X[5:][y[5:] < 2], X[y >= 2])
    ]
    assert weights[1] < weights[0] / 3


def test_sure_guesses_teach_a_shrunk_discriminant_of_all_rows():
    X, y, _ = embeddings(60, 0)
    X, y = X[:, :8], y.clip(0, 2)
    first, marks = firsts(y, 1), np.eye(3, dtype=np.float32)[y]
    rest = np.setdiff1d(np.arange(60), first)
    axes = np.linalg.svd(X)[2].T.astype(np.float32)
    found = SelfTraining(X[first], X[rest], axes).teach(marks[first], 100 * marks[rest])

    means = np.array([X[y == label].mean(axis=0) for label in range(3)])
    within = (X - means[y]).T @ (X - means[y])
    ridge = 2.5 * np.square(X).sum() / X.shape[1]
    slopes = np.linalg.solve(within + ridge * np.eye(X.shape[1]), means.T)
    expected = X[rest] @ slopes - 0.85 * np.diag(means @ slopes) / 2
    expected -= expected.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(found(X[rest]), expected / expected.std(), atol=1e-4)


@MODELS
def test_the_shares_are_the_pools_as_far_as_that_is_clear(make):
    def shares(gap, **given):
        rows = with_a_pool(*gaussians([15, 15], 0, gap=gap), gaussians([900, 100], 1, gap=gap)[0])
        return make(**given).fit(*rows).class_prior_[1]

    assert shares(gap=5) == pytest.approx(0.1, abs=0.03)
    assert shares(gap=0) == pytest.approx(0.5, abs=0.1)
    assert shares(gap=5, class_prior=[0.3, 0.7]) == pytest.approx(0.7)


@MODELS
def test_the_scorecard_describes_the_pool_when_hard_rows_were_labelled(make):
    gaps = []
    for seed in range(6):
        X, y = gaussians([600, 600], seed, gap=3)
        margin = np.abs(LogisticRegression().fit(X, y).decision_function(X))
        hard = np.random.default_rng(seed).permutation(np.argsort(margin)[:400])[:100]
        model = make().fit(X, np.where(np.isin(np.arange(1200), hard), y, np.nan))
        truth, unaware = model.score(X, y), make().fit(X[hard], y[hard])
        gaps.append([each.assess().accuracy - truth for each in (model, unaware)])
    with_pool, without = np.mean(gaps, axis=0)
    assert abs(with_pool) < 0.04 and without < -0.08


def test_a_stored_model_keeps_a_bounded_sample_of_the_pool(tmp_path):
    X, y, _ = embeddings(10, 0)
    sizes = []
    for n_rows in MOST_POOL_ROWS, 10 * MOST_POOL_ROWS:
        model = LowShotClassifier(random_state=0).fit(*with_a_pool(X, y, embeddings(n_rows, 1)[0]))
        skuq.save(model, tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert model.weights_["pool"] > 0 and sizes[1] < 1.02 * sizes[0]
    loaded = skuq.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.held_out_scores_, model.held_out_scores_)
    np.testing.assert_array_equal(loaded.folds_, model.folds_)


def test_a_pool_of_copies_or_of_a_few_rows_is_no_fault():
    X, y = gaussians([10, 10], 0)
    plain = LowShotClassifier(random_state=0).fit(X, y).predict_proba(X)
    for pool in X, np.tile(X[0] + 0.5, (50, 1)), X[:3] + 0.5, np.full((30, X.shape[1]), np.nan):
        model = LowShotClassifier(random_state=0).fit(*with_a_pool(X, y, pool))
        np.testing.assert_allclose(model.predict_proba(X), plain)


def test_names_help_and_those_that_mislead_do_no_harm(tmp_path):
    found = []
    for seed in range(4):
        (X, y, centres), (new, truth, _) = embeddings(10, seed), embeddings(500, 9)
        rng = np.random.default_rng(seed)
        hints = centres + rng.normal(size=centres.shape)
        models = [
            LowShotClassifier(class_embeddings=each, random_state=0).fit(X, y)
            for each in (
                None,
                dict(enumerate(np.roll(hints, 1, axis=0))),
                dict(enumerate(rng.normal(size=centres.shape))),
                dict(enumerate(hints)),
            )
        ]
        found.append([each.score(new, truth) for each in models])
    plain, misled, meaningless, helped = np.mean(found, axis=0)
    assert helped > plain + 0.15 and min(misled, meaningless) > plain - 0.02
    skuq.save(models[-1], tmp_path / "model")
    assert skuq.load(tmp_path / "model").score(new, truth) == found[-1][-1]


class Words(FunctionTransformer):
    """An encoder that knows where some words lie."""

    def embed_names(self, names):
        centres = dict(
            zip(["ant", "bee", "cat", "dog", "an eel"], embeddings(5, 0)[2], strict=True)
        )
        return np.array([centres[name] for name in names])


def test_the_labels_are_names_by_default_and_a_description_replaces_one():
    X, y, _ = embeddings(10, 0)
    labels = np.array(["ant", "bee", "cat", "dog", "e"])[y]
    model = LowShotClassifier(encoder=Words(), class_names={"e": "an eel"}).fit(X, labels)
    assert model.weights_["names"] > 0.5
    assert "names" not in model.set_params(class_names=None).fit(X, labels).weights_
    for given, problem in [
        ({"class_names": {"fox": "a fox"}}, "describes 'fox', but the classes"),
        ({"class_names": {"e": "an eel"}, "encoder": None}, "need an encoder that can embed"),
        ({"class_embeddings": {"ant": X[0]}}, "no vector for 'bee'"),
        ({"class_embeddings": dict.fromkeys(labels, X[0, :9])}, r"'ant' has shape \(9,\)"),
    ]:
        with pytest.raises(ValueError, match=problem):
            LowShotClassifier(**{"encoder": Words()} | given).fit(X, labels)


@MODELS
def test_costs_move_the_labels_and_nothing_else(make):
    (X, y), (new, truth) = gaussians([150, 150], 0, gap=2.5), gaussians([1000, 1000], 1, gap=2.5)
    plain, costly = (make(costs=each).fit(X, y).predict_decisions(new) for each in (None, {1: 9}))
    np.testing.assert_allclose(costly.proba, plain.proba)
    assert np.array_equal(costly.label, costly.proba[:, 1] > 0.1)
    assert (costly.sets >= plain.sets).all() and costly.accept.any()
    assert (costly.label != truth)[costly.accept].mean() < 0.05
    for costs, problem in ({2: 3}, "names 2, but"), ({1: 0}, "not a number above 0"):
        with pytest.raises(ValueError, match=problem):
            make(costs=costs).fit(X, y)


@MODELS
def test_the_scorecard_tells_a_lack_of_labels_from_noise(make):
    noisy = make().fit(*gaussians([1500, 1500], 0, gap=3)).assess()
    scarce = make().fit(*embeddings(100, 0, noise=6)[:2]).assess()
    assert "More labels are unlikely" in repr(noisy) and "More labels are likely" in repr(scarce)


def test_a_few_rows_that_are_all_right_are_no_reason_to_stop_labelling():
    X, y = np.array([[0, 0.3], [0.4, 0], [0.2, 0.5], [2, 1.7], [1.8, 2], [2.3, 2.2]]), [*"aaabbb"]
    found = PostHocClassifier(LogisticRegression(), random_state=0).fit(X, y).assess()
    assert found.accuracy == pytest.approx(1) and "More labels are likely" in repr(found)
