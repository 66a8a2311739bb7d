"""Run trials through joblib, on this machine or on a Dask cluster."""

import warnings
from collections.abc import Callable, Generator, Sequence
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skuq.model_selection.trial import TrialData


def _identity(data: TrialData) -> TrialData:
    return data


def _call(function: Callable[..., Any], index: int, data: TrialData, task: Any) -> tuple[int, Any]:
    return index, function(data, task)


def map_trials(
    function: Callable[[TrialData, Any], Any], data: TrialData, tasks: Sequence[Any], n_jobs: Any
) -> Generator[tuple[int, Any], None, None]:
    """Yield each task's position and ``function(data, task)``, as they finish."""
    shared: Any = data
    if client := getattr(get_active_backend()[0], "client", None):
        # Scattered data dies with its worker. A task's result is sent to each worker once
        # too, and the scheduler can make it again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_identity, data, pure=False)
    parallel = Parallel(n_jobs=n_jobs, batch_size=1, return_as="generator_unordered")
    yield from parallel(
        delayed(_call)(function, index, shared, task) for index, task in enumerate(tasks)
    )
