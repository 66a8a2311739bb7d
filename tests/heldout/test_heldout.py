"""The pieces that turn held-out scores into decisions, against closed forms and naive loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skuq._utils.groups import group_numbers
from skuq.committee.priors import StackingPrior, WeightPrior
from skuq.heldout.prevalence import class_shares
from skuq.heldout.record import effective
from skuq.heldout.sets import fit_label_sets, is_plausible
from skuq.heldout.stacking import fit_stack
from skuq.novelty.score import NoveltyThreshold, Signal, fit_novelty
from skuq.sample.copies import drop_copies
from skuq.sample.folds import make_folds


@pytest.fixture
def rng():
    return np.random.RandomState(0)


def test_folds_are_even_and_a_lone_row_is_never_held_out(rng):
    y = np.array([0] * 11 + [1] * 5 + [2])
    folds = make_folds(y, np.arange(17), 5, rng)
    assert sorted(folds.of_row[y == 1]) == [0, 1, 2, 3, 4]
    assert np.ptp(np.bincount(folds.of_row)) == 1
    for fold in range(5):
        assert_array_equal(folds.learned(fold), (folds.of_row != fold) | (y == 2))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=60))
def test_units_stay_whole_and_every_fold_learns_every_class(pairs):
    labels, units = np.array(pairs).T
    y, rng = np.unique(labels, return_inverse=True)[1], np.random.RandomState(0)
    folds = make_folds(y, units, 3, rng)
    subset = folds.spread_subset(4, rng)
    assert len(subset) <= max(4, 2 * len(set(y)))
    for fold in range(3):
        learned = folds.learned(fold)
        assert set(y[learned]) == set(y[subset][learned[subset]]) == set(y)
        assert not set(units[learned]) & set(units[~learned])


def test_copies_count_once_and_conflicts_keep_their_proportions(rng):
    X = rng.normal(size=(4, 3))[[0, 1, 0, 2, 2, 2, 2, 2, 2, 3]]
    y = np.array([0, 1, 0, 0, 0, 0, 0, 1, 1, 1])
    found = drop_copies(X, y)
    assert found.rows.tolist() == [0, 1, 3, 4, 7, 9]
    assert found.units.tolist() == [0, 1, 2, 2, 2, 3]
    assert_array_equal(np.c_[X, y][found.rows[found.original]], np.c_[X, y])


def test_a_copy_joins_two_subjects_and_an_unnamed_subject_stands_alone(rng):
    X = rng.normal(size=(5, 3))[[0, 1, 1, 2, 3, 4]]
    units = drop_copies(
        X, np.zeros(6, int), group_numbers(["a", "a", "b", "b", None, np.nan], 6)
    ).units
    assert units.tolist() == [0, 0, 0, 1, 2]


def test_rows_that_repeat_by_chance_are_all_evidence(rng):
    X, y = rng.randint(2, size=(100, 3)), rng.randint(2, size=100)
    assert len(set(drop_copies(X, y).units)) == 100


def test_weights_follow_many_rows_as_logistic_regression_does(rng):
    first, second = rng.normal(size=(2, 6000))
    y = (first * 3 + second / 2 + rng.logistic(size=6000) > 0).astype(int)
    rows = np.r_[np.flatnonzero(y)[:2500], np.flatnonzero(1 - y)[:2500]]
    scores = {"a": np.c_[0 * first, first][rows], "b": np.c_[0 * second, second][rows]}
    prior = StackingPrior(dict.fromkeys("ab", WeightPrior(1, 1)), 0.2)
    found = fit_stack(scores, y[rows], np.ones(5000), prior).factors
    peer = LogisticRegression(C=1e6, fit_intercept=False).fit(np.c_[first, second][rows], y[rows])
    assert_allclose(list(found.values()), peer.coef_[0], rtol=0.01)


def test_a_weight_survives_few_rows_and_needs_none():
    prior, scores = StackingPrior({"a": WeightPrior(0.7, 0.15)}, 0), {"a": np.eye(3) * 5}
    assert 0.7 < fit_stack(scores, np.arange(3), np.ones(3), prior).factors["a"] < 0.77
    assert fit_stack(scores, np.arange(3), np.zeros(3), prior).factors["a"] == pytest.approx(0.7)


def test_a_members_lean_to_the_larger_class_is_undone(rng):
    y = (rng.rand(8000) < 0.1).astype(int)
    evidence = 2 * (rng.normal(size=8000) + 2 * y) - 2
    scores = {"a": np.c_[0 * y, evidence + np.log(1 / 9)]}
    weights = fit_stack(scores, y, np.ones(8000), StackingPrior({"a": WeightPrior(1, 1)}, 0))
    assert_allclose(
        softmax(weights(scores), axis=1), softmax(np.c_[0 * y, evidence], axis=1), atol=0.04
    )


def test_p_values_are_cross_conformal(rng):
    y, folds = np.repeat([0, 1, 2, 3], [40, 6, 6, 1]), np.arange(53) % 5
    held, new = rng.normal(size=53), rng.normal(size=(5, 300, 4))
    found = fit_label_sets(held, y, folds, (y < 3) * 1.0).p_values(new)

    def naive(label, rows):
        no_better = sum(held[row] <= new[folds[row], :, label] for row in np.flatnonzero(rows))
        return (1 + no_better) / (1 + rows.sum())

    assert_allclose(found[:, 0], naive(0, y == 0))
    own, pooled = naive(1, y == 1), naive(1, (y == 1) | (y == 2))
    assert_allclose(found[:, 1], np.where(own > 0.3, own, np.minimum(pooled, 2 / 7)))
    assert (found[:, 3] == 1).all()


def test_a_small_hard_class_is_covered_beside_a_large_easy_one(rng):
    y, means, covered = np.repeat([0, 1], [150, 12]), np.array([0, -3]), []
    for _ in range(400):
        sets = fit_label_sets(rng.normal(means[y]), y, np.zeros(162), np.ones(162))
        covered.append(is_plausible(sets.p_values(rng.normal(means, size=(1, 50, 2))), 0.9).mean(0))
    assert_allclose(np.mean(covered, axis=0), [136 / 151, 12 / 13], atol=0.012)


@pytest.mark.parametrize("count", [6, 19, 50])
def test_threshold_holds_its_rate_on_gaussian_scores(count, rng):
    scores = rng.normal(size=(6000, count + 1))
    rate = np.mean(
        [row[-1] > NoveltyThreshold(row[:-1], np.ones(count)).at(0.05) for row in scores]
    )
    assert (0.04 if count >= 19 else 0.005) < rate < 0.06


def test_the_threshold_follows_the_real_shares(rng):
    y = np.repeat([0, 1], 2000)
    alarm = NoveltyThreshold(rng.normal(3 * y), effective(np.ones(4000), np.array([0.2, 1.8])[y]))
    real = rng.normal(3 * (rng.rand(100_000) < 0.9))
    assert (real > alarm.at(0.05)).mean() == pytest.approx(0.05, abs=0.01)


def test_no_signal_cancels_another_and_weak_ones_add_up(rng):
    held = dict(zip("ab", rng.normal(size=(2, 5000)), strict=True))
    novelty = fit_novelty(held, dict.fromkeys("ab", Signal(1, 1, 0.01)), 5000)
    found = novelty({"a": np.array([8, 8, 2]), "b": np.array([0, -80, 2])})
    assert_allclose(found, [7, 7, 4 / 2**0.5], rtol=0.04)


def test_class_shares():
    classes, counts = np.array(["a", "b", "c"]), np.array([10, 10, 30])
    assert_allclose(class_shares(None, classes, counts), [0.2, 0.2, 0.6])
    assert_allclose(class_shares({"a": 0.6}, classes, counts), [0.6, 0.1, 0.3])
    assert_allclose(class_shares([0.33] * 3, classes, counts), 1 / 3)
    wrong = {
        "names 'd'": {"d": 0.5},
        "add up to 0.9": [0.3] * 3,
        "between 0 and 1": {"a": 10},
        "2 shares for 3": [0.5, 0.5],
        "no share for": {"a": 0.5, "b": 0.5},
    }
    for message, prior in wrong.items():
        with pytest.raises(ValueError, match=message):
            class_shares(prior, classes, counts)
