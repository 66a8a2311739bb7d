"""Choose a device, and keep a fit's random numbers and threads apart from the program's."""

import multiprocessing
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from skuq._utils.notes import note
from skuq.training.settings import plain_torch

# torch has one generator per device, so fits in several threads must take turns with it.
_generator_lock = threading.RLock()


def usable_gpus() -> list[int]:
    """Return the numbers of the CUDA devices that this build of torch can run on."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [index for index in range(count) if not _lack_of_kernels(index)]


def _lack_of_kernels(index: int) -> str | None:
    """Machine code (sm) runs on later GPUs of its generation, and PTX (compute) on all later."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:
        return None
    gpu = tuple(torch.cuda.get_device_capability(index))
    for kind, major, minor in built:
        if (int(major), int(minor)) <= gpu and (kind == "compute" or int(major) == gpu[0]):
            return None
    return (
        f"torch {torch.__version__} has no kernels for GPU {index}, whose compute capability is "
        f"{gpu[0]}.{gpu[1]}. pytorch.org lists the builds that do."
    )


def _automatic_device() -> str:
    """Take the current GPU, or spread joblib's numbered worker processes over the GPUs."""
    if not (gpus := usable_gpus()):
        if torch.cuda.is_available():
            note(f"The CPU is used: {_lack_of_kernels(0)}")
        return "cpu"
    if worker := re.fullmatch(r"LokyProcess-(\d+)", multiprocessing.current_process().name):
        return f"cuda:{gpus[int(worker[1]) % len(gpus)]}"
    return "cuda" if torch.cuda.current_device() in gpus else f"cuda:{gpus[0]}"


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` into a device that works."""
    name = _automatic_device() if str(device) == "auto" else str(device)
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
    number = int(index) if index else torch.cuda.current_device()
    if lack := _lack_of_kernels(number):
        raise ValueError(f"device={name!r} was asked for, but {lack}")
    return torch.device("cuda", number)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Run plain torch, with seeded generators for the CPU and ``device``; restore all after."""
    gpus = [device.index] if device.type == "cuda" else []
    with _generator_lock, plain_torch(device), torch.random.fork_rng(gpus, device_type="cuda"):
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
