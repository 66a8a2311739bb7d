"""scikit-learn's checks and skuq's own contract, over every estimator."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from skorch.callbacks import Callback
from torch import nn

import skuq
from tests.helpers import CLASSIFIERS, ESTIMATORS, SAMPLERS, blobs, each, outputs, quick, stripes

X, y = blobs()


def normalised_backbone():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5))


@each(ESTIMATORS)
def test_scikit_learn_checks(cls):
    estimator = quick(cls, max_epochs=10, lr=0.02)
    estimator_checks.check_estimator(estimator, on_skip=None)
    # That check wants columns in another order refused, and a committee finds them by name.
    with mock.patch("skuq.estimators.base.in_training_order", lambda X, names: X):
        estimator_checks.check_dataframe_column_names_consistency(cls.__name__, estimator)
    tags = get_tags(estimator)
    assert not (tags.non_deterministic or tags.no_validation or tags._skip_test)
    assert not (tags.classifier_tags or tags.regressor_tags).poor_score


@each(ESTIMATORS)
def test_any_container_gives_the_same_fit(cls):
    whole = np.rint(X * 10)
    expected = outputs(quick(cls).fit(whole, y), whole)
    for form in whole.astype(int), whole.astype("f4"), whole.tolist(), pd.DataFrame(whole):
        assert_allclose(outputs(quick(cls).fit(form, y.tolist()), form), expected, atol=1e-9)


@each(CLASSIFIERS)
def test_labels_come_back_and_agree_with_the_probabilities(cls):
    labels = np.array(["pear", "apple", "fig"])[y]
    model = quick(cls, max_epochs=60, lr=0.01).fit(X, labels)
    proba = model.predict_proba(X)
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    assert_array_equal(model.predict(X), model.classes_[proba.argmax(axis=1)])
    assert model.score(X, labels) > 0.9
    assert_allclose(model.predict_uncertainty(X, "max_prob"), 1 - proba.max(axis=1), atol=1e-12)
    entropy = -(proba * np.log(proba + 1e-300)).sum(axis=1)
    assert_allclose(model.predict_uncertainty(X, "entropy"), entropy, atol=1e-12)


@each(ESTIMATORS)
def test_refit_is_fresh_and_the_users_module_is_untouched(cls):
    module = normalised_backbone()
    before = copy.deepcopy(module.state_dict())
    refitted = quick(cls, backbone=module).fit(*blobs(seed=1)).fit(X, y)
    assert_array_equal(outputs(refitted, X), outputs(quick(cls, backbone=module).fit(X, y), X))
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training


@each(ESTIMATORS)
def test_one_row_with_batch_norm_changes_no_buffer(cls):
    model = quick(cls, backbone=normalised_backbone, batch_size=29).fit(X, y)
    before = copy.deepcopy(model.net_.module_.state_dict())
    assert_allclose(outputs(model, X[:1]), outputs(model, X)[:1], rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.net_.module_.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "model",
    [*map(quick, ESTIMATORS), *(quick(cls, stochastic_layers="all") for cls in SAMPLERS)],
    ids=lambda model: f"{type(model).__name__}-{getattr(model, 'stochastic_layers', '')}",
)
def test_a_row_never_depends_on_other_rows_or_the_chunk_size(model):
    expected = outputs(model.fit(X, y), X)
    rows = [7, 7, 0, 29, 3]
    assert_allclose(outputs(model, X[rows]), expected[rows], atol=1e-9)
    with config_context(working_memory=0):
        assert_allclose(outputs(model, X[rows]), expected[rows], atol=1e-9)


@each(ESTIMATORS)
def test_seeds_repeat_and_global_state_is_left_alone(cls):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return joblib.hash(
            (torch.get_rng_state().numpy(), numpy_state, random.getstate(), torch.get_num_threads())
        )

    before = state()
    first, again, other, free = (
        outputs(quick(cls, random_state=seed).fit(X, y), X) for seed in (0, 0, 1, None)
    )
    assert state() == before
    assert_array_equal(first, again)
    assert not np.allclose(first, other) and not np.allclose(first, free)


def test_fits_in_threads_repeat():
    def fit(_):
        return outputs(quick(skuq.MCDropoutClassifier, max_epochs=30).fit(X, y), X)

    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fit, range(3))), [fit(0)] * 3)


@each(ESTIMATORS)
def test_pipeline_search_and_pickle(cls):
    pipeline = make_pipeline(StandardScaler(), quick(cls))
    grid = {f"{cls.__name__.lower()}__lr": [1e-3, 1e-2]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    scaler, inner = search.best_estimator_
    joblib.dump(search, "search.joblib")
    assert_array_equal(
        skuq.predict_uncertainty(joblib.load("search.joblib"), X),
        inner.predict_uncertainty(scaler.transform(X)),
    )


@each(CLASSIFIERS)
def test_calibration_wrapper(cls):
    model = CalibratedClassifierCV(quick(cls, max_epochs=30, lr=0.01), cv=2).fit(X, y)
    assert model.score(X, y) > 0.9


@each(ESTIMATORS)
def test_images_through_parallel_cross_validation(cls):
    images, labels = stripes(per_class=6)
    arguments = {"X": images, "y": labels, "cv": 2, "error_score": "raise"}
    model = quick(cls, max_epochs=1, device="cpu")
    assert_allclose(
        cross_validate(model, n_jobs=2, **arguments)["test_score"],
        cross_validate(model, **arguments)["test_score"],
        rtol=1e-4,
    )


@each(ESTIMATORS)
def test_every_prediction_before_fit_is_refused(cls):
    for name in (name for name in dir(cls) if name.startswith("predict")):
        with pytest.raises(NotFittedError):
            getattr(cls(), name)(X)


@each(ESTIMATORS)
def test_errors_name_their_cause(cls):
    bad = {
        "lr": -1,
        "max_epochs": 0,
        "backbone": "vit",
        "hidden_layer_sizes": (4, 0),
        "device": "tpu",
    }
    for name, value in bad.items():
        with pytest.raises(ValueError, match=name):
            quick(cls, **{name: value}).fit(X, y)
    for lr in 1e4, 1e12:
        with pytest.raises(ValueError, match="diverged"):
            quick(cls, lr=lr, max_epochs=30).fit(X, y)
    with pytest.raises(ValueError, match="needs images"):
        quick(cls, backbone="convnet").fit(X, y)
    with pytest.raises(ValueError, match=r"backbone failed .* \(2, 4\)"):
        quick(cls, backbone=nn.Linear(5, 3)).fit(X, y)
    model = quick(cls).fit(X, y)
    with pytest.raises(ValueError, match="no measure 'doubt'"):
        model.predict_uncertainty(X, "doubt")
    with pytest.raises(ValueError, match=r"rows of shape \(4,\)"):
        model.predict(X.reshape(-1, 4, 1))


@each(ESTIMATORS)
@pytest.mark.parametrize("hook", ["on_batch_end", "on_epoch_end"])
def test_ctrl_c_stops_the_fit_and_leaves_no_model(cls, hook):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    model = quick(cls).fit(X, y)
    model.set_params(callbacks=[type("CtrlC", (Callback,), {hook: interrupt})()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@each(CLASSIFIERS)
def test_higher_means_less_sure_between_the_classes(cls):
    points = np.array([[-2.0, 0], [2, 0]]).repeat(10, axis=0) + blobs(20, 2)[0] / 50
    model = clone(quick(cls, max_epochs=80, lr=0.01)).fit(points, np.repeat([0, 1], 10))
    line = np.linspace(points[0], points[-1], 201)
    boundary = model.predict_proba(line).max(axis=1).argmin()
    for measure in set(model.measures_) - {"gradient_mean"}:
        values = model.predict_uncertainty(line, measure)
        assert values[boundary] > values[[0, -1]].max(), measure


@each(ESTIMATORS)
def test_a_wild_cell_does_not_erase_its_column(cls):
    rows = np.random.RandomState(0).normal(size=(260, 4))
    target = rows[:, 0] > 0 if is_classifier(cls()) else rows[:, 0]
    wild = rows[:60].copy()
    wild[[3, 4], 0] = 99999, -9999
    model = quick(cls, max_epochs=60, lr=0.01)
    clean, spoiled = (
        model.fit(each, target[:60]).score(rows[60:], target[60:]) for each in (rows[:60], wild)
    )
    assert spoiled > clean - 0.07 and spoiled > 0.85


@each([skuq.BaselineClassifier, skuq.LowShotClassifier])
def test_huge_cells_that_mark_a_rare_class_are_no_errors(cls):
    rows, is_rare = np.random.RandomState(0).normal(size=(200, 3)), np.arange(200) % 20 == 0
    rows[is_rare, 0] = np.linspace(5000, 6000, 10)
    model = quick(cls, max_epochs=60, lr=0.01).fit(rows[::2][:50], is_rare[::2][:50])
    assert_array_equal(model.predict(rows[100:]), is_rare[100:])
