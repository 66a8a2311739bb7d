"""Limit the threads of NumPy's linear algebra."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy to one thread. On small matrices, more only fight with torch's for the cores."""
    # The limit is the whole process's, so the last thread to leave lifts it.
    with _blas_lock:
        _blas_limits.append(_thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
