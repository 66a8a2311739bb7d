"""Open image files as a viewer shows them."""

import os
import warnings

import numpy as np
from PIL import Image, ImageOps

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MOST_PIXELS = 80_000_000


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """Return an upright image from 0 to 255: RGB on white, grey, or float grey if 16-bit."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=FORMATS) as file:
                if file.width * file.height > MOST_PIXELS:
                    raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels")
                return plain_image(ImageOps.exif_transpose(file))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {path}: {error}.") from error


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
