"""Unpadded 3x3 convolutions as a few large matrix products, for small images on a CPU.

Images are laid out as (height, width, batch, channel), so that a transform along an image
axis is one product over the whole batch.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skuq.nn.fast.scratch import scratch

# Interpolation points for each width of tile. Small ones of mixed sign keep float32 rounding near
# 1e-5; those of the two widest minimise its variance.
_POINTS = {width: (0.0, 1.0, -1.0, 0.5, -2.0, 2.0)[: width + 1] for width in (2, 3, 4, 5)} | {
    6: (0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0),
    7: (0.232, -0.232, 0.676, -0.676, 1.126, -1.126, 2.179, -2.179),
}
# Wider tiles need fewer products but round three times as much, which training does not feel.
_WIDEST_TILE, _WIDEST_TILE_IN_TRAINING = 5, 7


class _Axis(NamedTuple):
    """Winograd's matrices for one image axis."""

    inputs: Tensor  # (points * tiles, size)
    kernel: Tensor  # (points, 3)
    outputs: Tensor  # (points * tiles, size - 2)


@cache
def _axis(size: int, dtype: torch.dtype, widest: int) -> _Axis:
    """Build the Toom-Cook matrices, for the tile width that needs the fewest products."""
    tile = min(range(2, widest + 1), key=lambda width: math.ceil((size - 2) / width) * (width + 2))
    n_points, n_tiles = tile + 2, math.ceil((size - 2) / tile)

    def evaluate(n_terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[tile], n_terms, increasing=True)
        at_infinity = np.eye(n_terms)[-1]
        return np.vstack([finite, at_infinity])

    def tiled(matrix: np.ndarray, length: int) -> np.ndarray:
        rows = np.zeros((n_points, n_tiles, n_tiles * tile + 2))
        for index in range(n_tiles):
            rows[:, index, index * tile : index * tile + matrix.shape[1]] = matrix
        return rows[..., :length].reshape(-1, length)

    inputs = tiled(np.linalg.inv(evaluate(n_points)).T, size)
    matrices = inputs, evaluate(3), tiled(evaluate(tile), size - 2)
    return _Axis(*(torch.tensor(matrix, dtype=dtype, device="cpu") for matrix in matrices))


def _product(name: object, left: Tensor, right: Tensor) -> Tensor:
    out = scratch(name, (len(right), left.shape[-2], right.shape[-1]), right.dtype)
    return torch.bmm(left.expand(len(right), -1, -1), right, out=out)


class WinogradConvolution:
    """Winograd's minimal filtering: about a third of a direct convolution's products."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, size: tuple[int, int], slot: int
    ) -> None:
        widest = _WIDEST_TILE if bias is None else _WIDEST_TILE_IN_TRAINING
        self.down, self.across = (_axis(side, weight.dtype, widest) for side in size)
        self.bias, self.slot = bias, slot
        self.kernel_transform = torch.einsum(
            "ai,bj->baij", self.down.kernel, self.across.kernel
        ).reshape(-1, 9)
        n_out, n_in = weight.shape[:2]
        taps = weight.permute(2, 3, 0, 1).reshape(9, -1)
        self.kernels = (self.kernel_transform @ taps).view(-1, n_out, n_in)

    def forward(self, images: Tensor) -> Tensor:
        self.tiles = self._spread(
            ("tiles", self.slot), images, self.down.inputs, self.across.inputs
        )
        products = _product("products", self.tiles, self.kernels.mT)
        out = self._gather(("out", self.slot), products, self.down.outputs, self.across.outputs)
        return out if self.bias is None else out.add_(self.bias)

    def backward(self, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        """Return the gradients of the last input, the weight and the bias."""
        tiles = self._gradient_tiles(gradient)
        kernels = _product("kernel gradient", tiles.mT, self.tiles)
        weight = (self.kernel_transform.T @ kernels.flatten(1)).view(3, 3, *kernels.shape[1:])
        return self._to_input(tiles), weight.permute(2, 3, 0, 1), gradient.sum((0, 1, 2))

    def input_gradient(self, gradient: Tensor) -> Tensor:
        """Return the input's gradient alone, which needs no forward pass."""
        return self._to_input(self._gradient_tiles(gradient))

    def _gradient_tiles(self, gradient: Tensor) -> Tensor:
        return self._spread("products", gradient, self.down.outputs, self.across.outputs)

    def _to_input(self, tiles: Tensor) -> Tensor:
        products = _product("tile gradient", tiles, self.kernels)
        return self._gather("image gradient", products, self.down.inputs, self.across.inputs)

    def _spread(self, name: object, images: Tensor, down: Tensor, across: Tensor) -> Tensor:
        """Map (height, width, batch, channel) to (points, tiles * batch, channel)."""
        half = _product("half", across, images.flatten(2))
        half = half.view(len(images), len(self.across.kernel), -1).transpose(0, 1)
        return _product(name, down, half).view(len(self.kernels), -1, images.shape[-1])

    def _gather(self, name: object, tiles: Tensor, down: Tensor, across: Tensor) -> Tensor:
        """Apply the transpose of :meth:`_spread`."""
        height, width, channels = down.shape[1], across.shape[1], tiles.shape[-1]
        tiles = tiles.view(len(self.across.kernel), len(down), -1)
        half = scratch("half", (height, len(tiles), tiles.shape[-1]), tiles.dtype)
        for point, part in enumerate(tiles):
            torch.mm(down.T, part, out=half[:, point])
        images = _product(name, across.T, half.view(height, len(across), -1))
        return images.view(height, width, -1, channels)


class PatchConvolution:
    """One product with the image's patches: the fastest way for a few input channels."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # The bias is one more tap, on a row of ones.
        self.n_taps = weight[0].numel()
        self.kernels = torch.column_stack([weight.flatten(1), *([] if bias is None else [bias])])

    def forward(self, images: Tensor) -> Tensor:
        planes = images.permute(3, 0, 1, 2).contiguous()
        windows = planes.unfold(1, 3, 1).unfold(2, 3, 1).permute(0, 4, 5, 1, 2, 3)
        size = windows.shape[3:]
        self.patches = scratch("patches", (self.kernels.shape[1], size.numel()), images.dtype)
        self.patches[: self.n_taps].view(windows.shape).copy_(windows)
        self.patches[self.n_taps :] = 1
        out = scratch(("out", 0), (size.numel(), len(self.kernels)), images.dtype)
        return torch.mm(self.patches.T, self.kernels.T, out=out).view(*size, -1)

    def backward(self, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        """Return the gradients of the weight and the bias; the input is data and needs none."""
        kernels = (self.patches @ gradient.flatten(0, 2)).T
        return None, kernels[:, :-1].reshape(len(kernels), -1, 3, 3), kernels[:, -1]


def convolution(
    weight: Tensor, bias: Tensor | None, size: tuple[int, int], depth: int
) -> PatchConvolution | WinogradConvolution:
    """Prepare the convolution of the block at ``depth``; prediction needs no bias."""
    if depth == 0:
        return PatchConvolution(weight, bias)
    # Only a backward pass needs each block's values kept apart.
    return WinogradConvolution(weight, bias, size, 0 if bias is None else depth)
