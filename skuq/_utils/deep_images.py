"""Read 16-bit images in full, and bring a set of them to one scale."""

import math
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageFile
from scipy import ndimage

from skuq._utils.images import SENSOR_BITS, as_viewed, opened, own_pixel_limit, upright
from skuq._utils.shapes import as_picture

# The values that become black and white.
Levels = tuple[int, int]

_DEEP_COLOUR = re.compile(r"(RGB[AX]?);16([BLN])")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_SIDE_SAMPLED = 256
# A set that spans less of its sensor's range, as thermal images do, is spread out.
_NARROW = 1 / 4


def deep_pixels(source: Any) -> np.ndarray | None:
    """Return a 16-bit file, Pillow image or array as upright uint16; None for any other image."""
    if isinstance(source, str | os.PathLike):
        with opened(source) as file:
            if file.mode.startswith(("I", "F")):
                return _deep_grey(file)
            if not _choose_byte(file, low=False):
                return None
            high = np.asarray(upright(file), np.uint16)
        with opened(source) as file:
            _choose_byte(file, low=True)
            return high << 8 | np.asarray(upright(file))
    if isinstance(source, Image.Image):
        return _deep_grey(source) if source.mode.startswith("I") else None
    return as_picture(pixels) if (pixels := np.asarray(source)).dtype.str[1:] == "u2" else None


def _deep_grey(image: Image.Image) -> np.ndarray:
    from_0_to_255 = np.asarray(as_viewed(image), np.float32)
    return np.rint(from_0_to_255 * 257).astype(np.uint16)


def _choose_byte(file: ImageFile.ImageFile, low: bool) -> bool:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    for index, tile in enumerate(file.tile):
        if tile.codec_name == "ppm" and tile.args == ("RGB", 65535):
            tile = tile._replace(codec_name="raw", args="RGB;16B")
        layout, *others = tile.args if isinstance(tile.args, tuple) else [tile.args]
        if not (match := _DEEP_COLOUR.fullmatch(str(layout))):
            return False
        layout = f"{match[1]};16{_OTHER_ORDER[match[2]]}" if low else layout
        file.tile[index] = tile._replace(args=(layout, *others))
    return bool(file.tile)


def find_levels(sources: Iterable[Any]) -> Levels | None:
    """Return one scale for the 16-bit images among these, if there are any."""
    with own_pixel_limit():
        ranges = [_range(pixels) for pixels in map(deep_pixels, sources) if pixels is not None]
    if not ranges:
        return None
    low, high = int(np.min(ranges)), int(np.max(ranges))
    white = next(2**bits - 1 for bits in SENSOR_BITS if high < 2**bits)
    if 0 < high - low < _NARROW * white:
        room = math.ceil((high - low) / 2)
        return max(low - room, 0), high + room
    return 0, white


def _range(pixels: np.ndarray) -> tuple[int, int]:
    """Return the darkest and the brightest value, but for hot or dead pixels and lines."""
    step = math.ceil(max(pixels.shape) / _SIDE_SAMPLED)
    sample = np.atleast_3d(pixels)[::step, ::step, :3].astype(np.uint16)
    smooth = ndimage.median_filter(sample, (3, 3, 1), mode="mirror")
    return smooth.min(), smooth.max()


def on_scale(pixels: np.ndarray, levels: Levels | None) -> np.ndarray:
    """Return 8-bit grey or RGB. Without levels, the image is a set of its own."""
    black, white = levels or find_levels([pixels]) or (0, 65535)
    scaled = ((pixels.astype(np.float32) - black) * (255 / (white - black))).clip(0, 255)
    if pixels.shape[2:] == (4,):
        opacity = pixels[..., 3:] / np.float32(max(pixels[..., 3].max(), 1))
        scaled = opacity * scaled[..., :3] + (1 - opacity) * 255
    return np.rint(scaled).astype(np.uint8)
