"""Replay a step as a CUDA graph: on a GPU, launching a small network's kernels outlasts them."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from skuq.nn import losses, stochastic
from skuq.nn.averaging import DrawnNetwork
from skuq.nn.evidential import StudentLoss
from skuq.nn.fast.stacking import StackedMLPs
from skuq.nn.kernel import KernelHead, KernelLoss
from skuq.nn.last_layer import LastLayerNetwork
from skuq.nn.network import Model, Network, SamplingNetwork
from skuq.nn.shortcuts import is_made_of, shortcuts

Batch = tuple[Tensor, Tensor]
Step = Callable[[Batch], dict[str, Tensor]]

# A replay runs no Python, so these are the parts known to keep all their state in fixed tensors.
_REPLAYABLE = (
    *(Network, SamplingNetwork, LastLayerNetwork, DrawnNetwork, StackedMLPs),
    *(nn.Linear, KernelHead, stochastic.Dropout, stochastic.DropConnect, stochastic.Flipout),
    *(losses.CrossEntropy, losses.BalancedCrossEntropy, losses.SquaredError, losses.GaussianNLL),
    *(losses.VariationalLoss, KernelLoss, StudentLoss),
)
# The first steps load kernels and set up workspaces, which a recording must not do.
_STEPS_BEFORE_RECORDING = 2
_MOST_STREAMS = 5


def can_replay(model: Model, loss: nn.Module) -> bool:
    """Tell whether the model is on a GPU, and every step of its training runs the same kernels."""
    parts = {*model.members.modules(), *loss.modules()} - {model.members}
    for member in model.members:
        if hasattr(member, "backbone") and shortcuts(member.backbone).is_replayable:
            parts -= set(member.get_submodule("backbone").modules())
    has_hooks = any(weight._backward_hooks for weight in model.parameters())
    return model.scaler.gain.is_cuda and is_made_of(parts, _REPLAYABLE) and not has_hooks


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch
    outcome: dict[str, Tensor]
    gradients: list[Tensor | None]


class ReplayedStep:
    """Act like a step that sets the weights' gradients afresh. Each batch size has its graph."""

    def __init__(self, step: Step, weights: Iterable[Tensor]) -> None:
        self.step, self.weights = step, list(weights)
        self.stream = _streams(self.weights[0].device)[0]
        self.counts: Counter[int] = Counter()
        self.recordings: dict[int, _Recording] = {}

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        size = len(batch[0])
        self.counts[size] += 1
        if self.counts[size] <= _STEPS_BEFORE_RECORDING:
            return _on_streams([self.stream], self.step, [batch])[0]
        if size not in self.recordings:
            self.recordings[size] = self._record((batch[0].clone(), batch[1].clone()))
        recording = self.recordings[size]
        for recorded, new in zip(recording.batch, batch, strict=True):
            recorded.copy_(new)
        recording.graph.replay()
        for weight, gradient in zip(self.weights, recording.gradients, strict=True):
            weight.grad = gradient
        # The history keeps the loss, which the next replay would overwrite.
        return recording.outcome | {"loss": recording.outcome["loss"].clone()}

    def _record(self, batch: Batch) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            outcome = self.step(batch)
        return _Recording(graph, batch, outcome, [weight.grad for weight in self.weights])


def side_by_side(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """Map inside a replayed step, so that the GPU may run the calls at the same time."""
    return _on_streams(_streams(torch.cuda.current_stream().device)[1:], function, *arguments)


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Every fit shares these, since a stream keeps its workspaces for good."""
    return [torch.cuda.Stream(device) for _ in range(1 + _MOST_STREAMS)]


def _on_streams(
    streams: list[torch.cuda.Stream], function: Callable[..., Any], *arguments: Iterable[Any]
) -> list[Any]:
    origin, results = torch.cuda.current_stream(streams[0].device), []
    for stream, given in zip(cycle(streams), zip(*arguments, strict=True)):
        stream.wait_stream(origin)
        with torch.cuda.stream(stream):
            results.append(function(*given))
    for stream in streams[: len(results)]:
        origin.wait_stream(stream)
    return results
