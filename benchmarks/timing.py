"""Time rivals in turn, and measure the memory that each adds."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Mapping

import psutil
import torch

Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_times(rivals: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """Alternate the rivals, so that a slow spell of the machine hits them all."""
    found = [{name: seconds(work) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in found) for name in rivals}


def time_and_memory(work: Work) -> tuple[float, float]:
    """Return the seconds, and the peak growth of the resident set in MB."""
    gc.collect()
    # Memory that glibc kept from earlier work would hide this work's needs.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    elapsed = seconds(work)
    done.set()
    watcher.join()
    return elapsed, (max(sizes) - sizes[0]) / 1e6
