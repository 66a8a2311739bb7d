"""Share torch's threads out among workers that run side by side."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_lock = threading.Lock()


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
