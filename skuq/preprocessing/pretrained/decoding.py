"""Bring an image to the size that a pretrained model reads, decoding no more than that takes."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image

from skuq._utils.images import as_viewed, opened

# Decoded pixels per resized pixel, along a side, for features that keep a cosine of 0.999. A whole
# frame is resized to a smaller side than one that will be cropped.
MARGIN, MARGIN_OF_A_WHOLE_FRAME = 2.75, 4
# In grey levels between neighbours. In a smoother picture, the model magnifies any difference.
_LEAST_ROUGHNESS = 1.5
_TURNED_ON_ITS_SIDE = 5, 6, 7, 8


class Resizing(NamedTuple):
    """An image processor's first step: to a shortest edge, or to a width and height."""

    size: int | tuple[int, int]
    resample: int

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        if not isinstance(self.size, int):
            return self.size
        longest = int(self.size * max(width, height) / min(width, height))
        return (self.size, longest) if width <= height else (longest, self.size)

    def __call__(self, image: Image.Image) -> Image.Image:
        return image.resize(self.size_for(*image.size), self.resample)


def probe_picture() -> Image.Image:
    """Return a fixed picture with both smooth and sharp parts."""
    rows, columns = np.indices((401, 613))
    planes = rows * 255 // 400, (rows // 40 + columns // 60) % 2 * 200, (rows**2 + columns**2) // 99
    return Image.fromarray(np.stack(planes, axis=2).astype(np.uint8))


def find_resizing(processor: Any) -> Resizing | None:
    """Return the step, if doing it beforehand leaves the processor's output exactly as it is."""
    sizes, resample = (
        dict(getattr(processor, "size", None) or {}),
        getattr(processor, "resample", 0),
    )
    candidates: list[int | tuple[int, int]] = []
    if edge := sizes.get("shortest_edge"):
        candidates = [edge, int(edge / (getattr(processor, "crop_pct", None) or 1)), (edge, edge)]
    elif sizes.get("width") and sizes.get("height"):
        candidates = [(sizes["width"], sizes["height"])]
    if not candidates or not isinstance(resample, int) or resample == Image.Resampling.NEAREST:
        return None
    card = probe_picture()
    expected = processor(card)["pixel_values"]
    for resizing in (Resizing(size, resample) for size in candidates):
        if np.array_equal(processor(resizing(card))["pixel_values"], expected):
            return resizing
    return None


class WholeFrame(NamedTuple):
    """An image processor without its crop: the size that it gives, and what it does to colours."""

    resizing: Resizing
    black: torch.Tensor
    primaries: torch.Tensor

    def __call__(self, images: list[Image.Image]) -> torch.Tensor:
        colours = torch.from_numpy(np.array(images)).float() / 255
        return (self.black + colours @ self.primaries).permute(0, 3, 1, 2).contiguous()


def find_whole_frame(processor: Any) -> WholeFrame | None:
    """Learn it from plain pictures, since processors crop in many ways and some cannot be stopped.

    Return None for a processor whose output takes the picture's shape, and so has all of it.
    """

    def process(colour: str, size: tuple[int, int] = (400, 300)) -> torch.Tensor:
        return processor([Image.new("RGB", size, colour)], return_tensors="pt")["pixel_values"][0]

    plain = torch.stack([process(colour) for colour in ("black", "red", "lime", "blue")])
    if process("black", (300, 400)).shape != plain[0].shape:
        return None
    height, width = plain.shape[-2:]
    colours = plain[..., height // 2, width // 2].float()
    resample = getattr(processor, "resample", None) or Image.Resampling.BICUBIC
    return WholeFrame(Resizing((width, height), resample), colours[0], colours[1:] - colours[0])


def decode_reduced(
    path: str | os.PathLike[str], resizing: Resizing, margin: float = MARGIN
) -> Image.Image | None:
    """Return a large JPEG as upright, resized RGB; None for a file that needs decoding in full."""
    reduced, graininess = _decode_at(path, resizing, margin)
    # Grain needs more pixels. A fine pattern, such as a weave, leaves moiré unless it has all.
    if 1 < graininess <= 2:
        reduced, graininess = _decode_at(path, resizing, 2 * margin)
    return reduced if graininess <= 2 else None


def _decode_at(
    path: str | os.PathLike[str], resizing: Resizing, margin: float
) -> tuple[Image.Image | None, float]:
    """Decode a large JPEG at a half, a quarter or an eighth, and resize it.

    Also return how many times rougher it was before resizing; most photos are under 1.
    """
    with opened(path) as file:
        width, height = file.size
        least = math.ceil(margin * np.max(resizing.size))
        draft = file.draft(None, (least, least))
        if draft is None or file.size == (width, height):
            return None, math.inf
        if file.getexif().get(ExifTags.Base.Orientation) in _TURNED_ON_ITS_SIDE:
            size = resizing.size_for(height, width)[::-1]
        else:
            size = resizing.size_for(width, height)
        resized = file.resize(size, resizing.resample, box=draft[1])
        if (roughness := _roughness(resized)) < _LEAST_ROUGHNESS:
            return None, math.inf
        return as_viewed(resized).convert("RGB"), _roughness(file) / roughness


def _roughness(image: Image.Image) -> float:
    grey = np.asarray(image.convert("L"), dtype=np.int16)
    return float(sum(np.abs(np.diff(lines[::4])).mean() for lines in (grey, grey.T)) / 2)
