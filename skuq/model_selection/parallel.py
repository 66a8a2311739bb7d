"""Run trials on this machine through joblib, or on the Dask cluster that joblib is set to."""

import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from skuq.model_selection.trial import TrialData
from skuq.model_selection.waiting import explained_waits

Outcomes = Generator[tuple[int, Any], None, None]


def map_trials(
    function: Callable[[TrialData, Any], Any], data: TrialData, tasks: Sequence[Any], n_jobs: Any
) -> Outcomes:
    """Yield each task's position and ``function(data, task)``, as they finish."""
    calls = [partial(_call, function, index, task) for index, task in enumerate(tasks)]
    backend = get_active_backend()[0]
    if n_jobs != 1 and getattr(backend, "client", None):
        # This raises if no worker turns up.
        backend.effective_n_jobs(-1)
        with backend.retrieval_context(), explained_waits(backend.client):
            yield from _on_cluster(backend.client, calls, data)
    else:
        parallel = Parallel(n_jobs=n_jobs, batch_size=1, return_as="generator_unordered")
        yield from parallel(delayed(call)(data) for call in calls)


def _call(function: Callable[..., Any], index: int, task: Any, data: TrialData) -> tuple[int, Any]:
    return index, function(data, task)


def _configured(config: dict[str, Any], call: Callable[..., Any], data: TrialData) -> Any:
    """Carry scikit-learn's settings to a Dask worker, as its own Parallel does for joblib's."""
    with config_context(**config):
        return call(data)


def _identity(data: TrialData) -> TrialData:
    return data


def _on_cluster(client: Any, calls: Sequence[Callable[..., Any]], data: TrialData) -> Outcomes:
    """Submit the calls directly.

    joblib's backend would leave a cluster of one thread unused, and waits for ever on a task
    that the cluster has given up.
    """
    from distributed import KilledWorker, as_completed

    # Scattered data dies with its worker. A task's result is sent to each worker once too,
    # and the scheduler can make it again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_identity, data, pure=False)
    config = get_config()
    futures = [
        client.submit(partial(_configured, config, call), shared, pure=False, priority=-index)
        for index, call in enumerate(calls)
    ]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            # Dask would run the trial again if the worker that holds its result died.
            future.release()
    except KilledWorker as error:
        raise ChildProcessError(
            "Every Dask worker that tried one of the trials died, perhaps out of memory."
        ) from error
    except CancelledError as error:
        raise ConnectionError("The Dask scheduler was lost, or cancelled the trials.") from error
    finally:
        for future in [shared, *futures]:
            future.release()
