"""Each fast path against a naive version of the same mathematics."""

import copy
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from skorch.callbacks import Callback, ProgressBar
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import skuq
from skuq.base import CrossEntropy, Loss, Network
from skuq.nn import MLP, ConvNet
from skuq.nn.fast import stacking
from skuq.nn.fast.fused import FrozenBlocks
from skuq.nn.fast.scratch import reuse_memory
from skuq.nn.shortcuts import shortcuts
from skuq.training.callbacks import EpochProgress
from skuq.training.devices import thread_limit
from tests.helpers import blobs, outputs, quick, stripes

pytestmark = pytest.mark.usefixtures("torch_seed")


def naive_features(net, images):
    return net.dense(net.blocks(net.mirror(images)))


def scrambled_convnet(shape, lowest_gain):
    net = ConvNet(shape).double()
    for block in net.blocks:
        nn.init.uniform_(block.norm.weight, lowest_gain, 2)
        nn.init.normal_(block.norm.bias)
    return net


@pytest.mark.parametrize("lowest_gain", [0.2, -1])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 32), (2, 27, 47)])
def test_fused_convnet(shape, lowest_gain):
    fast = scrambled_convnet(shape, lowest_gain)
    naive = copy.deepcopy(fast)
    with reuse_memory():
        for n_rows in 3, 2:
            images, weights = torch.randn(n_rows, *shape).double(), torch.randn(n_rows, 256)
            (fast(images) * weights).sum().backward()
            (naive_features(naive, images) * weights).sum().backward()
    assert_close([p.grad for p in fast.parameters()], [p.grad for p in naive.parameters()])
    assert_close(fast.state_dict(), naive.state_dict())
    assert fast.eval()._can_fuse() == (lowest_gain > 0)
    with torch.no_grad():
        expected = naive_features(naive.eval(), images)
        if lowest_gain > 0:
            frozen = FrozenBlocks(list(fast.blocks), fast.size)
            assert_close(fast.dense(frozen(fast.mirror(images))), expected)
        found = shortcuts(fast.float()).feature_function()(images)
        assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_dead_and_constant_channels_cost_no_precision():
    net, images = ConvNet((1, 28, 28), momentum=1.0), torch.randn(8, 1, 28, 28)
    with torch.no_grad():
        for block in net.blocks:
            block.conv.bias[:8], block.conv.bias[8:16], block.conv.weight[8:16] = -20, 1, 0
        net(images)
        found = shortcuts(net.eval()).feature_function()(images)
        assert_close(found, naive_features(net.double(), images.double()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("cls", [skuq.DeepEnsembleClassifier, skuq.DeepEnsembleRegressor])
def test_stacked_members_train_as_separate_ones_do(cls, monkeypatch):
    X, y = blobs(50)
    model = quick(cls, batch_size=16, weight_decay=0.1, max_epochs=10)
    stacked = outputs(model.fit(X, y), X)
    monkeypatch.setattr(stacking, "_stackable_layers", lambda networks: None)
    separate = outputs(model.fit(X, y), X)
    assert_allclose(stacked, separate, atol=1e-5)
    assert not np.array_equal(stacked, separate), "the stack was never used"


class Smoothed(CrossEntropy):
    def forward(self, logits, target):
        return F.cross_entropy(logits, target, label_smoothing=0.5)


class ClassWeighted(Loss):
    """Not a plain mean over rows: each member's batch has its own total weight."""

    def forward(self, logits, target):
        return F.cross_entropy(logits, target, weight=torch.tensor([1.0, 5, 25]))


class Tempered(CrossEntropy):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, logits, target):
        return F.cross_entropy(logits * self.gain, target)


class Squashed(MLP):
    def forward(self, inputs):
        return super().forward(inputs).tanh()


class Flipped(Network):
    def forward(self, inputs):
        return -super().forward(inputs)


def hooked(shape):
    backbone = MLP(shape)
    backbone[1].register_forward_hook(lambda layer, inputs, output: output.sin())
    return backbone


def without_relu(shape):
    backbone = MLP(shape)
    del backbone[2]
    return backbone


def tied(shape):
    backbone = MLP(shape, (4, 4))
    backbone[3].weight = backbone[1].weight
    return backbone


@pytest.mark.parametrize(
    ("hooks", "backbone"),
    [
        *(
            ({"_make_likelihood": lambda self, cls=cls: cls()}, "auto")
            for cls in (Smoothed, ClassWeighted, Tempered)
        ),
        ({"_make_network": lambda self, body, n: Flipped(body, nn.Linear(n, 3))}, "auto"),
        *(({}, factory) for factory in (Squashed, hooked, without_relu, tied)),
        ({}, lambda shape: MLP(shape, [int(torch.randint(5, 500, ()))])),
    ],
)
def test_a_changed_loss_network_or_backbone_is_trained_and_run_as_written(hooks, backbone):
    X, y = blobs(50)
    cls = type("Changed", (skuq.DeepEnsembleClassifier,), hooks)
    model = quick(cls, backbone=backbone, batch_size=16, lr=0.02).fit(X, y)
    # Any callback of the user's own gets the real networks, one after the other.
    plain = quick(cls, backbone=backbone, batch_size=16, lr=0.02, callbacks=[Callback()])
    module = plain.fit(X, y).net_.module_
    inputs = module.scaler(torch.tensor(X)).float()
    expected = torch.stack([member(inputs).softmax(1) for member in module.members]).mean(0)
    assert_allclose(model.predict_proba(X), expected.detach(), atol=1e-5)
    assert all(weight.item() != 1 for weight in model.net_.criterion_.parameters())


@pytest.mark.parametrize("change", ["hook", "dilation", "subclass"])
def test_a_changed_convnet_is_run_as_written(change):
    class Doubled(ConvNet):
        def forward(self, images):
            return 2 * super().forward(images)

    net = (Doubled if change == "subclass" else ConvNet)((1, 28, 28))
    if change == "hook":
        net.blocks[1].relu.register_forward_hook(lambda layer, inputs, output: output.sin())
    if change == "dilation":
        net.blocks[0].conv = nn.Conv2d(1, 64, 3, dilation=2, padding=1)
    images, factor = torch.randn(3, 1, 28, 28), 2 if change == "subclass" else 1
    assert_close(net(images), factor * naive_features(net, images), atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        found = shortcuts(net.eval()).feature_function()(images).float()
        assert_close(found, factor * naive_features(net, images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "shown", [{"callbacks": [EpochProgress()]}, {"callbacks": [ProgressBar()]}, {"verbose": 1}]
)
def test_showing_progress_changes_no_bit(shown):
    X, y = blobs(50)
    silent = quick(skuq.DeepEnsembleClassifier).fit(X, y)
    watched = quick(skuq.DeepEnsembleClassifier, **shown).fit(X, y)
    assert np.array_equal(outputs(watched, X), outputs(silent, X))
    assert watched.net_.history[:, "train_loss"] == silent.net_.history[:, "train_loss"]


def test_workers_side_by_side_change_nothing():
    images, labels = stripes(40, (28, 28))
    model = quick(skuq.LowShotClassifier, max_epochs=1, n_members=2).fit(images[::20], labels[::20])
    with thread_limit(2):
        together = outputs(model, images)
        assert torch.get_num_threads() == 2
    assert_allclose(together, outputs(model, images), atol=1e-4)


class TwoViews(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = ConvNet((1, 28, 28))

    def forward(self, images):
        return self.net(images) + self.net(images.flip(2))


def test_a_convnet_that_runs_twice_in_a_step(monkeypatch):
    model = quick(skuq.BaselineClassifier, backbone=TwoViews, max_epochs=2, lr=1e-5)
    fast = model.fit(*stripes(2, (28, 28))).net_.history[:, "train_loss"]
    monkeypatch.setattr(ConvNet, "_can_fuse", lambda self: False)
    naive = model.fit(*stripes(2, (28, 28))).net_.history[:, "train_loss"]
    assert_allclose(np.diff(fast), np.diff(naive), rtol=0.01)


def test_all_draws_at_once():
    images, labels = stripes(2, (28, 28))
    model = quick(skuq.FlipoutClassifier, max_epochs=1).fit(images, labels)
    module = model.net_.module_
    network = module.members[0]
    features = naive_features(network.backbone, module.scaler(torch.tensor(images)))
    draws = [
        F.linear(features, weight, network.head.bias).softmax(1) for weight in network.head_draws
    ]
    assert_allclose(model.predict_proba(images), torch.stack(draws).mean(0).detach(), atol=1e-5)


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.tied, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(2, 2)
        self.tied.weight = self.layer.weight
        self.norm, self.scale = nn.LayerNorm(4), nn.Parameter(torch.tensor(1.5))
        self.frozen = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        return self.frozen(self.tied(self.norm(self.layer(self.layer(x).relu_()))) * self.scale)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(1, 5, batch_first=True)

    def forward(self, x):
        state = self.cell(x[..., None])[0][:, -1]
        return state if state.abs().max() < 2 else -state


@pytest.mark.parametrize(
    ("backbone", "data"),
    [
        ("auto", blobs(6)),
        ("auto", stripes(2, (28, 28))),
        ("auto", stripes(2, (33, 40, 3))),
        ("auto", stripes(2, (7, 9))),
        (Shared, blobs(6)),
        (Recurrent, blobs(6)),
        (nn.Identity, blobs(6)),
    ],
)
def test_gradient_scores_match_a_loop_over_rows(backbone, data):
    model = quick(skuq.GradientUncertaintyClassifier, backbone=backbone, max_epochs=2).fit(*data)
    network = copy.deepcopy(model.net_.module_.members[0]).double()
    trainable = [p for p in network.parameters() if p.requires_grad]
    expected = []
    for row in model.net_.module_.scaler(torch.tensor(data[0])).double():
        logits = network(row[None])
        loss = F.cross_entropy(logits, logits.argmax(1))
        parts = torch.autograd.grad(loss, trainable, materialize_grads=True)
        g = torch.cat([part.flatten() for part in parts]).numpy()
        expected.append([np.abs(g).sum(), np.linalg.norm(g), -g.min(), g.max(), g.mean(), g.std()])
    for name, values in zip(
        ["l1", "l2", "min", "max", "mean", "std"], np.array(expected).T, strict=True
    ):
        found = model.set_params(aggregation=name).predict_uncertainty(data[0])
        assert_allclose(found, values, rtol=1e-3, atol=1e-8, err_msg=name)
        assert_allclose(model.predict_uncertainty(data[0], f"gradient_{name}"), found)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if torch.is_tensor(result):
            self.size = max(self.size, result.nbytes)
        return result


def test_memory_is_bounded_for_many_rows_and_draws():
    images, labels = stripes(3, (16, 16))
    model = quick(skuq.MCDropoutClassifier, backbone="mlp", n_passes=100).fit(images, labels)
    many = np.resize(images, (50_000, 16, 16))
    with LargestTensor() as largest:
        model.predict_proba(many)
    tracemalloc.start()
    model.predict_proba(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(largest.size, peak) < many.nbytes / 2
