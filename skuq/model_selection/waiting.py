"""Say why a Dask cluster is not working on the trials."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_LOOKS = 3


@contextmanager
def explained_waits(client: Any) -> Iterator[None]:
    """Watch from a thread, since Dask blocks both for a trial and for a result that was lost."""
    is_over = threading.Event()

    def watch() -> None:
        told = None
        while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
            # A lost scheduler raises where the trials are collected.
            with suppress(Exception):
                obstacle = _obstacle(client)
                if obstacle and obstacle != told:
                    tqdm.write(obstacle, file=sys.stderr)
                told = obstacle

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _obstacle(client: Any) -> str | None:
    # A lambda travels whole, so the scheduler needs no skuq.
    n_workers, n_running = client.run_on_scheduler(
        lambda dask_scheduler: (len(dask_scheduler.workers), len(dask_scheduler.running))
    )
    if n_running:
        return None
    if n_workers:
        return (
            "Waiting for a Dask worker: every one is paused, perhaps short of memory. Start them "
            "again with a higher --memory-limit."
        )
    return (
        "Waiting for a Dask worker: the cluster has none. The trials go on when you start one: "
        f"dask worker {client.scheduler.address} --nthreads 1"
    )
