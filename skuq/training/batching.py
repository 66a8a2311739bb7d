"""Batches cut from whole tensors that stay on the device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor

_SPREAD_OF_SIZES = 0.3


def to_tensor(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Move an array to the device in its own dtype, copying on the CPU only if torch must."""
    if isinstance(array, Tensor):
        return array.to(device)
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


@dataclass
class TrainingRows(Dataset):
    """The training set, and which of its rows each member learns from."""

    # For a pretrained backbone, X only acts like a tensor, and has each row's ``sizes``.
    X: Tensor
    y: Tensor
    member_rows: Tensor  # (members, rows per member)
    augment: Callable[[Tensor], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.X[index], self.y[index]


class Batches:
    """One epoch's batches: the members' own shuffled rows, one member after the other."""

    def __init__(self, dataset: TrainingRows, batch_size: int) -> None:
        self.rows = dataset
        n_rows = dataset.member_rows.shape[1]
        starts = list(range(0, n_rows, batch_size))
        # Batch normalisation cannot train on one row, so a last lone row joins its neighbours.
        if n_rows - starts[-1] == 1 and batch_size > 1 and len(starts) > 1:
            starts.pop()
        self.boundaries = starts[1:]

    def __len__(self) -> int:
        return len(self.boundaries) + 1

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = self.rows
        for X, y in self._whole() if isinstance(rows.X, Tensor) else self._of_like_sizes(rows.X):
            yield (rows.augment(X) if rows.augment else X), y

    def _whole(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = self.rows
        order = torch.rand(rows.member_rows.shape, device=rows.X.device).argsort(dim=1)
        for part in rows.member_rows.gather(1, order).tensor_split(self.boundaries, dim=1):
            index = part.flatten()
            yield rows.X.index_select(0, index), rows.y.index_select(0, index)

    def _of_like_sizes(self, X: Any) -> Iterator[tuple[Tensor, Tensor]]:
        """Little of a batch is then padding. Its rows and its turn still vary between epochs."""
        own = self.rows.member_rows.cpu()
        order = (X.sizes[own] * (1 + _SPREAD_OF_SIZES * torch.rand(own.shape))).argsort(dim=1)
        parts = own.gather(1, order).tensor_split(self.boundaries, dim=1)
        for turn in torch.randperm(len(parts)).tolist():
            index = parts[turn].flatten()
            yield X[index], self.rows.y[index]


def even_batches(rows: Tensor, largest: int) -> tuple[Tensor, ...]:
    """Shuffle row numbers into the fewest batches of nearly equal size."""
    shuffled = rows[torch.randperm(len(rows), device=rows.device)]
    return shuffled.tensor_split(math.ceil(len(rows) / largest))


def in_step(own_rows: list[Tensor]) -> Tensor:
    """Return (members, rows). A member with fewer rows repeats some, to train in step."""
    longest = max(map(len, own_rows))
    filled = []
    for rows in own_rows:
        shuffled = rows[torch.randperm(len(rows), device=rows.device)]
        filled.append(shuffled.repeat(math.ceil(longest / len(rows)))[:longest])
    return torch.stack(filled)
