"""Open image files as a viewer shows them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps

from skuq._utils.shapes import as_picture

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MOST_PIXELS = 80_000_000
# Cameras and scanners store these many bits in a 16-bit file.
_SENSOR_BITS = (8, 10, 12, 14, 16)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    """Yield an image that is not yet decoded. Any failure to read it names the file."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels")
            yield file
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {path}: {error}.") from error


def own_pixel_limit() -> AbstractContextManager[object]:
    """Silence Pillow's warning of images that :func:`opened` refuses anyway, in all threads."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """Return an upright image from 0 to 255: RGB on white, grey, or float grey if 16-bit."""
    with opened(path) as file:
        return plain_image(ImageOps.exif_transpose(file))


def plain_image(image: Image.Image) -> Image.Image:
    """Convert any mode to "RGB", "L" or "F". Pillow alone would clip 16 bits to 8."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, dtype=np.float32)
        full_scale = 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= full_scale):
            raise ValueError(f"its pixels are not all between 0 and {full_scale}")
        values = values / np.float32(full_scale / 255)
        return Image.fromarray(values if (values % 1).any() else values.astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "L" else image.convert("RGB")


def to_rgb(image: Any, stretch: bool) -> Image.Image:
    """Return a path, a Pillow image or an array as upright 8-bit RGB.

    With ``stretch``, a 16-bit image is scaled by the bits that it uses, and so keeps its detail.
    """
    if isinstance(image, str | os.PathLike):
        image = open_image(image)
    elif isinstance(image, Image.Image):
        is_unit_float = image.mode == "F" and image.getextrema()[1] <= 1  # type: ignore[operator]
        if image.mode != "F" or (is_unit_float and stretch):
            image = plain_image(ImageOps.exif_transpose(image))
        stretch = stretch and not is_unit_float
    else:
        return plain_image(
            Image.fromarray(_to_bytes(as_picture(np.asarray(image)), stretch))
        ).convert("RGB")
    if image.mode == "F" and stretch:
        image = Image.fromarray(
            _to_bytes(np.rint(np.asarray(image) * (65535 / 255)).astype(np.uint16), True)
        )
    return image.convert("RGB")


def _to_bytes(pixels: np.ndarray, stretch: bool) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    full_scale = 1 if pixels.dtype.kind in "fb" else 255
    if pixels.dtype == np.uint16:
        bits = next(each for each in _SENSOR_BITS if pixels.max() < 2**each) if stretch else 16
        full_scale = 2**bits - 1
    if not (pixels.min() >= 0 and pixels.max() <= full_scale):
        raise ValueError(
            f"{pixels.dtype} pixels must lie between 0 and {full_scale}, but they run "
            f"from {pixels.min():g} to {pixels.max():g}. Scale them, or pass uint8."
        )
    return np.rint(pixels * (255 / full_scale)).astype(np.uint8)
