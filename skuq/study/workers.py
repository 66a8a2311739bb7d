"""Where a study's trials run: processes on this machine, or a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import cpu_count, parallel_config

from skuq._utils.extras import import_extra
from skuq.study.worker_exit import end_with_the_study, study_pipe
from skuq.training.devices import resolve_device

# Each worker holds torch and its buffers, about 0.5 GB.
_MOST_DEFAULT_WORKERS = 16
_SECONDS_TO_CONNECT = 10


def _default_n_jobs(threads: int) -> int:
    """Use every core, also beside a GPU: one trial keeps neither a GPU nor a machine busy."""
    return min(max(1, cpu_count(only_physical_cores=True) // threads), _MOST_DEFAULT_WORKERS)


@contextmanager
def workers(scheduler: str | None, n_jobs: int | None, device: str, threads: int) -> Iterator[None]:
    """Set up joblib for the trials."""
    if scheduler is None:
        resolve_device(device)
        n_jobs = n_jobs or _default_n_jobs(threads)
        with parallel_config(
            "loky", n_jobs=n_jobs, initializer=end_with_the_study, initargs=(study_pipe()[0],)
        ):
            yield
        return
    distributed = import_extra("distributed", "dask")
    with distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT) as client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
        except TimeoutError as error:
            raise ConnectionError(
                f"The Dask cluster has no worker. Start one: dask worker {scheduler} --nthreads 1"
            ) from error
        with parallel_config("dask", n_jobs=-1):
            yield
