"""Aggregate gradients part by part, so that no row's whole gradient is ever kept."""

from collections.abc import Callable, Collection, Iterable

import torch
from torch import Tensor

_STATISTICS_NEEDED = {
    "l1": ("absolute",),
    "l2": ("square",),
    "min": ("min",),
    "max": ("max",),
    "mean": ("sum",),
    "std": ("sum", "square"),
}
AGGREGATIONS = tuple(_STATISTICS_NEEDED)
_STATISTICS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda values: values.sum(1),
    "min": lambda values: values.amin(1),
    "max": lambda values: values.amax(1),
    "square": lambda values: torch.linalg.vector_norm(values, dim=1).square(),
    # Last, since it overwrites its input.
    "absolute": lambda values: values.abs_().sum(1),
}


class Totals:
    """Statistics of the gradients of a batch of rows, gathered part by part."""

    def __init__(self, aggregations: Collection[str]) -> None:
        needed = {name for each in aggregations for name in _STATISTICS_NEEDED[each]}
        self.parts: dict[str, list[Tensor]] = {name: [] for name in _STATISTICS if name in needed}
        self.aggregations, self.size = aggregations, 0

    def add(self, gradients: Tensor) -> None:
        self.add_in_groups([gradients])

    def add_in_groups(self, groups_of_rows: Iterable[Tensor]) -> None:
        """Add one parameter's gradients, which arrive a few rows at a time and are consumed."""
        found: dict[str, list[Tensor]] = {name: [] for name in self.parts}
        for group in groups_of_rows:
            for name, values in found.items():
                values.append(_STATISTICS[name](group.flatten(1)))
        self.size += group[0].numel()
        for name, values in found.items():
            self.parts[name].append(torch.cat(values).double())

    def add_outer_product(self, left: Tensor, right: Tensor) -> None:
        """Add a dense layer's weight gradient without forming it."""
        self.size += left.shape[1] * right.shape[1]
        left, right = left.double(), right.double()
        for name, parts in self.parts.items():
            if name in ("min", "max"):
                corners = [a * b for a in left.aminmax(dim=1) for b in right.aminmax(dim=1)]
                parts.append(_STATISTICS[name](torch.stack(corners, dim=1)))
            else:
                parts.append(_STATISTICS[name](left.clone()) * _STATISTICS[name](right.clone()))

    def result(self) -> Tensor:
        """Return (rows, aggregations)."""
        parts = {name: torch.stack(values) for name, values in self.parts.items()}

        def mean(name: str) -> Tensor:
            return parts[name].sum(0) / self.size

        formulas: dict[str, Callable[[], Tensor]] = {
            "l1": lambda: parts["absolute"].sum(0),
            "l2": lambda: parts["square"].sum(0).sqrt(),
            "min": lambda: -parts["min"].amin(0),
            "max": lambda: parts["max"].amax(0),
            "mean": lambda: mean("sum"),
            "std": lambda: (mean("square") - mean("sum") ** 2).clamp(min=0).sqrt(),
        }
        return torch.stack([formulas[name]() for name in self.aggregations], dim=1)
