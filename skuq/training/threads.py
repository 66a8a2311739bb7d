"""Share torch's threads out among workers that run side by side."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# With fewer rows, most of the time is Python's own, which threads cannot share.
_FEWEST_ROWS_FOR_THREADS = 250
_lock = threading.Lock()


def side_by_side(
    task: Callable[[_Item], _Result], items: Iterable[_Item], n_rows: int
) -> list[_Result]:
    """Do a task on some rows for each item, on as many threads as torch may use."""
    if n_rows < _FEWEST_ROWS_FOR_THREADS or torch.get_num_threads() == 1:
        return list(map(task, items))
    with torch_workers(torch.get_num_threads(), 1) as pool:
        return list(pool.map(task, items))


@contextmanager
def torch_workers(n_workers: int, threads_each: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool. After Ctrl-C or an error, work that has not begun is dropped."""
    pool = ThreadPoolExecutor(n_workers, initializer=_limit_this_thread, initargs=(threads_each,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_this_thread(n_threads: int) -> None:
    # torch also keeps the number for every thread yet to start, so another thread sets that back.
    with _lock:
        restorer = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        torch.set_num_threads(n_threads)
        restorer.start()
        restorer.join()
