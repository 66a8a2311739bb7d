"""The last-layer Laplace approximation, against Hessians from autograd."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.datasets import load_digits, make_blobs
from torch.autograd.functional import hessian, jacobian

import skuq
from skuq.nn import curvature
from tests.helpers import quick

X, y = make_blobs(45, n_features=4, centers=3, cluster_std=4, random_state=0)
pytestmark = pytest.mark.usefixtures("torch_seed")


@torch.no_grad()
def last_layer(model, rows):
    """Return the head's input with a 1 for the bias, and its weights."""
    module = model.net_.module_
    (network,) = module.networks
    hidden = network.backbone(module.scaler(torch.tensor(rows)).float())
    weights = torch.column_stack([network.head.weight, network.head.bias])
    return F.pad(hidden, (0, 1), value=1.0).double(), weights.double()


def posterior_loss(features, labels, precision):
    def loss(flat):
        logits = features @ flat.view(-1, features.shape[1]).T
        return F.cross_entropy(logits, labels, reduction="sum") + precision * flat @ flat / 2

    return loss


def assert_whitens(draws, mean, precision):
    white = (draws.flatten(1).double() - mean) @ torch.linalg.cholesky(precision)
    assert_allclose(white.mean(0), 0, atol=1e-4)
    assert_allclose(white.T.cov(), np.eye(len(mean)), atol=0.05)


@pytest.mark.parametrize("n_rows", [8, 45], ids=["fewer rows than features", "more"])
def test_draws_have_the_mode_and_the_inverse_hessian(n_rows):
    model = quick(skuq.LaplaceClassifier, link="sampling", n_passes=40_000, max_epochs=30, lr=0.02)
    features, weights = last_layer(model.fit(X[:n_rows], y[:n_rows]), X[:n_rows])
    loss = posterior_loss(features, torch.tensor(y[:n_rows]), model.prior_precision_)
    assert jacobian(loss, weights.flatten()).abs().max() < 1e-3
    draws = model.net_.module_.networks[0].head_draws
    assert_whitens(draws, weights.flatten(), hessian(loss, weights.flatten()))
    expected = (draws.double() @ last_layer(model, X[:3])[0].T).softmax(1).mean(0).T
    assert_allclose(model.predict_proba(X[:3]), expected, atol=1e-5)


def probit_link(features, weights, precision_matrix):
    n_classes, width = weights.shape
    covariance = precision_matrix.inverse().view(n_classes, width, n_classes, width)
    variance = torch.einsum("ni,cicj,nj->nc", features, covariance, features)
    return (features @ weights.T / (1 + np.pi / 8 * variance).sqrt()).softmax(1)


@pytest.mark.parametrize("n_rows", [8, 45], ids=["fewer rows than features", "more"])
def test_probabilities_are_the_probit_link_of_the_inverse_hessian(n_rows):
    model = quick(skuq.LaplaceClassifier, max_epochs=30, lr=0.02).fit(X[:n_rows], y[:n_rows])
    features, weights = last_layer(model, X[:n_rows])
    loss = posterior_loss(features, torch.tensor(y[:n_rows]), model.prior_precision_)
    new = last_layer(model, X * 2)[0]
    proba, found = model.predict_with_uncertainty(X * 2, model.measures_)
    assert_allclose(proba, probit_link(new, weights, hessian(loss, weights.flatten())), atol=1e-5)

    draws = (model.net_.module_.networks[0].head_draws.double() @ new.T).softmax(1)
    disagreement = entropy(draws.mean(0)) - entropy(draws, axis=1).mean(0)
    assert_allclose(found["mutual_information"], disagreement, atol=1e-5)
    assert_allclose(found["mutual_information"] + found["expected_entropy"], entropy(proba.T))


@pytest.mark.parametrize("kind", ["full", "kronecker"])
@pytest.mark.parametrize("precision", [1e-3, 0.1, "auto"])
def test_no_prior_leaves_the_classifier_much_below_its_mode(kind, precision):
    images, digits = load_digits(return_X_y=True)
    settings = {"hidden_layer_sizes": 64, "max_epochs": 30, "lr": 0.01}
    model = quick(skuq.LaplaceClassifier, hessian=kind, prior_precision=precision, **settings)
    features, weights = last_layer(model.fit(images[:50], digits[:50]), images[50:])
    of_the_mode = np.mean((features @ weights.T).argmax(1).numpy() == digits[50:])
    assert model.score(images[50:], digits[50:]) > of_the_mode - 0.02 > 0.65


def test_the_classifiers_precision_maximises_the_marginal_likelihood():
    model = quick(skuq.LaplaceClassifier, max_epochs=30, lr=0.02).fit(X, y)
    features, weights = last_layer(model, X)

    def log_evidence(precision):
        loss, flat = posterior_loss(features, torch.tensor(y), precision), weights.flatten()
        return len(flat) * np.log(precision) / 2 - loss(flat) - hessian(loss, flat).logdet() / 2

    assert np.argmax([log_evidence(model.prior_precision_ * by) for by in (0.95, 1, 1.05)]) == 1


def test_the_kronecker_product_is_exact_where_all_rows_have_one_curvature():
    features, weights = torch.randn(7, 4).double(), torch.zeros(3, 4).double()
    features[:, -1], weights[:, -1] = 1, torch.tensor([0, 1, 2])
    span = curvature.feature_span(features)
    found = curvature.kronecker_curvature(features @ span, (features @ weights.T).softmax(1))
    exact = hessian(posterior_loss(features, torch.tensor(y[:7]), 0.3), weights.flatten())
    draws = curvature.draw_weights(weights, span, found, 0.3, 40_000)
    assert_whitens(draws, weights.flatten(), exact)
    new = torch.randn(5, 4).double()
    blocks = exact.inverse().view(3, 4, 3, 4)
    variance = curvature.output_variance(span, found, 0.3).function(new)(new)
    assert_allclose(variance, torch.einsum("ni,cicj,nj->nc", new, blocks, new))


def test_many_classes_and_features_take_the_kronecker_product():
    rows, labels = make_blobs(120, n_features=10, centers=40, random_state=0)
    auto, kronecker = (
        quick(skuq.LaplaceClassifier, hidden_layer_sizes=40, hessian=kind, prior_precision=0.01)
        .fit(rows, labels)
        .predict_proba(rows)
        for kind in ("auto", "kronecker")
    )
    assert_allclose(auto, kronecker)


@pytest.mark.parametrize("loss", ["nll", "mse"])
def test_the_regressor_is_bayesian_linear_regression_on_the_features(loss):
    target = X[:, 0] + np.random.RandomState(0).normal(size=len(X))
    settings = {"loss": loss, "validation_fraction": 0, "widening": 0, "max_epochs": 60, "lr": 0.02}
    model = quick(skuq.LaplaceRegressor, **settings).fit(X, target)
    plain = quick(skuq.BaselineRegressor, **settings).fit(X, target)
    noise = torch.tensor(plain.predict_uncertainty(X, "aleatoric") / target.std()) ** 2
    z = torch.tensor((target - target.mean()) / target.std())
    features, new = last_layer(plain, X)[0], last_layer(plain, X * 3)[0]

    def surprise(weights):
        misfit = ((features @ weights - z) ** 2 / noise).sum()
        return (misfit + model.prior_precision_ * weights @ weights) / 2

    origin = torch.zeros(features.shape[1]).double()
    covariance = hessian(surprise, origin).inverse()
    mean = new @ covariance @ -jacobian(surprise, origin)
    assert_allclose(model.predict(X * 3), mean * target.std() + target.mean(), atol=1e-3)
    std = (new @ covariance @ new.T).diag().sqrt() * target.std()
    assert_allclose(model.predict_uncertainty(X * 3, "epistemic"), std, rtol=1e-3)

    def log_evidence(precision):
        prior = features @ features.T / precision + noise.diag()
        return torch.distributions.MultivariateNormal(0 * z, prior).log_prob(z)

    assert np.argmax([log_evidence(model.prior_precision_ * by) for by in (0.95, 1, 1.05)]) == 1
