"""A partly labelled file, in the ways that people come to label one."""

import numpy as np
import pytest

from skuq import LowShotClassifier, Note
from tests.helpers import gaussians

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")


def file(counts, seed, gap):
    X, y = gaussians(counts, seed, gap=gap)
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order], y[order]


def fitted(X, y, is_labelled):
    return LowShotClassifier(random_state=0).fit(X, np.where(is_labelled, y, None))


def test_a_fair_sample_leaves_nothing_to_remark():
    models = [fitted(*file([300, 300], seed, 3), np.arange(600) < 100) for seed in range(8)]
    assert sum(bool(each.assess().remarks) for each in models) <= 1


def test_one_class_labelled_first_keeps_its_share_of_the_file():
    X, y = file([600, 200], 0, 3)
    model = fitted(X, y, (y == 1) | (np.arange(800) < 60))
    assert model.class_prior_[1] == pytest.approx(0.25, abs=0.05)
    new, truth = file([600, 200], 1, 3)
    assert model.predict(new)[truth == 1].mean() > 0.8


def test_skipped_rows_count_against_the_claim():
    gaps = []
    for seed in range(5):
        X, y = file([300, 300], seed, 2)
        margin = np.abs(X[:, 0] - X[:, 0].mean())
        model = fitted(X, y, (np.arange(600) < 200) & (margin > np.quantile(margin, 0.25)))
        gaps.append(model.assess().accuracy - model.score(*file([1000, 1000], 99, 2)))
    # The clear rows alone are right 8 points more often.
    assert np.mean(gaps) < 0.04


def test_a_group_that_nobody_labelled_counts_as_mistakes():
    X, y = file([300, 300], 0, 6)
    others = np.random.default_rng(0).normal(size=(150, 4)) + X.mean(axis=0) + [0, 6, 0, 0]
    with pytest.warns(Note, match="a group with hardly any label"):
        model = fitted(np.vstack([X, others]), np.append(y, [2] * 150), np.arange(750) < 80)
    assert 0.7 < model.assess().accuracy <= 0.8 < model.assess().accuracy_interval[1]
    assert not model.predict_accept(others).any()


def test_a_pool_from_another_instrument_is_named():
    X, y = file([400, 400], 0, 2.5)
    X[100:] *= 1.8
    with pytest.warns(Note, match="another source"):
        model = fitted(X, y, np.arange(800) < 100)
    alone = LowShotClassifier(random_state=0).fit(X[:100], y[:100])
    assert model.assess().accuracy <= alone.assess().accuracy + 0.02


def test_a_batch_like_the_file_is_no_shift_after_hard_rows_were_labelled():
    X, y = file([400, 400], 0, 2.5)
    is_hard = np.abs(X[:, 0] - X[:, 0].mean()) < 0.5
    is_labelled, (batch, _) = is_hard | (np.arange(800) < 30), file([300, 300], 1, 2.5)
    assert LowShotClassifier(random_state=0).fit(X[is_labelled], y[is_labelled]).detect_shift(batch)
    assert not fitted(X, y, is_labelled).detect_shift(batch)


def test_a_label_that_chance_explains_is_no_suspect():
    """Nine in ten are healthy, and those at the highest risk still are more often than not."""
    X, y = file([540, 60], 0, 1.2)
    found = LowShotClassifier(random_state=0).fit(X, y).assess()
    assert (found.label_scores[y == 0] < 0.25).sum() > 10
    assert not (y[found.suspects] == 0).any()
