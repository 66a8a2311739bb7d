"""Time rivals in turn, and measure the memory that each adds."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Mapping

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


class _MallocInfo(ctypes.Structure):
    _fields_ = (("values", ctypes.c_size_t * 10),)


def bytes_in_use() -> int:
    """Ask glibc. The resident set would hide whatever reuses memory that earlier work freed."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    values = mallinfo().values
    mapped, on_heaps = values[4], values[7]
    return mapped + on_heaps


def time_and_memory(work: Work) -> tuple[float, float]:
    """Return the seconds, and the peak of the memory that the work allocates, in MB."""
    gc.collect()
    sizes, done = [bytes_in_use()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(bytes_in_use())

    watcher = threading.Thread(target=watch)
    watcher.start()
    elapsed = seconds(work)
    done.set()
    watcher.join()
    return elapsed, (max(sizes) - sizes[0]) / 1e6


def compare(
    title: str,
    ours: Mapping[str, tuple[Work, int]],
    rivals: Mapping[str, tuple[Work, int]],
    rounds: int = 3,
) -> dict[str, float]:
    """Print each one's rate and memory, and how many times as fast the slowest of ours is."""
    everyone = {**ours, **rivals}
    memory = {name: time_and_memory(work)[1] for name, (work, _) in everyone.items()}
    times = best_times({name: work for name, (work, _) in everyone.items()}, rounds)
    rates = {name: count / times[name] for name, (_, count) in everyone.items()}
    print(f"\n{title}")
    for name, rate in rates.items():
        ratio = "" if name in ours else f"  skuq is {min(map(rates.get, ours)) / rate:.2f}x as fast"
        print(f"  {name:48} {rate:9.1f}/s {memory[name]:5.0f} MB{ratio}", flush=True)
    return rates
