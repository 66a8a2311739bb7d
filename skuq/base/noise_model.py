"""The rows and the callbacks of the second model that measures a regressor's noise."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from skorch import callbacks as skorchs

from skuq._utils.groups import number_rows
from skuq.training.callbacks import EpochProgress

# LoadInitState could hand it weights that have seen its held-out rows.
_LEFT_OUT = (
    EpochProgress,
    skorchs.Checkpoint,
    skorchs.TrainEndCheckpoint,
    skorchs.LoadInitState,
)
_NO_OTHER_FILES = {"f_optimizer": None, "f_criterion": None, "f_history": None}


@contextmanager
def noise_model_callbacks(given: Sequence[Any]) -> Iterator[list[Any]]:
    """Leave out displays, loggers and checkpoints. The best epoch is still restored, if asked."""
    kept: list[Any] = []
    with TemporaryDirectory() as folder:
        for entry in given:
            callback = entry[1] if isinstance(entry, tuple | list) else entry
            is_a_log = type(callback).__module__ == skorchs.logging.__name__
            if isinstance(callback, skorchs.Checkpoint) and callback.load_best:
                own = {"dirname": f"{folder}/{len(kept)}", "load_best": True, **_NO_OTHER_FILES}
                kept.append(skorchs.Checkpoint(callback.monitor, **own))
            elif not is_a_log and not isinstance(callback, _LEFT_OUT):
                kept.append(entry)
        yield kept


def split_rows(X: np.ndarray, y: np.ndarray, share: float) -> list[np.ndarray]:
    """Return the rows to hold out, and those to learn. Copies stay on one side."""
    original = number_rows(np.column_stack([number_rows(X), y]))
    n_distinct = int(original.max()) + 1
    n_held = min(math.ceil(share * n_distinct), n_distinct - 2)
    if n_held <= 0:
        return [original[:0], np.arange(len(y))]
    turn = torch.randperm(n_distinct).argsort().numpy()[original]
    return np.split(np.argsort(turn, kind="stable"), [np.count_nonzero(turn < n_held)])
