"""Spread small NumPy tasks over the cores, each on one thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# With fewer rows, most of the time is Python's own, which threads cannot share.
_FEWEST_ROWS_FOR_THREADS, _MOST_THREADS = 250, 6

_lock = threading.Lock()
# Each limit in force, with the number of threads that was allowed before it.
_limits: list[tuple[Any, int | None]] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy's linear algebra to one thread. On small matrices, more only slow it down."""
    # The limit is the whole process's, so the last thread to leave lifts it.
    with _lock:
        allowed = min((each["num_threads"] for each in _blas().info()), default=None)
        _limits.append((_blas().limit(limits=1), allowed))
    try:
        yield
    finally:
        with _lock:
            _limits.pop()[0].restore_original_limits()


def side_by_side(
    task: Callable[[_Item], _Result], items: Sequence[_Item], n_rows: int
) -> list[_Result]:
    """Do a task on some rows for each item, on the threads that NumPy was allowed."""
    with one_blas_thread():
        n_threads = min(len(items), _MOST_THREADS) if n_rows >= _FEWEST_ROWS_FOR_THREADS else 1
        if n_threads > 1:
            n_threads = min(n_threads, _limits[0][1] or joblib.cpu_count())
        if n_threads == 1:
            return list(map(task, items))
        pool = ThreadPoolExecutor(n_threads)
        try:
            return list(pool.map(task, items))
        finally:
            pool.shutdown(cancel_futures=True)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
