"""What is particular to each classifier, and the defaults' quality."""

import numpy as np
import pytest
import torch
from mapie.classification import SplitConformalClassifier
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import entropy
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import skuq
from skuq.model_selection import PerClassSubsampler
from tests.helpers import CLASSIFIERS, SAMPLERS, blobs, each, outputs, quick, stripes

X, y = blobs()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("size", [5, 10])
@pytest.mark.parametrize("name", ["digits", "wine", "breast_cancer"])
def test_defaults_on_raw_tables_match_a_scaled_mlp(name, size):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    cv = PerClassSubsampler(size, random_state=0)
    peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    ours = cross_val_score(skuq.BaselineClassifier(random_state=0), *data, cv=cv).mean()
    assert ours > cross_val_score(peer, *data, cv=cv).mean() - 0.02


@each(CLASSIFIERS)
def test_one_row_per_class(cls):
    rows = np.unique(y, return_index=True)[1]
    assert cls(random_state=0).fit(X[rows], y[rows]).score(X, y) > 0.8


def test_units_and_offsets_of_columns_do_not_matter():
    moved = X * [1e-6, 1, 1e3, 1e8] + [0, 1e9, -5, 0]
    expected = quick(skuq.BaselineClassifier).fit(X, y).predict_proba(X)
    assert_allclose(
        quick(skuq.BaselineClassifier).fit(moved, y).predict_proba(moved), expected, atol=1e-4
    )


@each([skuq.BaselineClassifier, skuq.LowShotClassifier])
@pytest.mark.parametrize("size", [(2, 2), (7, 12), (28, 28), (25, 70)])
def test_image_layouts_agree(cls, size):
    images, labels = stripes(3, (*size, 3))

    def fitted(images):
        return outputs(quick(cls, max_epochs=1).fit(images, labels), images)

    expected = fitted(images)
    assert_allclose(fitted(images.transpose(0, 3, 1, 2)), expected, atol=1e-5)
    assert_allclose(fitted(images.astype(float)), expected, atol=1e-5)
    assert_allclose(fitted(images[..., :1]), fitted(images[..., 0]), atol=1e-5)


@pytest.mark.parametrize("backbone", ["auto", "mlp"])
def test_images_are_learned_in_few_epochs(backbone):
    model = skuq.BaselineClassifier(backbone=backbone, max_epochs=5, random_state=0)
    assert model.fit(*stripes(4, (28, 28))).score(*stripes(10, (28, 28), seed=1)) == 1


def test_pixels_on_another_scale_are_refused():
    images, labels = stripes()
    for large in images, images.astype(float), images.astype(int), images // 4:
        for fitted, given, advice in (large, large / 255, r"\* 255"), (large / 255, large, "/ 255"):
            with pytest.raises(ValueError, match=advice):
                quick(skuq.BaselineClassifier).fit(fitted, labels).predict(given)


def test_ensemble_is_the_mean_of_members_that_differ():
    model = quick(skuq.DeepEnsembleClassifier).fit(X, y)
    module = model.net_.module_
    inputs = module.scaler(torch.tensor(X)).float()
    draws = softmax([member(inputs).detach() for member in module.members], axis=2)
    expected_entropy = entropy(draws, axis=2).mean(axis=0)
    information = entropy(draws.mean(axis=0), axis=1) - expected_entropy
    assert_allclose(model.predict_proba(X), draws.mean(axis=0), atol=1e-6)
    assert_allclose(model.predict_uncertainty(X, "expected_entropy"), expected_entropy, atol=1e-6)
    assert_allclose(model.predict_uncertainty(X, "mutual_information"), information, atol=1e-6)
    assert len(np.unique(draws[:, 0, 0].round(4))) == 5


@each([cls for cls in SAMPLERS if cls in CLASSIFIERS])
@pytest.mark.parametrize("layers", ["last", "all"])
def test_fixed_draws_match_fresh_noisy_passes(cls, layers):
    model = quick(cls, n_passes=1500, stochastic_layers=layers, max_epochs=20, lr=0.02).fit(X, y)
    network = model.net_.module_.members[0].train()
    inputs = model.net_.module_.scaler(torch.tensor(X[:6])).float()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        draws = np.array([network(inputs).softmax(1).numpy() for _ in range(1500)])
    assert_allclose(model.predict_proba(X[:6]), draws.mean(axis=0), atol=0.03)
    information = entropy(draws.mean(axis=0), axis=1) - entropy(draws, axis=2).mean(axis=0)
    assert_allclose(
        model.predict_uncertainty(X[:6], "mutual_information"), information, rtol=0.2, atol=0.01
    )


@each([cls for cls in SAMPLERS if cls in CLASSIFIERS])
def test_all_layers_of_a_convnet_sample(cls):
    images, labels = stripes(2, (28, 28))
    model = quick(cls, stochastic_layers="all", n_passes=3, max_epochs=1).fit(images, labels)
    network = model.net_.module_.members[0]
    network.head_draws[:] = network.head.weight.detach()
    assert model.predict_uncertainty(images, "mutual_information").min() > 1e-9


def test_a_backbones_own_dropout_does_not_sample():
    backbone = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5))
    model = quick(skuq.MCDropoutClassifier, backbone=backbone, drop_rate=0).fit(X, y)
    assert model.predict_uncertainty(X, "mutual_information").max() < 1e-12


def test_a_factory_gets_the_input_shape_and_frozen_weights_stay():
    frozen = nn.Linear(8, 8).requires_grad_(False)
    model = quick(
        skuq.DeepEnsembleClassifier,
        backbone=lambda shape: nn.Sequential(nn.Linear(*shape, 8), frozen),
    ).fit(X, y)
    first, second = (member.backbone for member in model.net_.module_.members[:2])
    assert torch.equal(first[1].weight, frozen.weight)
    assert (first[0].weight - second[0].weight).abs().max() > 0.1


@pytest.mark.parametrize("options", [{}, {"centroid_momentum": 0.9}, {"gradient_penalty": 0.1}])
def test_duq_far_from_the_data(options):
    model = skuq.DUQClassifier(random_state=0, **options).fit(X, y)
    far = X[:3] * 1e6
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    assert model.predict_uncertainty(far).tolist() == [1, 1, 1]
    assert np.median(model.predict_uncertainty(X)) < 0.5


def test_duq_gradient_penalty_pulls_a_convnets_input_gradient_towards_one():
    images, labels = stripes(2, (28, 28))
    gaps = []
    for weight in 0, 1:
        model = quick(skuq.DUQClassifier, max_epochs=70, gradient_penalty=weight)
        module = model.fit(images, labels).net_.module_
        inputs = module.scaler(torch.tensor(images)).requires_grad_()
        (slopes,) = torch.autograd.grad(module.members[0].train()(inputs).exp().sum(), inputs)
        gaps.append((slopes.flatten(1).norm(dim=1) - 1).square().mean())
    assert gaps[1] < gaps[0] / 4


def test_flipout_prior_pulls_the_weights_in():
    free, held = (
        quick(skuq.FlipoutClassifier, prior_std=std, max_epochs=50, lr=0.01).fit(X, y)
        for std in (None, 0.05)
    )
    norms = [model.net_.module_.members[0].head.weight.norm() for model in (free, held)]
    assert norms[1] < norms[0] / 2


@each([cls for cls in CLASSIFIERS if cls is not skuq.LowShotClassifier])
def test_mapie_wraps_the_classifiers(cls):
    points, labels = datasets.make_blobs(900, centers=3, cluster_std=3, random_state=1)
    model = quick(cls, max_epochs=30, lr=0.01)
    conformal = SplitConformalClassifier(model, confidence_level=0.9, prefit=False)
    proba = clone(model).fit(points[:60], labels[:60]).predict_proba(points)
    threshold = np.sort(proba[np.arange(60, 400), labels[60:400]])[33]
    conformal.fit(points[:60], labels[:60]).conformalize(points[60:400], labels[60:400])
    sets = conformal.predict_set(points[400:])[1][..., 0]
    assert (sets == (proba[400:] >= threshold)).mean() > 0.99
