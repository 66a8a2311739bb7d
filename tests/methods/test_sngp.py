"""SNGP, against the exact Gaussian process that its random features approximate."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_digits, make_blobs
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from torch import nn

import skuq
from skuq.metrics import expected_calibration_error, ood_auc_score
from tests.helpers import blobs, quick, stripes

X, y = make_blobs(18, centers=3, cluster_std=0.7, random_state=0)
NEW = np.r_[X[:6], X[:6] + 2, X[:3] + 50]
# The 1 is the prior variance of the bias.
KERNEL = 2**2 * RBF(0.7 * np.sqrt(X.var(0, ddof=1).sum())) + 1


def head_alone(**parameters):
    settings = {"n_random_features": 4000, "n_passes": 600, "amplitude": 2, "length_scale": 0.7}
    model = quick(skuq.SNGPClassifier, backbone=nn.Identity(), standardize=False, **settings)
    return model.set_params(max_epochs=200, **parameters).fit(X, y)


def exact_mode():
    """Return the training rows' probabilities and the new rows' logits."""
    # At the posterior's mode, the logits are the kernel times their residuals.
    known, residuals = KERNEL(X), np.zeros((len(y), 3))
    for _ in range(2000):
        proba = softmax(known @ residuals, axis=1)
        residuals += (np.eye(3)[y] - proba - residuals) / 50
    return proba, KERNEL(NEW, X) @ residuals


def exact_variance(kernel, noise):
    process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(X, np.zeros(len(X)))
    return process.predict(NEW, return_std=True)[1] ** 2


@torch.no_grad()
def draws_of(model):
    return model.net_.module_.predictor()(torch.tensor(NEW)).numpy()


def test_the_shared_variance_is_a_gaussian_processes_and_shrinks_the_logits():
    model, variance = head_alone(), exact_variance(KERNEL * 2**-2, noise=1)
    draws = draws_of(model)
    assert_allclose(draws.mean(0), exact_mode()[1], atol=0.2)
    assert_allclose(draws.var(0).mean(1), variance, rtol=0.12)
    assert_allclose(model.predict_uncertainty(NEW, "variance"), variance, rtol=0.05)
    logits = draws.mean(0) / np.sqrt(1 + np.pi / 8 * variance[:, None])
    assert_allclose(model.predict_proba(NEW), softmax(logits, axis=1), atol=2e-3)
    assert_allclose(model.predict_uncertainty(NEW), 3 / (3 + np.exp(logits).sum(1)), atol=2e-3)


def test_per_class_logits_have_the_exact_processes_mean_and_variance():
    model, (proba, logits) = head_alone(covariance="per_class"), exact_mode()
    variances = [exact_variance(KERNEL, 1 / each) for each in (proba * (1 - proba)).T]
    assert np.abs(logits).max() > 2
    assert_allclose(draws_of(model).mean(0), logits, atol=0.2)
    assert_allclose(model.predict_uncertainty(NEW, "variance"), np.mean(variances, 0), rtol=0.12)
    assert_allclose(model.predict_uncertainty(NEW), 3 / (3 + np.exp(logits).sum(1)), atol=0.03)


def test_few_digits_give_calibrated_probabilities_and_measures_that_notice_noise():
    images, digits = load_digits(return_X_y=True)
    model = skuq.SNGPClassifier(device="cpu", random_state=0).fit(images[:100], digits[:100])
    proba, familiar = model.predict_with_uncertainty(images[100:], model.measures_)
    assert expected_calibration_error(digits[100:], proba) < 0.15
    noise = np.random.RandomState(0).permutation(images[100:].T).T
    for measure, values in model.predict_with_uncertainty(noise, model.measures_)[1].items():
        assert ood_auc_score(familiar[measure], values) > 0.9, measure


def norms(backbone):
    weights = [each.detach().flatten(1) for each in backbone.parameters() if each.ndim > 1]
    return [float(torch.linalg.matrix_norm(each, 2)) for each in weights]


@pytest.mark.parametrize("data", [blobs(), stripes(2, (28, 28))], ids=["table", "images"])
def test_every_layer_ends_at_its_bound(data):
    model = quick(skuq.SNGPClassifier, norm_bound=0.4, lr=0.01).fit(*data)
    assert_allclose(norms(model.net_.module_.networks[0].backbone), 0.4, rtol=0.03)


@pytest.mark.usefixtures("torch_seed")
def test_pretrained_frozen_and_zero_layers_keep_their_start():
    large, frozen, zero = nn.Linear(4, 4), nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4)
    for layer, norm in (large, 9), (frozen, 20), (zero, 0):
        layer.weight.data = norm * torch.eye(4)
    model = quick(skuq.SNGPClassifier, backbone=nn.Sequential(large, frozen, zero), lr=0.01)
    first, second, third = norms(model.fit(*blobs()).net_.module_.networks[0].backbone)
    assert 8.9 < first < 9.05 and second == 20 and 0 < third < 3
