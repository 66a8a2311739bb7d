"""SWAG, against the weights that its training really passed through."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import skuq
from skuq.nn.averaging import WeightMoments
from skuq.training.net import Net
from tests.helpers import blobs, each, quick, stripes

X, y = blobs()


def swags_covariance(iterates, rank):
    running_means = iterates.cumsum(0) / np.arange(1, len(iterates) + 1)[:, None]
    deviations = (iterates - running_means)[-rank:]
    return (np.diag(iterates.var(0)) + deviations.T @ deviations / (rank - 1)) / 2


@each([skuq.SWAGClassifier, skuq.SWAGRegressor])
def test_draws_have_the_moments_of_the_stored_iterates(cls, monkeypatch):
    iterates, run_single_epoch = [], Net.run_single_epoch

    def run_and_store(net, iterator, **arguments):
        run_single_epoch(net, iterator, **arguments)
        if iterator is not None and net.batch_size == 4:
            iterates.append(parameters_to_vector(net.module_.parameters()).detach().double())

    monkeypatch.setattr(Net, "run_single_epoch", run_and_store)
    model = quick(cls, backbone=nn.Tanh(), n_passes=3000, rank=4, swag_epochs=9, swag_batch_size=4)
    if cls is skuq.SWAGRegressor:
        model.set_params(validation_fraction=0)
    (network,) = model.set_params(swag_lr=0.05).fit(X, y).net_.module_.networks
    stored = np.array(iterates)
    assert len(stored) == 9
    assert_allclose(parameters_to_vector(network.parameters()).detach(), stored.mean(0), atol=1e-5)
    assert_allclose(network.draws.mean(0), stored.mean(0), atol=1e-5)
    expected = swags_covariance(stored, rank=4)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(network.draws.T.cov().numpy() / scale, expected / scale, atol=0.12)


@pytest.mark.usefixtures("torch_seed")
def test_a_small_spread_of_large_weights_is_not_lost_to_rounding():
    iterates, moments = 100 + torch.randn(30, 5) / 100, WeightMoments(torch.zeros(5), rank=10)
    for weights in iterates:
        moments.add(weights)
    expected = swags_covariance(iterates.double().numpy(), rank=10)
    assert_allclose(moments.draw(100_000).T.cov(), expected, atol=0.02 * expected.max())


@pytest.mark.parametrize(
    ("backbone", "data", "lr"),
    [
        (nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU()), (X, y), 0.02),
        ("convnet", stripes(3, (28, 28)), 0.001),
    ],
    ids=["own", "convnet"],
)
def test_each_draw_predicts_with_its_own_batch_statistics(backbone, data, lr):
    model = quick(skuq.SWAGClassifier, backbone=backbone, max_epochs=1, swag_lr=lr).fit(*data)
    module = model.net_.module_
    network, inputs = (
        copy.deepcopy(module.networks[0]),
        module.scaler(torch.tensor(data[0])).float(),
    )
    expected = []
    with torch.no_grad():
        for draw in network.draws:
            vector_to_parameters(draw, network.parameters())
            torch.optim.swa_utils.update_bn([inputs], network)
            expected.append(network.eval()(inputs))
        found = module.predictor()(torch.tensor(data[0]))
    assert (expected[0] - expected[1]).abs().max() > 0.05
    assert_allclose(found, torch.stack(expected), rtol=1e-3, atol=1e-3)


def test_frozen_weights_are_neither_drawn_nor_stored():
    backbone = nn.Linear(4, 50).requires_grad_(False)
    (network,) = quick(skuq.SWAGClassifier, backbone=backbone).fit(X, y).net_.module_.networks
    assert network.draws.shape == (4, 51 * 3)
    assert torch.equal(network.backbone.weight, backbone.weight)
