"""The callbacks of a regressor's twin: those that shape training, and none that leaves a trace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from skorch import callbacks as skorchs

from skuq.training.callbacks import EpochProgress

# LoadInitState could hand the twin weights that have seen its held-out rows.
_LEFT_OUT = (
    EpochProgress,
    skorchs.Checkpoint,
    skorchs.TrainEndCheckpoint,
    skorchs.LoadInitState,
)
_NO_OTHER_FILES = {"f_optimizer": None, "f_criterion": None, "f_history": None}


@contextmanager
def twins_callbacks(given: Sequence[Any]) -> Iterator[list[Any]]:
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
