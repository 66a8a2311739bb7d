"""What a model's frozen layers make of texts or photos, kept on disk and read a batch at a time."""

import math
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from skuq._utils.images import own_pixel_limit
from skuq.training.threads import torch_workers

MOST_BYTES_KEPT = 2**31
_MOST_WORKERS, _ROWS_AT_ONCE = 16, 16


def padded(states: Sequence[Tensor]) -> Tensor:
    """Stack tensors, with zeros at the end of each axis."""
    batch = torch.zeros(len(states), *np.max([each.shape for each in states], axis=0).tolist())
    for row, state in zip(batch, states, strict=True):
        row[tuple(map(slice, state.shape))] = state
    return batch


class StateFile:
    """States by their input's key, in a nameless file. The system's cache keeps it quick."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self._process = threading.Lock(), os.getpid()
        self._places: dict[bytes, tuple[int, torch.Size]] = {}
        self.n_bytes = 0

    def get(self, key: bytes) -> Tensor | None:
        # A forked process shares the file's position, and so must leave the file alone.
        if key not in self._places or os.getpid() != self._process:
            return None
        start, shape = self._places[key]
        values = np.empty(shape, np.float32)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(values.data)
        return torch.from_numpy(values)

    def put(self, key: bytes, state: Tensor, most_bytes: float = math.inf) -> bool:
        """Tell whether there was room."""
        if self.n_bytes + state.nbytes > most_bytes or os.getpid() != self._process:
            return False
        with self._lock:
            self._file.seek(self.n_bytes)
            self._file.write(state.contiguous().numpy().data)
            self._file.flush()
            self._places[key] = self.n_bytes, state.shape
            self.n_bytes += state.nbytes
        return True


class States:
    """Texts or photos that are indexed like a tensor of their states.

    A state is computed once for all who use the same cut model, as long as its file has room.
    """

    def __init__(self, cut: Any, sources: Any) -> None:
        self.cut, self.sources, self.device = cut, sources, cut.device
        self.keys: dict[int, bytes] = {}
        self._overflow: StateFile | None = None

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: Any) -> Tensor:
        if isinstance(rows, int):
            # A callback stacks single rows itself.
            return padded([*self._states([rows]), torch.zeros(self._largest)])[0].to(self.device)
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        with own_pixel_limit():
            return padded(self._states(chosen)).to(self.device)

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def keep_all(self) -> "States":
        """Compute every state now, on all cores, and keep it however many there are."""
        self._overflow, n_threads = StateFile(), torch.get_num_threads()
        parts = np.array_split(self.cut.order(self.sources), math.ceil(len(self) / _ROWS_AT_ONCE))
        n_workers, shapes = min(n_threads, len(parts), _MOST_WORKERS), np.empty(len(self), object)

        def keep(rows: np.ndarray) -> None:
            for row, state in zip(rows, self._states(rows.tolist()), strict=True):
                shapes[row] = state.shape
            bar.update(len(rows))

        with (
            own_pixel_limit(),
            torch_workers(n_workers, n_threads // n_workers) as pool,
            tqdm(total=len(self), desc="Embedding", delay=2, disable=None) as bar,
        ):
            list(pool.map(keep, parts))
        self.sizes = torch.tensor([shape.numel() for shape in shapes])
        self._largest = np.max(shapes.tolist(), axis=0).tolist()
        return self

    def copies(self) -> np.ndarray:
        """Return a column in which kept rows with the same content have the same number."""
        return np.unique([self.keys[row] for row in range(len(self))], return_inverse=True)[1][
            :, None
        ]

    def _states(self, rows: Sequence[int]) -> list[Tensor]:
        found, missing = {}, {}
        for row in rows:
            key = self.keys[row] = self.keys.get(row) or self.cut.key(self.sources[row])
            stored = (file.get(key) for file in (self.cut.kept, self._overflow) if file)
            if (state := next((each for each in stored if each is not None), None)) is None:
                missing[key] = self.sources[row]
            else:
                found[key] = state
        for key, state in zip(missing, self.cut.states(list(missing.values())), strict=True):
            found[key] = state
            self._keep(key, missing[key], state)
        return [found[self.keys[row]] for row in rows]

    def _keep(self, key: bytes, source: Any, state: Tensor) -> None:
        # A file that was replaced since it was identified must not be stored as the old one.
        with suppress(OSError):
            if self.cut.key(source) == key and self.cut.kept.put(key, state, MOST_BYTES_KEPT):
                return
        if self._overflow:
            self._overflow.put(key, state)
