"""The evidential losses and measures, against numerical integration."""

import numpy as np
import pytest
import torch
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose
from scipy import stats
from torch import nn

import skuq
from skuq.nn.evidential import DirichletLoss, StudentLoss, normal_inverse_gamma
from tests.helpers import blobs, quick

X, y = blobs()


def nodes(low, high, count=200):
    points, weights = leggauss(count)
    return low + (points + 1) * (high - low) / 2, weights * (high - low) / 2


def dirichlet_mean(alpha, function):
    """Integrate over the triangle of three probabilities."""
    points, weights = nodes(0, 1)
    u, v = (each.ravel() for each in np.meshgrid(points, points))
    proba = np.array([u, (1 - u) * v, (1 - u) * (1 - v)])
    areas = np.outer(weights, weights).ravel() * (1 - u)
    return function(proba) @ (stats.dirichlet(alpha).pdf(proba) * areas)


@pytest.mark.parametrize("alpha", [[1.5, 2, 7], [30, 1, 4]])
@pytest.mark.parametrize("risk", ["squared_error", "cross_entropy"])
def test_the_classifiers_loss_and_its_annealing(alpha, risk):
    losses = {
        "squared_error": lambda proba: np.square(proba.T - [0, 0, 1]).sum(1),
        "cross_entropy": lambda proba: -np.log(proba[2]),
    }
    wrong = stats.dirichlet([*alpha[:2], 1])
    divergence = dirichlet_mean(wrong.alpha, lambda proba: wrong.logpdf(proba) - np.log(2))
    loss = DirichletLoss(risk, penalty=0.5, rows_to_anneal=4)
    batch = torch.tensor([alpha] * 2).log(), torch.tensor([2, 2])
    found = [loss.evaluate(nn.Identity(), *batch)[1] for _ in range(3)]
    expected = dirichlet_mean(alpha, losses[risk]) + divergence * np.array([0.25, 0.5, 0.5])
    assert_allclose(found, expected, rtol=1e-4)


@torch.no_grad()
def raw_outputs(model, rows):
    return model.net_.module_(torch.tensor(rows)).double()


def test_the_classifiers_measures():
    model = quick(skuq.EvidentialClassifier, max_epochs=10, lr=0.02).fit(X, y)
    proba, found = model.predict_with_uncertainty(X[:2], model.measures_)
    for row, alpha in enumerate(raw_outputs(model, X[:2]).exp().numpy()):
        mean, entropy = dirichlet_mean(alpha, np.array), dirichlet_mean(alpha, stats.entropy)
        assert_allclose(proba[row], mean, rtol=1e-3)
        assert_allclose(found["expected_entropy"][row], entropy, rtol=1e-3)
        assert_allclose(found["mutual_information"][row], stats.entropy(mean) - entropy, rtol=1e-3)
        assert_allclose(found["vacuity"][row], 3 / alpha.sum(), rtol=1e-5)
    far = model.predict_with_uncertainty(X * 1e6, model.measures_)[1]
    assert all((values >= 0).all() for values in far.values())


def normal_inverse_gamma_mean(parameters, function):
    """Integrate over the logarithm of the variance, and the mean in units of its deviation."""
    centre, count, shape, scale = (float(each) for each in parameters)
    (logs, log_weights), (z, z_weights) = nodes(-8, 14), nodes(-9, 9)
    variance = np.exp(logs)[:, None]
    density = stats.invgamma(shape, scale=scale).pdf(variance) * variance * stats.norm.pdf(z)
    return (
        log_weights
        @ (function(centre + z * np.sqrt(variance / count), variance) * density)
        @ z_weights
    )


@pytest.mark.parametrize("output", [[0.3, 1, -1, 0.5], [-2, -1, 3, 2]])
def test_the_regressors_loss(output):
    output = torch.tensor([output], dtype=torch.float64)
    centre, count, shape, _ = parameters = normal_inverse_gamma(output)
    likelihood = normal_inverse_gamma_mean(
        parameters, lambda mean, variance: stats.norm(mean, np.sqrt(variance)).pdf(1.0)
    )
    expected = -np.log(likelihood) + 0.1 * abs(1 - centre) * (2 * count + shape)
    assert_allclose(StudentLoss(0.1)(output, torch.ones(1)), expected.item(), rtol=1e-6)


def test_the_regressors_deviations():
    model = quick(skuq.EvidentialRegressor, validation_fraction=0, widening=0).fit(X, y)
    parameters = normal_inverse_gamma(raw_outputs(model, X[:1]))
    centre = parameters[0].item()
    parts = {
        "aleatoric": lambda mean, noise: noise,
        "epistemic": lambda mean, _: (mean - centre) ** 2,
    }
    assert_allclose(model.predict(X[:1]), y.mean() + y.std() * centre, rtol=1e-5)
    for name, function in parts.items():
        expected = y.std() * np.sqrt(normal_inverse_gamma_mean(parameters, function))
        assert_allclose(model.predict_uncertainty(X[:1], name), expected, rtol=1e-4)
