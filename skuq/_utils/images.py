"""Open image files as a viewer shows them."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageSequence

from skuq._utils.shapes import as_picture

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
MOST_PIXELS = 80_000_000
_HEIC_ADVICE = (
    "skuq does not read HEIC. Convert it to JPEG: export it from your photo program, or run "
    "ImageMagick's `magick mogrify -format jpg *.heic`, and move the originals out of the folder"
)
# Reported as unreadable, not passed over: the user surely meant them as data.
_OTHER_PICTURES = {".heic", ".heif", ".dcm", ".jp2", ".jxl", ".cr2", ".nef", ".dng"}
# Cameras and scanners store these many bits in a 16-bit file.
SENSOR_BITS = (8, 10, 12, 14, 16)
# A TIFF's page with one of these bits in this tag is a preview or a mask of another.
_KIND_OF_PAGE, _PREVIEW_OR_MASK = 254, 0b101
# By the EXIF tag of orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_picture(name: str) -> bool:
    # Every cell of a wide table's row comes here, and making a Path is slow.
    suffix = os.path.splitext(name)[1].lower()  # noqa: PTH122
    return suffix in _OTHER_PICTURES or Image.registered_extensions().get(suffix) in FORMATS


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    """Yield an image that is not yet decoded. Any failure to read it names the file."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels")
            if _has_more_pages(file):
                raise ValueError("it has several pages or frames. Save each as a file of its own")
            yield file
    except (OSError, SyntaxError, ValueError, RuntimeError, Image.DecompressionBombError) as error:
        is_heic = Path(path).suffix.lower() in (".heic", ".heif")
        reason = _HEIC_ADVICE if is_heic and Path(path).exists() else error
        raise ValueError(f"Cannot read the image {path}: {reason}.") from error


def _has_more_pages(file: Any) -> bool:
    # A phone's JPEG may carry a depth map or a preview, and is still one photo.
    if file.format == "MPO" or not getattr(file, "is_animated", False):
        return False
    if file.format != "TIFF":
        return True
    pages: Iterator[Any] = islice(ImageSequence.Iterator(file), 1, None)
    found = any(not page.tag_v2.get(_KIND_OF_PAGE, 0) & _PREVIEW_OR_MASK for page in pages)
    file.seek(0)
    return found


def own_pixel_limit() -> AbstractContextManager[object]:
    """Silence Pillow's warning of images that :func:`opened` refuses anyway, in all threads."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """Return an upright image from 0 to 255: RGB on white, grey, or float grey if 16-bit."""
    with opened(path) as file:
        return as_viewed(file)


def as_viewed(image: Image.Image) -> Image.Image:
    """Return a plain image with the turn, the colours and the white that its tags ask for."""
    shown = plain_image(_in_srgb(upright(image)))
    tags = getattr(image, "tag_v2", {})
    # Pillow itself turns such a TIFF round only if it has up to 8 bits.
    if image.mode.startswith("I;16") and tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        return Image.fromarray(255 - np.asarray(shown))
    return shown


def upright(image: Image.Image) -> Image.Image:
    """Return a turned copy. Pillow's exif_transpose writes all tags anew, and fails on odd ones."""
    image.load()
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    turned = image.copy() if turn is None else image.transpose(turn)
    turned.info = {key: image.info[key] for key in {"icc_profile", "transparency"} & {*image.info}}
    return turned


def _in_srgb(image: Image.Image) -> Image.Image:
    """Apply a colour profile. A viewer passes over one that is damaged or does not fit."""
    profile = image.info.pop("icc_profile", None)
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        with suppress(OSError, ImageCms.PyCMSError):
            own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(own):
                usual, mode = ImageCms.createProfile("sRGB"), image.mode.replace("CMYK", "RGB")
                return ImageCms.profileToProfile(image, own, usual, outputMode=mode) or image
    return image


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

    With ``stretch``, a 16-bit array or grey image is scaled by the bits that it uses.
    """
    if isinstance(image, str | os.PathLike):
        image = open_image(image)
    elif isinstance(image, Image.Image):
        is_unit_float = image.mode == "F" and image.getextrema()[1] <= 1  # type: ignore[operator]
        if image.mode != "F" or (is_unit_float and stretch):
            image = as_viewed(image)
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
        bits = next(each for each in SENSOR_BITS if pixels.max() < 2**each) if stretch else 16
        full_scale = 2**bits - 1
    if not (pixels.min() >= 0 and pixels.max() <= full_scale):
        raise ValueError(
            f"{pixels.dtype} pixels must lie between 0 and {full_scale}, but they run "
            f"from {pixels.min():g} to {pixels.max():g}. Scale them, or pass uint8."
        )
    return np.rint(pixels * (255 / full_scale)).astype(np.uint8)
