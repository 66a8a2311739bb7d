"""How a batch of images is laid out."""

from collections.abc import Sequence

import numpy as np

_USUAL_CHANNEL_COUNTS = (1, 3, 4)


def channels_are_last(row_shape: Sequence[int]) -> bool:
    """Tell (height, width, channels) from (channels, height, width); a tie is the latter."""
    first, _, last = row_shape
    if (first in _USUAL_CHANNEL_COUNTS) != (last in _USUAL_CHANNEL_COUNTS):
        return last in _USUAL_CHANNEL_COUNTS
    return last < first


def as_picture(image: np.ndarray) -> np.ndarray:
    """View one image as Pillow takes it: (height, width) or (height, width, channels)."""
    if image.ndim == 3 and not channels_are_last(image.shape):
        image = np.moveaxis(image, 0, 2)
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"A row of shape {image.shape} is not a grey, RGB or RGBA image.")
    return image[..., 0] if image.shape[2:] == (1,) else image
