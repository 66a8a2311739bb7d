"""Bring images to a common shape."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from skuq._utils.deep_images import deep_pixels
from skuq._utils.images import open_image, own_pixel_limit, plain_image
from skuq._utils.shapes import as_picture, channels_are_last
from skuq.io.reading import MOST_ARRAY_BYTES, check_limit

_DEFAULT_SIDE = 32
_LARGEST_SIDE_KEPT = 64
# What red, green and blue add to a grey, as in Pillow.
_GREY = np.array([[0.299], [0.587], [0.114]])


def load_images(
    paths: list[Path], side: int | None, like: tuple[int, ...] | None, top_8_bits: bool = False
) -> np.ndarray:
    """Read files as rows of the shape ``like`` or, without one, of a shape that suits them."""
    with own_pixel_limit():
        shown = tqdm(paths, desc="Reading images", delay=2, leave=False, disable=None)
        images = map(open_image if top_8_bits else _in_full, shown)
        if like is not None:
            return conform(images, len(paths), like)
        height = width = side or _DEFAULT_SIDE
        if side is None:
            first = open_image(paths[0]).size
            if max(first) <= _LARGEST_SIDE_KEPT and all(open_image(p).size == first for p in paths):
                width, height = first
        colour = conform(images, len(paths), (height, width, 3))
        return colour if np.ptp(colour, axis=3).any() else colour[..., 0].copy()


def _in_full(path: Path) -> Image.Image | list[Image.Image]:
    """Open an image. Pillow has no mode for 16-bit colour, so that comes as planes of floats."""
    if (pixels := deep_pixels(path)) is None or pixels.ndim == 2:
        return open_image(path)
    planes = np.moveaxis(pixels.astype(np.float32) / 257, 2, 0)
    opacity = planes[3] / 255 if len(planes) == 4 else np.float32(1)
    return [Image.fromarray(opacity * plane + (1 - opacity) * 255) for plane in planes[:3]]


def conform(images: Iterable[Any], count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Stack images as rows of ``shape``: uint8, or float32 where 8 bits would lose detail."""
    planes_first = len(shape) == 3 and not channels_are_last(shape)
    if planes_first:
        n_channels, height, width = shape
    else:
        height, width, n_channels = shape if len(shape) == 3 else (*shape, 1)
    if n_channels not in (1, 3):
        raise ValueError(f"Grey or colour images cannot become rows of shape {shape}.")
    check_limit("bytes of images", count * math.prod(shape), MOST_ARRAY_BYTES)
    stack: np.ndarray = np.empty((count, height, width, n_channels), np.uint8)
    for index, image in enumerate(images):
        planes = image if isinstance(image, list) else [image]
        if planes[0].mode == "F":
            stack = stack.astype(np.float32, copy=False)
        elif n_channels == 1:
            planes = [image.convert("L")]
        resized = [each.resize((width, height), Image.Resampling.BILINEAR) for each in planes]
        pixels = np.dstack(list(map(np.asarray, resized)))
        stack[index] = pixels @ _GREY if pixels.shape[2] > n_channels else pixels
    return np.moveaxis(stack, 3, 1) if planes_first else stack.reshape(count, *shape)


def conform_array(X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize and recolour an array of uint8 images."""
    return conform((plain_image(Image.fromarray(as_picture(row))) for row in X), len(X), shape)
