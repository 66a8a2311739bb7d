"""Bring raw rows or images to the layout and scale that a network trains well on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from skuq._utils.scales import column_scaling
from skuq._utils.shapes import channels_are_last

# Relative to the mean, a smaller spread is rounding.
_CHANNEL_ROUNDING = 1e-7
_VALUES_PER_CHUNK = 2**20


def channels_first(X: Tensor) -> Tensor:
    """View any batch of images as (batch, channel, height, width); leave a table alone."""
    if X.ndim == 3:
        return X[:, None]
    return X.permute(0, 3, 1, 2) if X.ndim == 4 and channels_are_last(X.shape[1:]) else X


class Scaler(nn.Module):
    """Compute ``(X - centre) * gain`` per column, in float64, or per channel, in float32."""

    centre: Tensor
    gain: Tensor

    def __init__(self, row_shape: Sequence[int]) -> None:
        super().__init__()
        self.output_shape = tuple(channels_first(torch.empty(0, *row_shape)).shape[1:])
        is_table = len(row_shape) == 1
        shape = row_shape if is_table else (self.output_shape[0], 1, 1)
        dtype = torch.float64 if is_table else torch.float32
        self.register_buffer("centre", torch.zeros(shape, dtype=dtype))
        self.register_buffer("gain", torch.ones(shape, dtype=dtype))

    def forward(self, X: Tensor) -> Tensor:
        if X.ndim == 2:
            return (X - self.centre).mul_(self.gain)
        images = channels_first(X).to(
            self.gain.dtype, memory_format=torch.contiguous_format, copy=True
        )
        return images.sub_(self.centre).mul_(self.gain)

    def outline(self, X: Tensor) -> Tensor:
        """Return raw rows as a table or as images, in which to measure distances."""
        return X

    def fit(self, X: Tensor, standardize: bool) -> None:
        if not standardize:
            self.gain.fill_(1 / 255 if X.ndim > 2 and X.dtype == torch.uint8 else 1)
            return
        if X.ndim == 2:
            centre, gain = map(torch.from_numpy, column_scaling(X.cpu().numpy()))
        else:
            centre, gain = _channel_scaling(X)
        self.centre.copy_(centre.view_as(self.centre))
        self.gain.copy_(gain.view_as(self.gain))


def _channel_scaling(X: Tensor) -> tuple[Tensor, Tensor]:
    chunks = channels_first(X).split(max(1, _VALUES_PER_CHUNK // X[0].numel()))
    count, axes = X.numel() // chunks[0].shape[1], (0, 2, 3)
    mean = torch.stack([chunk.double().sum(axes) for chunk in chunks]).sum(0) / count
    squares = [(chunk - mean[:, None, None]).square_().sum(axes) for chunk in chunks]
    std = (torch.stack(squares).sum(0) / count).sqrt()
    return mean, 1 / torch.where(std > _CHANNEL_ROUNDING * mean.abs(), std, mean.abs().clamp(min=1))
