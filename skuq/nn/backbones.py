"""Backbones: modules that map an input to a row of features."""

import copy
import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skuq.nn.fused import FrozenBlocks, QuickBackwardConv, train_blocks, used_size

_STUDY_SIDE = 32
_SMALLEST_UNPADDED_SIDE = 24
# The fused blocks' transforms grow with the image's side, and stop paying beyond this.
_LARGEST_FUSED_SIDE = 64
_LARGEST_FEATURE_MAP = 4
_BLOCK = nn.Conv2d, nn.ReLU, nn.BatchNorm2d, nn.MaxPool2d


def _dense_layers(sizes: Sequence[int]) -> list[nn.Module]:
    return [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())]


class MLP(nn.Sequential):
    """Dense ReLU layers on the flattened input.

    Parameters
    ----------
    input_shape : tuple of int
        The shape of one row.
    hidden_layer_sizes : sequence of int, default=(128, 128)
        The width of each layer.
    """

    def __init__(
        self, input_shape: Sequence[int], hidden_layer_sizes: Sequence[int] = (128, 128)
    ) -> None:
        layers = _dense_layers([math.prod(input_shape), *hidden_layer_sizes])
        super().__init__(nn.Flatten(-len(input_shape)), *layers)


class Mirror(nn.Module):
    """Mirror images out to at least ``side`` pixels, repeating the edge pixel."""

    rows: Tensor
    columns: Tensor

    def __init__(self, size: Sequence[int], side: int) -> None:
        super().__init__()
        self.adds_pixels = min(size) < side
        for name, length in zip(("rows", "columns"), size, strict=True):
            extra = max(side - length, 0)
            source = np.pad(np.arange(length), (extra // 2, extra - extra // 2), "symmetric")
            self.register_buffer(name, torch.from_numpy(source), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] == (len(self.rows), len(self.columns)) and not self.adds_pixels:
            return images
        return images.index_select(2, self.rows).index_select(3, self.columns)


class ConvNet(nn.Module):
    """The study's network: three blocks of convolution, ReLU, batch norm and pooling.

    Sides of 24 to 31 pixels are mirrored out to 32. Smaller images get padded convolutions,
    and the last feature map of large ones is averaged down to 4 by 4.

    Parameters
    ----------
    input_shape : tuple of int
        Channels, height and width.
    hidden_layer_sizes : sequence of int, default=(256,)
        The dense ReLU layers after the blocks.
    **batch_norm
        Passed to :class:`torch.nn.BatchNorm2d`.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_layer_sizes: Sequence[int] = (256,),
        **batch_norm: Any,
    ) -> None:
        super().__init__()
        channels, *size = input_shape
        self.padded = min(size) < _SMALLEST_UNPADDED_SIDE
        self.mirror = Mirror(size, 0 if self.padded else _STUDY_SIDE)
        self.size = len(self.mirror.rows), len(self.mirror.columns)
        self.blocks = nn.Sequential()
        for n_in, n_out in pairwise((channels, 64, 128, 128)):
            layers: OrderedDict[str, nn.Module] = OrderedDict(
                conv=nn.Conv2d(n_in, n_out, 3, padding=int(self.padded)),
                relu=nn.ReLU(),
                norm=nn.BatchNorm2d(n_out, **batch_norm),
                pool=nn.MaxPool2d(2, ceil_mode=self.padded),
            )
            self.blocks.append(nn.Sequential(layers))
        sides = [math.ceil(side / 8) if self.padded else (side - 14) // 8 for side in self.size]
        height, width = (min(side, _LARGEST_FEATURE_MAP) for side in sides)
        self.dense = nn.Sequential(
            nn.Identity() if sides == [height, width] else nn.AdaptiveAvgPool2d((height, width)),
            nn.Flatten(),
            *_dense_layers([128 * height * width, *hidden_layer_sizes]),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, channel, height, width) images to features."""
        images = self.mirror(images)
        fused_step = self.training and torch.is_grad_enabled() and not images.requires_grad
        if fused_step and self._can_fuse():
            return self.dense(train_blocks(list(self.blocks), images))
        # Restriding, unlike contiguous(), also marks one-channel images as channels-last.
        return self.dense(self.blocks(images.clone(memory_format=torch.channels_last)))

    def frozen(self) -> nn.Module:
        """Return a module for prediction alone, valid until the weights change."""
        if not self._can_fuse():
            return self
        return nn.Sequential(self.mirror, FrozenBlocks(list(self.blocks), self.size), self.dense)

    def split(self) -> tuple["ConvNet", nn.Sequential]:
        """Return copies of the convolutional part and of the dense layers after it."""
        trunk = copy.deepcopy(self)
        layers = list(trunk.dense)
        trunk.dense = nn.Sequential(*layers[:2])
        return trunk, nn.Sequential(*layers[2:])

    def rewire_for_gradients(self) -> None:
        """Give a frozen copy the same outputs and gradients, from fewer operations."""
        if not self._can_fuse():
            return
        height, width = used_size(self.size)
        self.mirror.rows, self.mirror.columns = (
            self.mirror.rows[:height],
            self.mirror.columns[:width],
        )
        blocks: list[Any] = list(self.blocks)
        for depth, block in enumerate(blocks):
            conv = QuickBackwardConv(block.conv, (height, width)) if depth else block.conv
            layers = OrderedDict(conv=conv, pool=block.pool, relu=block.relu, norm=block.norm)
            self.blocks[depth] = nn.Sequential(layers)
            height, width = (height - 2) // 2, (width - 2) // 2

    def _can_fuse(self) -> bool:
        blocks: list[Any] = list(self.blocks)
        return (
            not self.padded
            and max(self.size) <= _LARGEST_FUSED_SIDE
            and all(
                tuple(map(type, block)) == _BLOCK
                and block.norm.weight.is_cpu
                and block.norm.momentum is not None
                and bool(block.norm.weight.min() > 0)
                for block in blocks
            )
        )
