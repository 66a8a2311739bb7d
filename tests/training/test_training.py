"""Batches, batch normalisation's statistics, and skorch's callbacks."""

import numpy as np
import pytest
import skorch
import torch
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch import callbacks
from torch import nn

import skuq
from skuq.training.augmentation import random_shift
from skuq.training.batching import Batches, TrainingRows
from tests.helpers import ESTIMATORS, blobs, each, quick

X, y = blobs()
KINDS = [skuq.BaselineClassifier, skuq.DeepEnsembleClassifier, skuq.LowShotClassifier]
pytestmark = pytest.mark.usefixtures("torch_seed")


def test_each_member_sees_every_row_in_an_order_of_its_own():
    rows = torch.arange(17)
    batches = [y.view(3, -1) for _, y in Batches(TrainingRows(rows, rows, rows.expand(3, -1)), 8)]
    orders = torch.cat(batches, dim=1)
    assert [batch.shape[1] for batch in batches] == [8, 9]
    assert torch.equal(orders.sort().values, rows.expand(3, -1))
    assert len(orders.unique(dim=0)) == 3


def test_batch_norm_statistics_fit_the_final_weights():
    backbone = nn.Sequential(nn.Linear(4, 6), nn.Dropout(0.5), nn.BatchNorm1d(6, momentum=0.01))
    module = quick(skuq.DeepEnsembleClassifier, backbone=backbone, lr=0.1).fit(X, y).net_.module_
    for member in module.members:
        hidden = member.backbone[0](module.scaler(torch.tensor(X)).float())
        torch.testing.assert_close(member.backbone[2].running_mean, hidden.mean(0))
        torch.testing.assert_close(member.backbone[2].running_var, hidden.var(0))


def test_training_is_plain_adam():
    model = quick(skuq.BaselineClassifier, max_epochs=1, lr=1e-30, standardize=False).fit(X, y)
    network = model.net_.module_.members[0]
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=0.1)
    losses = []
    for _ in range(8):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(torch.tensor(X).float()), torch.tensor(y))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    model.set_params(max_epochs=8, lr=0.01, weight_decay=0.1).fit(X, y)
    assert isinstance(model.net_, skorch.NeuralNet)
    assert model.net_.history[:, "train_loss"] == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [
        (torch.optim.SGD, {"momentum": 0.9}),
        (torch.optim.AdamW, {}),
        (torch.optim.Adafactor, {}),
        (torch.optim.LBFGS, {"max_iter": 2}),
    ],
)
def test_any_optimizer_takes_the_steps_that_it_takes_in_torch(optimizer, settings):
    given = {f"optimizer__{name}": value for name, value in settings.items()}
    model = quick(skuq.BaselineClassifier, optimizer=optimizer, standardize=False, **given)
    network = clone(model).set_params(lr=1e-30).fit(X, y).net_.module_.members[0]
    plain, inputs = optimizer(network.parameters(), lr=0.05, **settings), torch.tensor(X).float()

    def closure():
        plain.zero_grad()
        (loss := nn.functional.cross_entropy(network(inputs), torch.tensor(y))).backward()
        return loss

    for _ in range(model.max_epochs):
        plain.step(closure)
    skuq.save(clone(model).set_params(lr=0.05).fit(X, y), "model")
    loaded = skuq.load("model")
    assert loaded.predict_proba(X) == pytest.approx(network(inputs).softmax(1).detach(), abs=1e-4)
    assert loaded.get_params() == model.get_params() | {"lr": 0.05}


def test_a_search_reaches_the_optimizers_settings():
    model = quick(skuq.BaselineRegressor, optimizer=torch.optim.SGD, lr=0.01)
    search = GridSearchCV(model, {"optimizer__momentum": [0, 0.9]}, cv=2).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    with pytest.raises(TypeError, match="momentun"):
        model.set_params(optimizer__momentun=0.9).fit(X, y)


@each([cls for cls in ESTIMATORS if hasattr(cls, "predict_draws")])
def test_the_draws_make_up_the_prediction_and_its_uncertainty(cls):
    settings = {"link": "sampling", "covariance": "per_class", "widening": 0}
    model = quick(cls, **{key: settings[key] for key in settings.keys() & cls().get_params()})
    draws = model.fit(X, y).predict_draws(X)
    assert draws.shape[:2] == (len(X), getattr(model, "n_passes", getattr(model, "n_members", 1)))
    prediction, found = model.predict_with_uncertainty(X, model.measures_)
    assert draws.mean(axis=1) == pytest.approx(prediction)
    if draws.shape[1] > 1 and draws.ndim == 2:
        assert draws.std(axis=1) == pytest.approx(found["epistemic"])
    elif draws.shape[1] > 1:
        assert entropy(draws, axis=2).mean(axis=1) == pytest.approx(found["expected_entropy"])


def test_the_probit_link_has_the_draws_of_sampling():
    links = "probit", "sampling"
    models = [quick(skuq.LaplaceClassifier, link=link).fit(X, y) for link in links]
    assert models[0].predict_draws(X) == pytest.approx(models[1].predict_draws(X))


@each(KINDS)
def test_early_stopping_is_not_ctrl_c(cls):
    stop = callbacks.EarlyStopping("train_loss", patience=2, threshold=0.9, load_best=True)
    model = quick(cls, max_epochs=50, callbacks=[stop]).fit(X, y)
    assert len(model.net_.history) == 3
    assert model.predict(X).shape == y.shape


@each(KINDS)
@pytest.mark.parametrize("caching", [True, False])
def test_scoring_scheduling_clipping_and_checkpoints(cls, caching, tmp_path):
    chosen = [
        callbacks.EpochScoring("accuracy", on_train=True, use_caching=caching),
        ("schedule", callbacks.LRScheduler("StepLR", step_size=10, gamma=0.5)),
        callbacks.GradientNormClipping(10),
        callbacks.Checkpoint(monitor="train_loss_best", f_optimizer=None),
    ]
    history = quick(cls, max_epochs=20, lr=0.02, callbacks=chosen).fit(X, y).net_.history
    assert history[-1, "accuracy"] > 0.9
    assert history[-1, "event_lr"] == pytest.approx(0.01)
    assert (tmp_path / "params.pt").exists()


@pytest.mark.parametrize(
    ("callback", "advice"),
    [
        (callbacks.EarlyStopping(), "monitor='train_loss'"),
        (callbacks.Checkpoint(), "monitor='train_loss_best'"),
        (callbacks.EarlyStopping("valid_acc"), "'valid_acc', which no earlier callback records"),
        (callbacks.Checkpoint("acc_best"), "'acc_best', which no earlier callback records"),
        (callbacks.LRScheduler("ReduceLROnPlateau", monitor="f1"), "'f1' was not found"),
        (callbacks.EpochScoring("accuracy"), "on_train=True"),
        (callbacks.BatchScoring("accuracy"), "on_train=True"),
    ],
)
def test_a_callback_that_waits_for_what_never_comes_gets_advice(callback, advice):
    with pytest.raises(ValueError, match=advice):
        quick(skuq.BaselineClassifier, callbacks=[callback]).fit(X, y)


class Logger(callbacks.Callback):
    def __init__(self, file):
        self.file = file

    def on_epoch_end(self, net, **kwargs):
        self.last_loss_ = net.history[-1, "train_loss"]
        print(self.last_loss_, file=self.file)


def test_a_fit_leaves_nothing_in_the_users_callbacks(tmp_path):
    schedule = callbacks.LRScheduler("StepLR", step_size=2)
    stop = callbacks.EarlyStopping("train_loss", load_best=True)
    with (tmp_path / "log").open("w") as file:
        given = [schedule, ("stop", stop), Logger(file)]
        before = [dict(vars(one)) for one in (schedule, stop, given[2])]
        quick(skuq.BaselineClassifier, callbacks=given).fit(X, y)
    assert [vars(one) for one in (schedule, stop, given[2])] == before
    assert len((tmp_path / "log").read_text().split()) == 5


def test_only_verbose_prints(capsys):
    quick(skuq.BaselineClassifier).fit(X, y)
    assert capsys.readouterr().out == ""
    quick(skuq.BaselineClassifier, verbose=1).fit(X, y)
    assert "train_loss" in capsys.readouterr().out


def test_random_shift_moves_whole_images_within_reach():
    images = torch.zeros(300, 11, 21, 3, dtype=torch.uint8)
    images[:, 5, 10] = 1
    found = random_shift(images, 0.1).nonzero().numpy()
    assert len(found) == 900
    assert np.unique(found[:, 1]).tolist() == [4, 5, 6]
    assert np.unique(found[:, 2]).tolist() == [8, 9, 10, 11, 12]
