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

from skuq.nn.fast.fused import FrozenBlocks, QuickBackwardConv, train_blocks, used_size
from skuq.nn.shortcuts import (
    Shortcuts,
    TensorFunction,
    has_tied_weights,
    in_batches,
    in_double,
    is_made_of,
)

_STUDY_SIDE = 32
_SMALLEST_UNPADDED_SIDE = 24
# The fused blocks' transforms grow with the image's side, and stop paying beyond this.
_LARGEST_FUSED_SIDE = 64
_LARGEST_FEATURE_MAP = 4
_CHANNELS = 64, 128, 128
_BLOCK = nn.Conv2d, nn.ReLU, nn.BatchNorm2d, nn.MaxPool2d
_DENSE_PARTS = nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.ReLU
# Fused blocks keep their buffers, so they can take more pixels at a time than plain layers.
_FUSED_PIXELS_IN_CACHE = 2**15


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

    def shortcuts(self) -> Shortcuts:
        """Offer the fast paths, unless the layers have been changed."""
        kinds = [type(layer) for layer in self]
        as_built = [nn.Flatten] + [nn.Linear, nn.ReLU] * (len(self) // 2)
        is_intact = kinds == as_built and is_made_of(self, kinds) and not has_tied_weights(self)
        if is_intact and all(layer.bias is not None for layer in list(self)[1::2]):
            return _MLPShortcuts(self)
        return _AlteredMLPShortcuts(self)


class _AlteredMLPShortcuts(Shortcuts):
    def feature_function(self, own_copy: bool = False) -> TensorFunction:
        precise = self.backbone.double() if own_copy else in_double(self.backbone)
        return lambda inputs: precise(inputs.to(torch.float64, copy=True))


class _MLPShortcuts(_AlteredMLPShortcuts):
    is_sound = is_replayable = True

    def dense_layers(self) -> list[nn.Linear]:
        return list(self.backbone)[1::2]

    def copy_for_gradients(self) -> tuple[nn.Module, torch.dtype, bool]:
        return in_double(self.backbone), torch.float64, True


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


class AveragePool(nn.AdaptiveAvgPool2d):
    """Pool by two products on a GPU, where torch's own backward pass is not repeatable."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if input.is_cpu else self.by_products(input)

    def by_products(self, images: Tensor) -> Tensor:
        """Pool an identity matrix for each axis, and multiply by those."""
        sizes: Any = self.output_size
        down, across = (
            nn.functional.adaptive_avg_pool1d(torch.eye(n_in, device=images.device), n_out)
            for n_in, n_out in zip(images.shape[2:], sizes, strict=True)
        )
        return down.T.to(images.dtype) @ images @ across.to(images.dtype)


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
        for n_in, n_out in pairwise((channels, *_CHANNELS)):
            layers: OrderedDict[str, nn.Module] = OrderedDict(
                conv=nn.Conv2d(n_in, n_out, 3, padding=int(self.padded)),
                relu=nn.ReLU(),
                norm=nn.BatchNorm2d(n_out, **batch_norm),
                pool=nn.MaxPool2d(2, ceil_mode=self.padded),
            )
            self.blocks.append(nn.Sequential(layers))
        sides = list(self.size)
        for _ in self.blocks:
            sides = [math.ceil(side / 2) if self.padded else (side - 2) // 2 for side in sides]
        height, width = (min(side, _LARGEST_FEATURE_MAP) for side in sides)
        self.dense = nn.Sequential(
            nn.Identity() if sides == [height, width] else AveragePool((height, width)),
            nn.Flatten(),
            *_dense_layers([_CHANNELS[-1] * height * width, *hidden_layer_sizes]),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Map images to features.

        Parameters
        ----------
        images : Tensor of shape (batch, channel, height, width)
            The images.
        """
        images = self.mirror(images)
        fused_step = self.training and torch.is_grad_enabled() and not images.requires_grad
        if fused_step and self._can_fuse():
            return self.dense(train_blocks(list(self.blocks), images))
        # Restriding, unlike contiguous(), also marks one-channel images as channels-last.
        return self.dense(self.blocks(images.clone(memory_format=torch.channels_last)))

    def shortcuts(self) -> Shortcuts:
        """Offer the fast paths, unless the layers have been changed."""
        is_intact = (
            self._has_usual_blocks()
            and is_made_of([self.mirror], [Mirror])
            and is_made_of(self.dense.modules(), [*_DENSE_PARTS, AveragePool])
            and all(layer.bias is not None for layer in self.dense if hasattr(layer, "bias"))
            and not has_tied_weights(self)
        )
        return _ConvNetShortcuts(self) if is_intact else _AlteredConvNetShortcuts(self)

    def _has_usual_blocks(self) -> bool:
        blocks: list[Any] = list(self.blocks)
        return (
            len(blocks) == len(_CHANNELS)
            and is_made_of([self.blocks, *blocks], [nn.Sequential])
            and all(_is_usual_block(block, self.padded) for block in blocks)
        )

    def _can_fuse(self) -> bool:
        if self.padded or max(self.size) > _LARGEST_FUSED_SIDE or not self._has_usual_blocks():
            return False
        if torch.is_autocast_enabled("cpu"):
            return False
        norms: list[Any] = [block.get_submodule("norm") for block in self.blocks]
        return all(
            norm.weight.is_cpu
            and norm.training == self.training
            and norm.momentum is not None
            and bool(norm.weight.min() > 0)
            for norm in norms
        )


def _is_usual_block(block: Any, padded: bool) -> bool:
    if tuple(map(type, block)) != _BLOCK or not is_made_of(block, _BLOCK):
        return False
    conv, _, norm, pool = block
    return (
        (conv.kernel_size, conv.stride, conv.dilation, conv.groups) == ((3, 3), (1, 1), (1, 1), 1)
        and (conv.padding, conv.padding_mode) == ((int(padded),) * 2, "zeros")
        and conv.bias is not None
        and (norm.affine and norm.track_running_stats)
        and (pool.kernel_size, pool.stride, pool.padding, pool.dilation) == (2, 2, 0, 1)
        and pool.ceil_mode == padded
    )


class _AlteredConvNetShortcuts(Shortcuts):
    def split(self) -> tuple[nn.Module, nn.Sequential]:
        if not is_made_of([self.backbone.dense], [nn.Sequential]):
            return super().split()
        trunk = copy.deepcopy(self.backbone)
        pool, flatten, *dense = trunk.dense
        trunk.dense = nn.Sequential(pool, flatten)
        return trunk, nn.Sequential(*dense)


class _ConvNetShortcuts(_AlteredConvNetShortcuts):
    is_sound = is_replayable = reuses_memory = True
    # Its products are too thin to share between threads.
    side_by_side = True

    def feature_function(self, own_copy: bool = False) -> TensorFunction:
        net = self.backbone
        if not net._can_fuse():
            return super().feature_function()
        frozen = nn.Sequential(net.mirror, FrozenBlocks(list(net.blocks), net.size), net.dense)
        return in_batches(frozen, _FUSED_PIXELS_IN_CACHE)

    def copy_for_gradients(self) -> tuple[nn.Module, torch.dtype, bool]:
        net = copy.deepcopy(self.backbone).float()
        if net._can_fuse():
            with torch.no_grad():
                _rewire_for_gradients(net)
        return net, torch.float32, True


def _rewire_for_gradients(net: Any) -> None:
    """Give a copy the same outputs and gradients, from fewer operations."""
    height, width = used_size(net.size)
    net.mirror.rows, net.mirror.columns = net.mirror.rows[:height], net.mirror.columns[:width]
    for depth, block in enumerate(list(net.blocks)):
        conv = QuickBackwardConv(block.conv, (height, width)) if depth else block.conv
        layers = OrderedDict(conv=conv, pool=block.pool, relu=block.relu, norm=block.norm)
        net.blocks[depth] = nn.Sequential(layers)
        height, width = (height - 2) // 2, (width - 2) // 2
