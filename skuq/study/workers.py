"""Where a study's trials run: processes on this machine, or a Dask cluster."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from joblib import cpu_count, parallel_config

from skuq._utils.extras import import_extra
from skuq.training.devices import resolve_device

# Each worker holds torch and its buffers, about 0.5 GB.
_MOST_DEFAULT_WORKERS = 16


def _default_n_jobs(device: str, threads: int) -> int:
    """Use every GPU, or every core: one-thread trials side by side are the faster way."""
    if device != "cpu" and torch.cuda.is_available():
        return torch.cuda.device_count() if device == "auto" else 1
    return min(max(1, cpu_count(only_physical_cores=True) // threads), _MOST_DEFAULT_WORKERS)


def _exit_with(parent: int) -> None:
    """End this worker when the study is killed, since nobody would store its results."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def workers(scheduler: str | None, n_jobs: int | None, device: str, threads: int) -> Iterator[None]:
    """Set up joblib for the trials."""
    if scheduler is None:
        resolve_device(device)
        n_jobs = n_jobs or _default_n_jobs(device, threads)
        with parallel_config(
            "loky", n_jobs=n_jobs, initializer=_exit_with, initargs=(os.getpid(),)
        ):
            yield
        return
    distributed = import_extra("distributed", "dask")
    with distributed.Client(scheduler, timeout=10), parallel_config("dask", n_jobs=-1):
        yield
