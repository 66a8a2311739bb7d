"""LowShotClassifier as a whole: its accuracy, its calibration and its stated rates."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_wine,
    make_blobs,
    make_classification,
)
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import skuq
from skuq import LowShotClassifier
from skuq.metrics import expected_calibration_error, ood_auc_score
from skuq.model_selection import PerClassSubsampler
from tests.helpers import blobs, gaussians, outputs, quick, real_data, stripes


def covered(model, X, y):
    return model.predict_set(X, confidence_level=0.9)[np.arange(len(y)), y]


@pytest.mark.parametrize(
    ("load", "most", "n_draws"),
    [(load_wine, 0.8, 8), (load_digits, 0.8, 8), (load_breast_cancer, 0.95, 24)],
)
def test_it_beats_the_usual_ten_lines(load, most, n_draws):
    """Its log loss is at most this share of logistic regression's. Two classes vary more."""
    data, cv = load(return_X_y=True), PerClassSubsampler(10, n_draws, random_state=0)

    def mean(model, scoring):
        return cross_val_score(model, *data, cv=cv, scoring=scoring).mean()

    ours = cross_validate(
        quick(LowShotClassifier), *data, cv=cv, scoring=["accuracy", "neg_log_loss"]
    )
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    assert ours["test_accuracy"].mean() > mean(RandomForestClassifier(random_state=0), "accuracy")
    assert ours["test_neg_log_loss"].mean() > most * mean(linear, "neg_log_loss")


@pytest.mark.parametrize("width", [4, 200])
def test_probabilities_are_calibrated_over_many_draws(width):
    proba, truth = [], []
    for seed in range(20):
        model = quick(LowShotClassifier).fit(*gaussians([20, 20], seed, width, gap=3))
        X, y = gaussians([200, 200], 100 + seed, width, gap=3)
        proba.append(model.predict_proba(X))
        truth.append(y)
    assert expected_calibration_error(np.concatenate(truth), np.concatenate(proba)) < 0.03


def test_probabilities_approach_the_true_ones():
    model = quick(LowShotClassifier).fit(*gaussians([600, 150], 0))
    X, _ = gaussians([800, 200], 1)
    assert np.abs(model.predict_proba(X)[:, 1] - expit(2 * X[:, 0] - np.log(4))).mean() < 0.03


def test_images_too_small_to_shift_are_calibrated():
    digits, found = load_digits(), []
    for train, test in PerClassSubsampler(5, 2, random_state=0).split(digits.data, digits.target):
        model = LowShotClassifier(max_epochs=15, random_state=0)
        proba = model.fit(digits.images[train], digits.target[train]).predict_proba(
            digits.images[test[::2]]
        )
        found.append(expected_calibration_error(digits.target[test[::2]], proba))
    assert np.mean(found) < 0.06


def test_class_prior_is_bayes_rule_and_mends_the_probabilities():
    X, y = gaussians([1800, 200], 99)
    proba = []
    for seed in range(12):
        model = quick(LowShotClassifier, class_prior={1: 0.1}).fit(*gaussians([10, 10], seed))
        proba.append(model.predict_proba(X)[:, 1])
    plain = quick(LowShotClassifier).fit(*gaussians([10, 10], seed)).predict_proba(X)
    assert_allclose(proba[-1], 0.1 * plain[:, 1] / (plain @ [0.9, 0.1]))
    high, truth = np.concatenate(proba) > 0.3, np.tile(y, 12)
    assert truth[high].mean() == pytest.approx(np.concatenate(proba)[high].mean(), abs=0.08)


@pytest.mark.parametrize("data", [gaussians([10, 10], 0), stripes(4)], ids=["table", "images"])
def test_copies_change_nothing(data):
    X, y = data
    plain = quick(LowShotClassifier).fit(X, y)
    for rows in np.tile(np.arange(len(y)), 3), np.r_[np.arange(len(y)), [len(y) - 1] * 9]:
        copied = quick(LowShotClassifier).fit(X[rows], y[rows])
        assert_array_equal(outputs(copied, X), outputs(plain, X))
        assert_array_equal(copied.folds_, plain.folds_[rows])


def test_a_table_of_few_possible_rows_gives_their_frequencies():
    rng = np.random.RandomState(0)
    X = rng.randint(2, size=(1000, 2))
    y = rng.rand(1000) < np.array([[0.1, 0.4], [0.7, 0.9]])[*X.T]
    found = (
        LowShotClassifier(max_epochs=20, random_state=0)
        .fit(X, y)
        .predict_proba([[0, 0], [0, 1], [1, 0], [1, 1]])
    )
    assert_allclose(found[:, 1], pd.Series(y).groupby([*X.T]).mean(), atol=0.05)


def test_with_groups_the_rates_hold_for_new_subjects():
    found = {True: [], False: []}
    for seed in range(15):
        X, y = (each.repeat(4, axis=0) for each in gaussians([12, 12], seed, gap=1.5))
        X += np.random.RandomState(seed).normal(0, 0.05, X.shape)
        new = gaussians([150, 150], 100 + seed, gap=1.5)
        for is_told in found:
            model = quick(LowShotClassifier).fit(X, y, np.arange(96) // 4 if is_told else None)
            found[is_told].append([covered(model, *new).mean(), model.predict_novel(new[0]).mean()])
    told, untold = (np.mean(found[is_told], axis=0) for is_told in (True, False))
    assert told[0] > 0.88 and told[1] < 0.06
    # Visits that differ this little are found without being named.
    assert untold[0] > 0.88 and untold[1] < 0.06


def test_metadata_routing_passes_groups():
    X, y = gaussians([20, 20], 0)
    groups, model = np.arange(40) // 4, make_pipeline(StandardScaler(), quick(LowShotClassifier))
    with config_context(enable_metadata_routing=True):
        for cv in GroupKFold(2), PerClassSubsampler(12, 2, random_state=0):
            found = cross_validate(
                model, X, y, cv=cv, params={"groups": groups}, return_estimator=True
            )
            assert all(
                np.ptp(each[-1].folds_.reshape(-1, 4), axis=1).max() == 0
                for each in found["estimator"]
            )
    with pytest.raises(ValueError, match="one value for each of 40 rows"):
        quick(LowShotClassifier).fit(X, y, groups[1:])


def test_a_rare_class_is_covered():
    found = []
    for seed in range(60):
        X, y = gaussians([100, 100], 100 + seed)
        model = quick(LowShotClassifier).fit(*gaussians([190, 10], seed))
        found.append(
            [*covered(model, X, y).reshape(2, -1).mean(axis=1), model.predict_set(X).mean()]
        )
    common, rare, share_of_labels = np.mean(found, axis=0)
    assert min(common, rare) > 0.88 and share_of_labels < 0.8


def test_sets_grow_with_the_level():
    X, y = make_blobs(200, centers=4, cluster_std=3, random_state=0)
    model = quick(LowShotClassifier).fit(X[:45], y[:45])
    sets = np.array([model.predict_set(X[45:], level) for level in np.linspace(0.5, 0.99, 15)])
    assert (sets[1:] >= sets[:-1]).all() and sets[0].mean() < 0.5 and sets[-1].all()


@pytest.mark.parametrize("spread_of_units", [0, 2])
def test_one_far_cell_among_500_columns_is_novel(spread_of_units):
    units = np.exp(np.random.RandomState(0).normal(0, spread_of_units, 500))
    X, y = gaussians([15, 15], 0, 500)
    new = gaussians([50, 50], 1, 500)[0] + 50 * np.eye(100, 500, 3)
    assert quick(LowShotClassifier).fit(X * units, y).predict_novel(new * units).all()


def test_a_backbone_that_saw_the_rows_is_noticed():
    X, y = make_classification(600, n_informative=6, n_classes=3, flip_y=0.05, random_state=0)

    def fit(seen):
        trained = skuq.BaselineClassifier(random_state=0).fit(X[seen], y[seen])
        backbone = trained.net_.module_.members[0].backbone
        LowShotClassifier(backbone=backbone, random_state=0).fit(X[:90], y[:90])

    with pytest.warns(UserWarning, match="trained on any of these rows"):
        fit(slice(90))
    with warnings.catch_warnings(action="error"):
        fit(slice(90, None))


def test_networks_gain_weight_where_they_alone_see_the_answer():
    class Product(nn.Module):
        def forward(self, X):
            return 5 * (X[:, :1] * X[:, 1:2] * X[:, 2:3]).sign()

    X = np.random.RandomState(0).normal(size=(400, 10))
    y = X[:, :3].prod(axis=1) > 0
    model = quick(LowShotClassifier, backbone=Product, standardize=False, lr=0.1, max_epochs=20)
    assert model.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.97


def test_a_data_frame_as_people_hold_it():
    rng = np.random.RandomState(0)
    days, colour = rng.randint(700, size=300), rng.choice(["red", "blue"], 300)
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "colour": pd.Categorical(colour),
            "count": pd.array(rng.randint(9, size=300), dtype="Int64"),
            "paid": rng.rand(300) > 0.5,
        }
    )
    y = np.where(colour == "red", 0, 1 + (days > 350))
    for row, column in enumerate(["day", "colour", "count"] * 2):
        table.loc[row, column] = None
    model = quick(LowShotClassifier).fit(table[:80], y[:80])
    assert model.score(table[80:], y[80:]) > 0.9
    assert_allclose(outputs(model, table[3:4]), outputs(model, table)[3:4], atol=1e-9)
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model"), table.iloc[:, ::-1]), outputs(model, table))


def test_thousands_of_columns_and_more_rows_than_the_subset(monkeypatch):
    monkeypatch.setattr("skuq.sample.preparation.MOST_REFERENCE_ROWS", 40)
    X, y = gaussians([150, 30], 0, 1500, gap=8)
    model = quick(LowShotClassifier).fit(X, y)
    assert len(model.committee_.members["kernel"].whole.references) == 40
    assert np.isfinite(model.held_out_scores_).sum() == 180
    new = gaussians([150, 30], 1, 1500, gap=8)
    assert model.score(*new) > 0.98
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model"), new[0]), outputs(model, new[0]))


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
    assert coverage > 0.87 and size < 2
    assert 0.03 < false_alarms < 0.13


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
        assert (model.predict_uncertainty(changed) > model.predict_uncertainty(X)).all()
        assert np.isfinite(outputs(model, changed)).all()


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
    false_alarms = []
    for seed in range(40):
        familiar = stripes(20, seed=100 + seed)[0]
        model = quick(LowShotClassifier, max_epochs=1, random_state=seed).fit(
            *stripes(10, seed=seed)
        )
        false_alarms.append(model.predict_novel(familiar).mean())
        assert model.predict_novel(familiar // 150 * 150 + 50).all()
    assert 0 < np.mean(false_alarms) < 0.06


def test_svhn_is_novel_to_a_cifar_model():
    cifar, svhn = np.load(real_data("cifar10-subset.npz")), np.load(real_data("svhn-subset.npz"))
    X, y = cifar["X_train"], cifar["y_train"]
    train, test = next(PerClassSubsampler(5, random_state=0).split(X, y))
    model = LowShotClassifier(max_epochs=5, random_state=0).fit(X[train], y[train])
    assert ood_auc_score(*map(model.predict_uncertainty, (X[test[::30]], svhn["X"][:150]))) > 0.8


@pytest.mark.parametrize(
    ("per_class", "settings", "steps"),
    [(50, {}, [3] * 34), (50, {"max_epochs": 2}, [2] * 2), (3, {}, [1] * 100)],
)
def test_few_images_train_in_a_hundred_small_steps(per_class, settings, steps):
    model = LowShotClassifier(hidden_layer_sizes=(4,), random_state=0, **settings)
    model.fit(*stripes(per_class, (4, 4)))
    assert model.net_.history[:, "train_batch_count"] == steps
