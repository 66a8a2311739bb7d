"""Layers, heads and losses against closed forms."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from skuq.nn import ConvNet, stochastic
from skuq.nn.backbones import Mirror
from skuq.nn.kernel import KernelHead, KernelLoss
from skuq.nn.losses import CrossEntropy, GaussianNLL, VariationalLoss, predicted_variance
from skuq.nn.network import Network

pytestmark = pytest.mark.usefixtures("torch_seed")


@pytest.mark.parametrize("kind", [stochastic.Dropout, stochastic.DropConnect])
@pytest.mark.parametrize("rate", [0, 0.5])
@pytest.mark.parametrize("shape", [(1, 4), (1, 4, 3, 3)])
@torch.no_grad()
def test_dropping_keeps_the_mean_pre_activation(kind, rate, shape):
    plain = nn.Linear(4, 2) if len(shape) == 2 else nn.Conv2d(4, 2, 3, groups=2)
    layer, inputs, rng = kind(plain, rate), torch.randn(shape), np.random.RandomState(0)
    count, tolerance = (2000, 0.06) if rate else (1, 0)
    in_training = torch.stack([layer(inputs) for _ in range(count)])
    drawn = torch.stack(
        [layer.operation(inputs, layer.draw(rng), layer.bias) for _ in range(count)]
    )
    for passes in in_training, drawn:
        assert_close(passes.mean(0), plain(inputs), atol=tolerance, rtol=0)
    assert_close(in_training.std(0, correction=0), drawn.std(0, correction=0), atol=0, rtol=0.1)


@torch.no_grad()
def test_flipout_rows_have_the_gaussians_variance_and_are_uncorrelated():
    layer, row = stochastic.Flipout(nn.Linear(6, 1), 0.3), torch.randn(6)
    passes = torch.stack([layer(row.expand(2, -1))[:, 0] for _ in range(3000)])
    assert passes[:, 0].std().item() == pytest.approx(0.3 * row.norm().item(), rel=0.06)
    assert abs(torch.corrcoef(passes.T)[0, 1]) < 0.08


def test_kl_sums_every_nested_weight_per_training_row():
    def convert(layer):
        return stochastic.Flipout(layer, 0.2)

    nested = nn.Sequential(nn.Sequential(nn.Linear(3, 4), nn.Sequential(nn.Linear(4, 5))))
    network = Network(stochastic.make_stochastic(nested, convert, False), convert(nn.Linear(5, 2)))
    weights = torch.cat(
        [p.flatten() for n, p in network.named_parameters() if n.endswith("weight")]
    )
    target = torch.tensor([0, 1])
    output, loss = VariationalLoss(CrossEntropy(), 0.7, 50).evaluate(
        network, torch.randn(2, 3), target
    )
    assert len(weights) == 12 + 20 + 10
    divergence = kl_divergence(Normal(weights, 0.2), Normal(0, 0.7)).sum()
    assert_close(loss, F.cross_entropy(output, target) + divergence / 50)


def test_duq_kernel_loss_and_penalty():
    head = KernelHead(3, 2, 4, 0.1, None)
    inputs, target = torch.randn(5, 3, requires_grad=True), torch.tensor([0, 1, 1, 0, 1])
    embedded = torch.einsum("cmh,rh->rcm", head.weight.view(2, 4, 3), inputs)
    kernels = torch.exp(-((embedded - head.centroids) ** 2).mean(2) / (2 * 0.1**2))
    slopes = torch.autograd.grad(kernels.sum(), inputs)[0].norm(dim=1)
    expected = F.binary_cross_entropy(kernels, F.one_hot(target).float())
    output, loss = KernelLoss(0.5).evaluate(Network(nn.Identity(), head), inputs, target)
    assert_close(output.exp(), kernels)
    assert_close(loss, expected + 0.5 * ((slopes - 1) ** 2).mean())
    assert KernelLoss(0)(torch.tensor([[-1e4, 0.0]]), target[:1]).isfinite()


def test_running_centroids_reach_the_class_means():
    head, features = KernelHead(3, 2, 4, 0.1, 0.5), torch.randn(6, 3)
    for _ in range(40):
        head.update_centroids(features, torch.eye(2).repeat_interleave(3, dim=0))
    embedded = head.embed(features).detach()
    assert_close(head.centroids, torch.stack([embedded[:3, 0].mean(0), embedded[3:, 1].mean(0)]))


def test_gaussian_nll_is_torchs():
    output, target = torch.randn(7, 2), torch.randn(7)
    expected = F.gaussian_nll_loss(output[:, 0], target, predicted_variance(output))
    assert_close(GaussianNLL()(output, target), expected)


def test_the_convnet_is_the_studys():
    images = torch.rand(2, 1, 28, 28)
    padded = np.pad(images, [(0, 0), (0, 0), (2, 2), (2, 2)], "symmetric")
    assert torch.equal(Mirror((28, 28), 32)(images), torch.tensor(padded))
    shapes = [tuple(p.shape) for p in ConvNet((1, 28, 28)).parameters() if p.ndim > 1]
    assert shapes == [(64, 1, 3, 3), (128, 64, 3, 3), (128, 128, 3, 3), (256, 512)]
