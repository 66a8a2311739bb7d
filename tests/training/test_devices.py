"""The choice of a device, and pickles."""

import multiprocessing
import pickle

import pytest
import torch
from skorch.callbacks import LRScheduler

import skuq
from skuq._utils.notes import Note
from skuq.nn.backbones import AveragePool
from skuq.training.devices import resolve_device, usable_gpus
from tests.helpers import ESTIMATORS, blobs, each, quick


def networks_of(model):
    return model.committee_.members["networks"] if hasattr(model, "committee_") else model


@each(ESTIMATORS)
def test_a_pickle_holds_tensors_only_where_skorch_can_move_them(cls):
    model = quick(cls, callbacks=[LRScheduler("StepLR", step_size=2)]).fit(*blobs())
    networks_of(model).net_ = state = model.net_.__getstate__()
    assert b"torch.storage" in state.pop("__cuda_dependent_attributes__")
    assert b"torch.storage" not in pickle.dumps(model)


def test_losses_are_not_read_on_every_step(monkeypatch):
    reads, item, tolist = [], torch.Tensor.item, torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "item", lambda self: reads.append(1) or item(self))
    monkeypatch.setattr(torch.Tensor, "tolist", lambda self: reads.append(1) or tolist(self))
    model = quick(skuq.DeepEnsembleClassifier, max_epochs=200).fit(*blobs())
    assert 0 < len(reads) < 10
    assert model.net_.optimizer_.defaults["fused"]


def test_pooling_by_products_is_torchs_pooling():
    images, pool = torch.randn(2, 3, 7, 10), AveragePool((4, 3))
    torch.testing.assert_close(pool.by_products(images), pool(images))


@pytest.fixture
def install(monkeypatch):
    """Pretend to have GPUs of these compute capabilities, and a torch built for others."""

    def install(*gpus, built="sm_75 sm_80 sm_90a compute_120"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)

    return install


def test_workers_are_spread_over_the_gpus_that_work(install, monkeypatch):
    install((6, 1), (8, 0), (8, 9))
    chosen = [resolve_device("auto").index]
    for number in 1, 2, 3:
        monkeypatch.setattr(multiprocessing.current_process(), "name", f"LokyProcess-{number}")
        chosen.append(resolve_device("auto").index)
    assert chosen == [1, 2, 1, 2]
    with pytest.raises(ValueError, match="finds 3 CUDA devices"):
        resolve_device("cuda:3")


def test_which_gpus_a_build_has_kernels_for(install):
    install((7, 0), (7, 5), (8, 6), (9, 0), (10, 0), (12, 1), (13, 0))
    assert usable_gpus() == [1, 2, 3, 5, 6]
    install((9, 4), built="gfx90a gfx942")
    assert usable_gpus() == [0]


def test_a_gpu_without_kernels_is_passed_over_with_a_note(install):
    install((6, 1))
    with pytest.warns(Note, match=r"The CPU is used.*compute capability is 6\.1"):
        assert resolve_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="no kernels for GPU 0"):
        resolve_device("cuda")
