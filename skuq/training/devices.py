"""Choose a device, and keep a fit's random numbers and threads apart from the program's."""

import multiprocessing
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

# torch has one generator per device, so fits in several threads must take turns with it.
_generator_lock = threading.RLock()


def _own_gpu() -> str:
    """Spread joblib's numbered worker processes over the GPUs."""
    worker = re.fullmatch(r"LokyProcess-(\d+)", multiprocessing.current_process().name)
    return f"cuda:{int(worker[1]) % torch.cuda.device_count()}" if worker else "cuda"


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` into a device that exists."""
    name = str(device)
    if name == "auto":
        name = _own_gpu() if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={name!r} was asked for, but torch finds {torch.cuda.device_count()} CUDA "
            "devices. Use device='auto' or 'cpu'."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


@contextmanager
def exact_kernels(device: torch.device) -> Iterator[None]:
    """Ask cuDNN for repeatable convolutions in full float32, and restore its settings after."""
    if device.type != "cuda":
        yield
        return
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and ``device``, and restore them after."""
    gpus = [device.index] if device.type == "cuda" else []
    with _generator_lock, torch.random.fork_rng(gpus, device_type="cuda"), exact_kernels(device):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield


@contextmanager
def thread_limit(n_threads: int) -> Iterator[None]:
    """Run torch on ``n_threads`` threads, and restore its setting after."""
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep NumPy to one thread. On small matrices, more only fight with torch's for the cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
