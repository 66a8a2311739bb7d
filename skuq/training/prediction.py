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
    """Return the named outputs. Side by side, torch's threads are shared out among workers."""
    n_threads, n_workers = torch.get_num_threads(), 1
    if side_by_side and device.type == "cpu":
        n_workers = max(1, min(n_threads, _MOST_WORKERS, len(X) // _FEWEST_ROWS_PER_WORKER))
    n_rounds = math.ceil(len(X) / (chunk_size * n_workers))
    chunks = list(gen_batches(len(X), math.ceil(len(X) / (n_rounds * n_workers))))
    found: dict[str, np.ndarray] = {}
    stop = threading.Event()

    def work(worker: int) -> None:
        with plain_torch(device), torch.no_grad(), reuse_memory():
            predict = make_predictor()
            for rows in chunks[worker::n_workers]:
                if stop.is_set():
                    return
                outputs = predict(to_tensor(X[rows], device))
                for name in names:
                    values = _checked(outputs[name].cpu().numpy(), rows)
                    if name not in found:
                        found.setdefault(name, np.empty((len(X), *values.shape[1:])))
                    found[name][rows] = values

    if n_workers == 1:
        work(0)
        return found
    with torch_workers(n_workers, n_threads // n_workers) as pool:
        try:
            list(pool.map(work, range(n_workers)))
        finally:
            # After Ctrl-C or an error, the others end with their current chunk.
            stop.set()
    return found


def _checked(values: np.ndarray, rows: slice) -> np.ndarray:
    if not np.isfinite(values).all():
        row = rows.start + np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(
            f"The network's output for row {row} of X is not finite. Its values are probably "
            "far too large: check their units."
        )
    return values
