"""Predict any number of rows in a bounded workspace."""

import math
import threading
from collections.abc import Callable, Collection

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skuq.nn.fast.scratch import reuse_memory
from skuq.training.batching import to_tensor
from skuq.training.settings import plain_torch
from skuq.training.threads import torch_workers

Predictor = Callable[[Tensor], dict[str, Tensor]]

# Each worker has a workspace of its own.
_MOST_WORKERS = 4
_FEWEST_ROWS_PER_WORKER = 32


def predict_in_chunks(
    make_predictor: Callable[[], Predictor],
    X: np.ndarray,
    names: Collection[str],
    chunk_size: int,
    device: torch.device,
    side_by_side: bool,
) -> dict[str, np.ndarray]:
    """Return the named outputs."""
    found: dict[str, np.ndarray] = {}

    def make_worker() -> Callable[[slice], None]:
        predict = make_predictor()

        def work(rows: slice) -> None:
            outputs = predict(to_tensor(X[rows], device))
            for name in names:
                values = _checked(outputs[name].cpu().numpy(), rows)
                if name not in found:
                    found.setdefault(name, np.empty((len(X), *values.shape[1:])))
                found[name][rows] = values

        return work

    work_in_chunks(make_worker, len(X), chunk_size, device, side_by_side)
    return found


def work_in_chunks(
    make_worker: Callable[[], Callable[[slice], None]],
    n_rows: int,
    chunk_size: int,
    device: torch.device,
    side_by_side: bool,
) -> None:
    """Hand every row to a worker. Side by side, torch's threads are shared out among several."""
    n_threads, n_workers = torch.get_num_threads(), 1
    if side_by_side and device.type == "cpu":
        n_workers = max(1, min(n_threads, _MOST_WORKERS, n_rows // _FEWEST_ROWS_PER_WORKER))
    n_rounds = math.ceil(n_rows / (chunk_size * n_workers))
    chunks = list(gen_batches(n_rows, math.ceil(n_rows / (n_rounds * n_workers))))
    stop = threading.Event()

    def run(worker: int) -> None:
        with plain_torch(device), torch.no_grad(), reuse_memory():
            work = make_worker()
            for rows in chunks[worker::n_workers]:
                if stop.is_set():
                    return
                work(rows)

    if n_workers == 1:
        run(0)
        return
    with torch_workers(n_workers, n_threads // n_workers) as pool:
        try:
            list(pool.map(run, range(n_workers)))
        finally:
            # After Ctrl-C or an error, the others end with their current chunk.
            stop.set()


def _checked(values: np.ndarray, rows: slice) -> np.ndarray:
    if not np.isfinite(values).all():
        row = rows.start + np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(
            f"The network's output for row {row} of X is not finite. Its values are probably "
            "far too large: check their units."
        )
    return values
