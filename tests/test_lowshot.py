"""LowShotClassifier's calibration, label sets and novelty flag."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs

from skuq import LowShotClassifier
from skuq.heldout import novelty, temperature
from skuq.heldout.folds import assign_folds, rows_to_learn
from skuq.lowshot import networks as fold_ensemble
from skuq.metrics import ood_auc_score
from skuq.model_selection import PerClassSubsampler
from tests.helpers import blobs, quick, real_data, stripes


def test_folds_are_even_and_a_lone_row_is_never_held_out():
    y = np.array([0] * 11 + [1] * 5 + [2])
    folds = assign_folds(y, 5, np.random.RandomState(0).permutation(17))
    assert sorted(folds[y == 1].tolist()) == [0, 1, 2, 3, 4]
    for fold, rows in enumerate(rows_to_learn(y, folds, 5)):
        assert set(rows.tolist()) == {*np.flatnonzero(folds != fold).tolist(), 16}


def test_temperature_follows_many_rows_and_survives_few():
    rng, prior = np.random.RandomState(0), temperature.TemperaturePrior(1.5, 0.15)
    logits = rng.normal(0, 12, (4000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert temperature.fit_temperature(logits * 6, y, prior) == pytest.approx(6, rel=0.12)
    assert temperature.fit_temperature(np.eye(3) * 5, np.arange(3), prior) > 1.3
    assert temperature.fit_temperature(logits[:0], y[:0], prior) == pytest.approx(1.5)


@pytest.mark.parametrize("count", [6, 19, 50])
def test_threshold_holds_its_rate_on_gaussian_scores(count):
    scores = np.random.RandomState(0).normal(size=(3000, count + 1))
    rate = np.mean([row[-1] > novelty.novelty_threshold(row[:-1], 0.05) for row in scores])
    assert (0.025 if count >= 19 else 0.005) < rate < 0.06


def test_coverage_and_false_alarms_over_many_draws():
    X, y = make_blobs(600, n_features=4, centers=3, cluster_std=4, random_state=2)
    found = []
    for train, test in PerClassSubsampler(8, 20, random_state=0).split(X, y):
        model = quick(LowShotClassifier, max_epochs=40, lr=0.01).fit(X[train], y[train])
        sets = model.predict_set(X[test], confidence_level=0.9)
        covered = sets[np.arange(len(test)), y[test]]
        found.append(
            [covered.mean(), sets.sum(axis=1).mean(), model.predict_novel(X[test], 0.1).mean()]
        )
    coverage, size, false_alarms = np.mean(found, axis=0)
    assert coverage > 0.87 and size < 2.3
    assert 0.03 < false_alarms < 0.13


def test_sets_are_cross_conformal():
    X, y = make_blobs(40, centers=3, cluster_std=3, random_state=0)
    model = quick(LowShotClassifier).fit(X[:30], y[:30])
    memory = {name: torch.tensor(values) for name, values in model.memory_.items()}
    with torch.no_grad():
        logits = fold_ensemble.FoldEnsemble(model.net_.module_, memory)(torch.tensor(X)).logits
    proba = softmax(logits.numpy() / model.temperature_, axis=2)
    own = proba[model.folds_, np.arange(30), y[:30]]
    assert_allclose(np.exp(model.held_out_scores_), own)
    no_better = sum(own[row] <= proba[fold, 30:] for row, fold in enumerate(model.folds_))
    expected = ((1 + no_better) / 31 > 0.4) | np.eye(3, dtype=bool)[model.predict(X[30:])]
    assert_array_equal(model.predict_set(X[30:], 0.6), expected)


@pytest.mark.parametrize("counts", [(1, 1, 1), (2, 2, 2), (30, 3, 1)])
def test_sets_grow_where_rows_are_too_few(counts):
    X, y = blobs(120)
    rows = np.concatenate([np.flatnonzero(y == label)[:n] for label, n in enumerate(counts)])
    model = LowShotClassifier(random_state=0).fit(X[rows], y[rows])
    sets = model.predict_set(X)
    assert sets[:, 2].all() and sets.all() == (sum(counts) < 9)
    assert model.score(X, y) > 0.8
    assert model.predict_novel(X + 1e4).all()


def test_one_row_per_class_flags_gross_novelty_and_few_familiar_rows():
    X, y = load_breast_cancer(return_X_y=True)
    rates = []
    for train, test in PerClassSubsampler(1, 20, random_state=0).split(X, y):
        model = quick(LowShotClassifier).fit(X[train], y[train])
        rates.append([model.predict_novel(rows).mean() for rows in (X[test], X[test] * 1e6)])
    false_alarms, caught = np.mean(rates, axis=0)
    assert false_alarms < 0.05 and caught > 0.9


def test_far_away_rows_get_no_confidence():
    X, y = blobs()
    assert_allclose(LowShotClassifier().fit(X, y).predict_proba(X * 1e6), 1 / 3, atol=1e-3)


def test_identical_rows_and_blank_images_are_finite():
    for X in np.ones((6, 3)), np.zeros((6, 5, 5), np.uint8):
        model = quick(LowShotClassifier, max_epochs=1).fit(X, [0, 1] * 3)
        assert not model.predict_novel(X).any()
        changed = np.random.RandomState(0).randint(100, 200, X.shape).astype(X.dtype)
        assert model.predict_novel(changed).all()


def test_a_change_in_a_constant_column_is_novel():
    X, y = blobs()
    model = quick(LowShotClassifier).fit(np.c_[X, np.zeros(30)], y)
    assert model.predict_novel(np.c_[X, np.full(30, 500)]).all()


def test_held_out_digits_are_novel():
    X, y = load_digits(return_X_y=True)
    train, test = next(PerClassSubsampler(10, random_state=0).split(X[y < 7], y[y < 7]))
    model = LowShotClassifier(random_state=0).fit(X[y < 7][train], y[y < 7][train])
    assert ood_auc_score(*map(model.predict_uncertainty, (X[y < 7][test], X[y >= 7]))) > 0.9


def test_a_change_of_texture_is_novel_and_the_same_texture_is_not():
    familiar, false_alarms = stripes(100, seed=99)[0], []
    for seed in range(12):
        model = quick(LowShotClassifier, random_state=seed).fit(*stripes(10, seed=seed))
        false_alarms.append(model.predict_novel(familiar).mean())
    assert 0 < np.mean(false_alarms) < 0.06
    model = quick(LowShotClassifier).fit(*stripes(10))
    assert model.predict_novel(familiar // 150 * 150 + 50).all()


def test_memory_is_capped_and_keeps_every_class(monkeypatch):
    monkeypatch.setattr(fold_ensemble, "_MOST_REFERENCE_ROWS", 6)
    y = torch.tensor([0] * 50 + [1] * 2)
    assert y[fold_ensemble._spread_over_classes(torch.arange(52), y)].bincount().tolist() == [4, 2]
    assert len(quick(LowShotClassifier).fit(*blobs()).memory_["features 0"]) == 6


def test_svhn_is_novel_to_a_cifar_model():
    cifar, svhn = np.load(real_data("cifar10-subset.npz")), np.load(real_data("svhn-subset.npz"))
    X, y = cifar["X_train"], cifar["y_train"]
    train, test = next(PerClassSubsampler(5, random_state=0).split(X, y))
    model = LowShotClassifier(max_epochs=5, random_state=0).fit(X[train], y[train])
    assert ood_auc_score(*map(model.predict_uncertainty, (X[test[::30]], svhn["X"][:150]))) > 0.8
