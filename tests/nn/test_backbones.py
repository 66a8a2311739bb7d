"""A user's backbone is run as written, or refused with the cause."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn.utils import prune

import skuq
from skuq.nn import MLP
from tests.helpers import blobs, each, outputs, quick, stripes

X, y = blobs()
SAMPLERS = [skuq.MCDropoutClassifier, skuq.MCDropConnectClassifier, skuq.FlipoutClassifier]
KINDS = [skuq.BaselineClassifier, skuq.LowShotClassifier, skuq.DeepEnsembleRegressor]
pytestmark = pytest.mark.usefixtures("torch_seed")


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(4, 6), function

    def forward(self, x):
        return self.function(self.layer(x))


class NoiseThatStartsAtZero(nn.Module):
    def __init__(self):
        super().__init__()
        self.spread = nn.Parameter(torch.zeros(4))

    def forward(self, x):
        return x + self.spread * torch.randn_like(x)


def transformer(batch_first=True):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=batch_first)
    return nn.Sequential(nn.Unflatten(1, (4, 1)), nn.Linear(1, 8), layer)


def pruned():
    return prune.l1_unstructured(nn.Linear(4, 6), "weight", 0.5)


@each(KINDS)
@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        (lambda: Then(nn.Softmax(1)), "ends in a softmax"),
        (lambda: Then(lambda x: x.exp() / x.exp().sum(1, keepdim=True)), "ends in a softmax"),
        (lambda: Then(F.dropout), "stays random"),
        (lambda: Then(lambda x: x + np.random.default_rng().normal()), "stays random"),
        (NoiseThatStartsAtZero, "stays random"),
        (lambda: Then(nn.BatchNorm1d(6, track_running_stats=False)), "other rows in its batch"),
        (lambda: Then(lambda x: x.cumsum(0)), "other rows in its batch"),
        (lambda: transformer(batch_first=False), "batch_first=True"),
        (pruned, "cannot be copied"),
    ],
)
def test_a_backbone_that_would_mislead_is_refused(cls, backbone, cause):
    with pytest.raises(ValueError, match=cause):
        quick(cls, backbone=backbone).fit(X, y)


def test_rows_of_shares_are_no_softmax():
    model = quick(skuq.BaselineClassifier, backbone=nn.Identity, standardize=False)
    assert model.set_params(lr=0.5).fit(np.eye(3)[y], y).score(np.eye(3)[y], y) == 1


@each(SAMPLERS)
def test_a_transformers_layers_are_sampled(cls):
    model = quick(cls, backbone=transformer, stochastic_layers="all", n_passes=4).fit(X, y)
    network = model.net_.module_.members[0]
    # With one draw of the head and a fixed first layer, only the encoder can tell draws apart.
    network.head_draws[:] = network.head_draws[0].clone()
    first = network.backbone[1]
    network.backbone[1] = nn.Linear(1, 8)
    network.backbone[1].weight, network.backbone[1].bias = first.weight, first.bias
    assert model.predict_uncertainty(X, "mutual_information").min() > 1e-7


def test_a_sampled_layer_keeps_its_hooks():
    backbone = MLP((4,), (6,))
    backbone[1].register_forward_hook(lambda layer, inputs, output: output * 0 + 1)
    model = quick(skuq.FlipoutClassifier, backbone=backbone, stochastic_layers="all").fit(X, y)
    assert np.ptp(model.predict_proba(X), axis=0).max() < 1e-12


def test_a_hook_on_a_weights_gradient_is_kept():
    backbone = MLP((4,), (6,))
    backbone[1].weight.register_hook(torch.zeros_like)
    trained = quick(skuq.BaselineClassifier, backbone=backbone).fit(X, y).net_.module_.members[0]
    assert torch.equal(trained.backbone[1].weight, backbone[1].weight)
    assert not torch.equal(trained.backbone[1].bias, backbone[1].bias)


def test_a_hook_on_all_modules_is_not_skipped():
    def silence(layer, inputs, output):
        return output * 0 if isinstance(layer, nn.ReLU) else None

    with nn.modules.module.register_module_forward_hook(silence):
        model = quick(skuq.BaselineClassifier, max_epochs=50, lr=0.05).fit(X, y)
    assert model.net_.history[-1, "train_loss"] > np.log(3) - 1e-3


class Doubling(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.layer, self.in_place = nn.Linear(64, 6), in_place

    def forward(self, x):
        return self.layer((x.mul_(2) if self.in_place else x * 2).flatten(1))


@pytest.mark.parametrize(
    "model",
    [
        quick(skuq.DeepEnsembleClassifier),
        quick(skuq.FlipoutClassifier, stochastic_layers="all"),
        quick(skuq.GradientUncertaintyClassifier),
        quick(skuq.DUQClassifier, gradient_penalty=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_backbone_may_change_its_input_in_place(model):
    images, labels = stripes()
    expected = outputs(
        model.set_params(backbone=lambda: Doubling(False)).fit(images, labels), images
    )
    model.set_params(backbone=lambda: Doubling(True)).fit(images, labels)
    assert_array_equal(outputs(model, images), expected)


class FrozenNorm(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[1].eval()
        return self


def test_statistics_that_a_backbone_holds_fixed_are_kept():
    backbone = FrozenNorm(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.BatchNorm1d(6))
    backbone[1].running_mean.fill_(3)
    model = quick(skuq.BaselineClassifier, backbone=backbone).fit(X, y)
    _, frozen, free = model.net_.module_.members[0].backbone
    assert frozen.running_mean.tolist() == [3] * 6
    assert free.running_mean.max() < -2


class Recurrent(nn.Module):
    """Refuses what cuDNN refuses: a backward pass in evaluation mode, and a second derivative."""

    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(1, 5, 2, batch_first=True, dropout=0.5)

    def forward(self, x):
        if torch.is_grad_enabled() and torch.backends.cudnn.enabled:
            assert self.cell.training
            assert not x.requires_grad
        return self.cell(x[..., None])[0][:, -1]


@pytest.mark.parametrize("backbone", [Recurrent, transformer])
def test_recurrent_and_attention_layers_have_gradients(backbone):
    model = quick(skuq.GradientUncertaintyClassifier, backbone=backbone).fit(X, y)
    proba, found = model.predict_with_uncertainty(X[:3])
    assert_allclose(proba, model.predict_proba(X[:3]), atol=1e-6)
    assert_array_equal(found["auto"], model.predict_uncertainty(X[:3]))
    losses = [
        quick(skuq.DUQClassifier, backbone=backbone, gradient_penalty=penalty)
        .fit(X, y)
        .net_.history[0, "train_loss"]
        for penalty in (0, 1)
    ]
    assert losses[0] < losses[1]
    assert torch.backends.cudnn.enabled
