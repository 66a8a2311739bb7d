"""SNGP, against the exact Gaussian process that its random features approximate."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.gaussian_process.kernels import RBF
from torch import nn

import skuq
from tests.helpers import blobs, quick, stripes


def test_logits_have_the_exact_processes_mean_and_variance():
    X, y = make_blobs(18, centers=3, cluster_std=0.7, random_state=0)
    new = np.r_[X[:6], X[:6] + 2, X[:3] + 50]
    settings = {"n_random_features": 4000, "n_passes": 600, "amplitude": 2, "length_scale": 0.7}
    model = quick(skuq.SNGPClassifier, backbone=nn.Identity(), standardize=False, **settings)
    model.set_params(max_epochs=200).fit(X, y)

    # The 1 is the prior variance of the bias.
    kernel = 2**2 * RBF(0.7 * np.sqrt(X.var(0, ddof=1).sum())) + 1
    known, across = kernel(X), kernel(new, X)
    # At the posterior's mode, the logits are the kernel times their residuals.
    residuals = np.zeros((len(y), 3))
    for _ in range(2000):
        proba = softmax(known @ residuals, axis=1)
        residuals += (np.eye(3)[y] - proba - residuals) / 50
    variances = [
        kernel.diag(new) - np.diag(across @ np.linalg.solve(known + np.diag(1 / each), across.T))
        for each in (proba * (1 - proba)).T
    ]

    with torch.no_grad():
        logits = model.net_.module_.predictor()(torch.tensor(new)).mean(0)
    assert np.abs(across @ residuals).max() > 2
    assert_allclose(logits, across @ residuals, atol=0.2)
    assert_allclose(model.predict_uncertainty(new, "variance"), np.mean(variances, 0), rtol=0.12)
    vacuity = 3 / (3 + np.exp(across @ residuals).sum(1))
    assert_allclose(model.predict_uncertainty(new), vacuity, atol=0.03)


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
