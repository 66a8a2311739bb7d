"""Work buffers that outlive a step.

The allocator hands large freed blocks back to the system, and faulting them in again on
the next step costs more than the arithmetic done in them.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_buffers: ContextVar[dict[Hashable, Tensor] | None] = ContextVar("buffers", default=None)


@contextmanager
def reuse_memory() -> Iterator[None]:
    """Let :func:`scratch` reuse buffers. Each backward pass must precede the next forward."""
    token = _buffers.set({})
    try:
        yield
    finally:
        _buffers.reset(token)


def scratch(name: Hashable, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Return an uninitialised CPU tensor, valid until ``name`` is asked for again."""
    buffers = _buffers.get()
    if buffers is None:
        return torch.empty(shape, dtype=dtype, device="cpu")
    key, size = (name, dtype), math.prod(shape)
    if key not in buffers or len(buffers[key]) < size:
        buffers[key] = torch.empty(size, dtype=dtype, device="cpu")
    return buffers[key][:size].view(shape)
