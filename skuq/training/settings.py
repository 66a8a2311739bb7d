"""Run torch as it is when imported, whatever the calling program has set, and change nothing."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import backends

# The process has one set of flags, so the last thread to leave restores them.
_lock = threading.Lock()
_originals = ExitStack()
_n_inside = 0


@contextmanager
def plain_torch(device: torch.device) -> Iterator[None]:
    """Compute in full float32 with repeatable kernels, and make new tensors on the CPU.

    Inference mode and autocasting are off. Whether gradients are recorded stays as it was.
    """
    with ExitStack() as stack:
        stack.enter_context(_process_flags(device))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
        for kind in {"cpu", device.type}:
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        # A device context slows every call, so there is none unless it is needed.
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _process_flags(device: torch.device) -> Iterator[None]:
    global _n_inside
    try:
        with _lock:
            _n_inside += 1
            _set_flags(device)
        yield
    finally:
        with _lock:
            _n_inside -= 1
            if not _n_inside:
                _originals.close()


def _set_flags(device: torch.device) -> None:
    if torch.get_default_dtype() != torch.float32:
        _originals.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    mkldnn: Any = backends.mkldnn
    cudnn: Any = backends.cudnn
    operations = [mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    if device.type == "cuda":
        _set(cudnn, "deterministic", True)
        _set(cudnn, "benchmark", False)
        _agree_with_the_older_flags(mkldnn.matmul)
        operations += [cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul]
    if any(each.fp32_precision not in ("none", "ieee") for each in operations):
        # A level that inherits its precision cannot be restored to inheriting, so parents go first.
        for level in backends, *operations:
            _set(level, "fp32_precision", "ieee")


def _agree_with_the_older_flags(products: Any) -> None:
    """torch refuses to read one that contradicts the precision, and its compiler reads them."""
    # Setting this flag cannot be undone, so it only reads as False meanwhile.
    _set(vars(type(backends.cudnn))["allow_tf32"], "getter", bool)
    # If the program's own settings contradict each other, nothing could read them before either.
    with suppress(RuntimeError):
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            _originals.callback(setattr, products, "fp32_precision", products.fp32_precision)
            _originals.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")


def _set(owner: object, name: str, value: object) -> None:
    if (original := getattr(owner, name)) != value:
        setattr(owner, name, value)
        _originals.callback(setattr, owner, name, original)
