"""Whatever a program has set in torch, skuq gives the same result and leaves it set."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import backends, nn

import skuq
from skuq.training.devices import thread_limit
from skuq.training.settings import plain_torch
from skuq.training.threads import torch_workers
from tests.helpers import ESTIMATORS, blobs, each, outputs, quick, stripes

CUDA = torch.device("cuda", 0)


@contextmanager
def setting(change, value, original):
    change(value)
    try:
        yield
    finally:
        change(original)


STATES = {
    "inference mode": torch.inference_mode,
    "no gradients": torch.no_grad,
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "a default device": partial(setting, torch.set_default_device, "meta", None),
    "deterministic": partial(setting, torch.use_deterministic_algorithms, True, False),
    "bfloat16 products": partial(backends.flags, fp32_precision="bf16"),
}


def state_of_torch():
    return (
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.get_default_device(),
        backends.fp32_precision,
        backends.mkldnn.matmul.fp32_precision,
        backends.cudnn.conv.fp32_precision,
        backends.cudnn.deterministic,
    )


@contextmanager
def all_states():
    with ExitStack() as stack:
        for state in STATES.values():
            stack.enter_context(state())
        yield


def assert_same_under(state, model, X, y, tolerance=0):
    expected = outputs(model.fit(X, y), X)
    with state():
        before = state_of_torch()
        found = [outputs(model, X), outputs(model.fit(X, y), X)]
        assert state_of_torch() == before
    assert_allclose([*found, outputs(model, X)], [expected] * 3, tolerance, tolerance)


@pytest.mark.parametrize("state", STATES)
def test_no_single_setting_changes_a_convnet_or_its_gradients(state):
    model = quick(skuq.GradientUncertaintyClassifier, max_epochs=1)
    assert_same_under(STATES[state], model, *stripes(1, (28, 28)))


@each(ESTIMATORS)
def test_no_setting_changes_an_estimator(cls):
    assert_same_under(all_states, quick(cls, max_epochs=2), *blobs())


@each([skuq.LowShotClassifier, skuq.LowShotRegressor])
def test_no_setting_changes_a_committee_of_images(cls):
    assert_same_under(all_states, quick(cls, max_epochs=1), *stripes(4, (12, 12)))


def test_a_backbone_that_was_built_in_inference_mode_is_trained():
    X, y = blobs()
    backbone = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6))
    with torch.inference_mode():
        alike = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6))
        alike.load_state_dict(backbone.state_dict())
    found = [quick(skuq.BaselineClassifier, backbone=one).fit(X, y) for one in (backbone, alike)]
    assert_array_equal(*(model.predict_proba(X) for model in found))


def test_every_way_to_set_a_precision_is_overruled_and_restored():
    """Some of these settings cannot be undone, so they are made in a process of their own."""
    script = """
import torch
from torch import backends as b
from skuq.training.settings import plain_torch
levels = b.cudnn.conv, b.cudnn.rnn, b.cuda.matmul, b.mkldnn.matmul, b.mkldnn.conv
def state():
    found, own = [b.cudnn.benchmark, b.cudnn.deterministic], b.fp32_precision
    for inherited in "ieee", "tf32", own:
        b.fp32_precision = inherited
        found += [each.fp32_precision for each in levels]
    return found
for change in (
    "b.cudnn.benchmark = True", "b.fp32_precision = 'tf32'", "b.fp32_precision = 'ieee'",
    "b.cudnn.fp32_precision = 'tf32'", "b.cudnn.rnn.fp32_precision = 'ieee'",
    "b.cudnn.allow_tf32 = True", "torch.set_float32_matmul_precision('medium')",
):
    exec(change)
    before = state()
    with plain_torch(torch.device("cuda", 0)):
        assert {each.fp32_precision for each in levels} == {"ieee"}, change
        assert b.cudnn.deterministic and not b.cudnn.benchmark
        assert not b.cudnn.allow_tf32 and not b.cuda.matmul.allow_tf32, change
        assert torch.get_float32_matmul_precision() == "highest", change
    assert state() == before, change
assert b.cudnn.allow_tf32 and torch.get_float32_matmul_precision() == "medium"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_last_thread_to_leave_restores_the_flags():
    before, entered, may_leave = state_of_torch(), threading.Event(), threading.Event()

    def overlap():
        with plain_torch(CUDA):
            entered.set()
            may_leave.wait()
            return backends.cudnn.deterministic, backends.cudnn.conv.fp32_precision

    with ThreadPoolExecutor(1) as pool:
        with plain_torch(CUDA):
            seen = pool.submit(overlap)
            entered.wait()
        may_leave.set()
    assert seen.result() == (True, "ieee")
    assert state_of_torch() == before


def test_workers_leave_other_threads_their_share():
    with thread_limit(4), torch_workers(1, 2) as pool, ThreadPoolExecutor(1) as other:
        assert pool.submit(torch.get_num_threads).result() == 2
        assert other.submit(torch.get_num_threads).result() == torch.get_num_threads() == 4


def test_two_threads_predict_at_once():
    X, y = stripes(4, (28, 28))
    model = quick(skuq.GradientUncertaintyClassifier, max_epochs=1).fit(X, y)
    with all_states(), ThreadPoolExecutor(2) as pool:
        before = state_of_torch()
        found = list(pool.map(partial(outputs, model), [X] * 4))
        assert state_of_torch() == before
    assert_array_equal(found, [outputs(model, X)] * 4)
