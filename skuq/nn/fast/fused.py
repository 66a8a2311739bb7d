"""The ConvNet's blocks on a CPU, with as few passes over memory as their mathematics allows.

While batch normalisation's scales are positive it commutes with max-pooling, so it is
applied to a quarter of the values. Tensors are (height, width, batch, channel).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from skuq.nn.fast.convolution import WinogradConvolution, convolution
from skuq.nn.fast.scratch import scratch

# Three blocks shrink a side to (side - _MARGIN) // _STRIDE.
_MARGIN, _STRIDE = 14, 8
_POOLING = (2, 2), (2, 2), (0, 0), (1, 1), False


def _as_one_image(images: Tensor) -> Tensor:
    """View a batch as one channels-last image, which torch pools at full speed."""
    return images.flatten(2)[None].permute(0, 3, 1, 2)


class _TrainingBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        weight: Tensor,
        bias: Tensor,
        gain: Tensor,
        shift: Tensor,
        norm: Any,
        depth: int,
    ) -> Tensor:
        ctx.convolution = convolution(weight, bias, (len(images), images.shape[1]), depth)
        active = ctx.convolution.forward(images).relu_()
        norm.num_batches_tracked += 1
        mean, variance = torch.batch_norm_update_stats(
            active.flatten(0, 2), norm.running_mean, norm.running_var, norm.momentum
        )
        shape = len(active) // 2, active.shape[1] // 2, *active.shape[2:]
        pooled = scratch(("pooled", depth), shape, active.dtype)
        winners = scratch(("winners", depth), shape, torch.int64)
        torch.ops.aten.max_pool2d_with_indices.out(
            _as_one_image(active),
            *_POOLING,
            out=_as_one_image(pooled),
            indices=_as_one_image(winners),
        )
        precision = (variance + norm.eps).rsqrt()
        ctx.state = active, pooled.sub_(mean), winners, mean, precision, gain * precision
        return torch.addcmul(shift, pooled, gain * precision)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        active, centred, winners, mean, precision, scale = ctx.state
        routed = scratch("routed", centred.shape, centred.dtype)
        shift_gradient = gradient.sum((0, 1, 2))
        gain_gradient = torch.mul(gradient, centred, out=routed).sum((0, 1, 2)) * precision

        # Every value moves the batch's mean and variance; only the winners move the output.
        count = active.numel() // len(mean)
        slope = -scale * precision * gain_gradient / count
        offset = -scale * shift_gradient / count - slope * mean
        dense = scratch("dense", active.shape, active.dtype)
        torch.ops.aten.max_pool2d_with_indices_backward.grad_input(
            _as_one_image(torch.mul(gradient, scale, out=routed)),
            _as_one_image(active),
            *_POOLING,
            _as_one_image(winners),
            grad_input=_as_one_image(dense),
        )
        dense.addcmul_(active, slope).add_(offset)
        torch.ops.aten.threshold_backward.grad_input(dense, active, 0, grad_input=dense)
        return *ctx.convolution.backward(dense), gain_gradient, shift_gradient, None, None


def train_blocks(blocks: Sequence[Any], images: Tensor) -> Tensor:
    """Run the blocks in training mode on (batch, channel, height, width) images."""
    images = images.permute(2, 3, 0, 1)
    for depth, block in enumerate(blocks):
        parameters = block.conv.weight, block.conv.bias, block.norm.weight, block.norm.bias
        images = _TrainingBlock.apply(images, *parameters, block.norm, depth)
    return images.permute(2, 3, 0, 1)


class _QuickInputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Any) -> Tensor:
        ctx.winograd = layer.winograd
        return nn.functional.conv2d(images, layer.weight, layer.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        images = ctx.winograd.input_gradient(gradient.permute(2, 3, 0, 1).contiguous())
        return images.permute(2, 3, 0, 1).clone(memory_format=torch.channels_last), None


class QuickBackwardConv(nn.Conv2d):
    """A frozen layer with a Winograd backward pass.

    The forward pass stays direct, since its rounding decides which value wins each pool.
    """

    def __init__(self, layer: Any, size: tuple[int, int]) -> None:
        super().__init__(layer.in_channels, layer.out_channels, 3, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self.winograd = WinogradConvolution(layer.weight, None, size, slot=0)

    def forward(self, input: Tensor) -> Tensor:
        return _QuickInputGradient.apply(input, self)


def used_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return the part of an image that reaches the output: pooling drops odd last rows."""
    height, width = (side - (side - _MARGIN) % _STRIDE for side in size)
    return height, width


class FrozenBlocks(nn.Module):
    """The blocks in evaluation mode, with their weights transformed once.

    ``relu(x + bias)`` is ``max(x, -bias) + bias``. The normalisation's scale and shift fold into
    the next convolution. Its mean does not: in a nearly constant channel, that is so many
    deviations that the convolution's rounding would swamp the rest.
    """

    def __init__(self, blocks: Sequence[Any], size: tuple[int, int]) -> None:
        super().__init__()
        self.size = height, width = used_size(size)
        self.stages = []
        for depth, block in enumerate(blocks):
            weight, bias, norm = block.conv.weight, block.conv.bias, block.norm
            if depth:
                bias = bias + weight.sum((2, 3)) @ self.shift
                weight = weight * self.scale[:, None, None]
            prepared = convolution(weight, None, (height, width), depth)
            self.stages.append((prepared, -bias, bias - norm.running_mean))
            self.scale: Tensor = norm.weight * (norm.running_var + norm.eps).rsqrt()
            self.shift: Tensor = norm.bias
            height, width = (height - 2) // 2, (width - 2) // 2

    def forward(self, images: Tensor) -> Tensor:
        images = images[..., : self.size[0], : self.size[1]].permute(2, 3, 0, 1)
        for prepared, floor, offset in self.stages:
            out = prepared.forward(images)
            rows = torch.maximum(out[::2], out[1::2], out=out[::2])
            images = scratch("pooled", rows[:, ::2].shape, rows.dtype)
            torch.maximum(rows[:, ::2], rows[:, 1::2], out=images).clamp_min_(floor).add_(offset)
        return torch.addcmul(self.shift, images, self.scale).permute(2, 3, 0, 1)
