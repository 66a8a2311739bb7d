"""Read a folder of images, and bring images to a common shape."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from skuq._utils.images import FORMATS, open_image, plain_image
from skuq._utils.shapes import as_picture, channels_are_last
from skuq.io.reading import (
    MOST_ARRAY_BYTES,
    MOST_IMAGE_FILES,
    ReadOptions,
    Rows,
    check_limit,
    unify_labels,
)

_DEFAULT_SIDE = 32
_LARGEST_SIDE_KEPT = 64
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
# Reported as unreadable, not passed over: the user surely meant them as data.
_OTHER_PICTURES = {".heic", ".heif", ".avif", ".dcm", ".jp2", ".jxl", ".cr2", ".nef", ".dng"}


def is_stray(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not is_stray(name) and Path(parent, name).resolve() not in visited
        )
        yield from (Path(parent, name) for name in sorted(names) if not is_stray(name))


def read_folder(
    folder: Path, options: ReadOptions, labelled: bool, like: tuple[int, ...] | None
) -> Rows:
    """Read images, labelled by their subfolder. For pretrained features, X is their paths."""
    found = list(islice(_files(folder), MOST_IMAGE_FILES + 1))
    check_limit(f"files in {folder}", len(found), MOST_IMAGE_FILES)
    known = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
    paths = [path for path in found if path.suffix.lower() in known | _OTHER_PICTURES]
    if not paths:
        raise ValueError(f"{folder} holds no images.")
    relative = [path.relative_to(folder) for path in paths]
    rows = Rows(np.array(paths), names=pd.DataFrame({"file": [p.as_posix() for p in relative]}))
    if others := sorted(set(found) - set(paths)):
        rows.notes.append(f"{len(others)} file(s) are not images and are left out: {others[0]}")
    if labelled:
        if loose := [path for path in relative if len(path.parts) == 1]:
            raise ValueError(
                f"{folder / loose[0]} has no class. Put each image in a subfolder named after it."
            )
        rows.y = unify_labels([path.parts[0] for path in relative], rows.notes)
    if options.features is None:
        rows.X = _load(paths, options.image_size, like)
        if like is None:
            rows.notes.append(f"Images are read as {rows.X.shape[1:]} (see --image-size).")
    return rows


def _load(paths: list[Path], side: int | None, like: tuple[int, ...] | None) -> np.ndarray:
    images = map(open_image, tqdm(paths, desc="Reading images", delay=2, leave=False))
    if like is not None:
        return conform(images, len(paths), like)
    height = width = side or _DEFAULT_SIDE
    if side is None:
        first = open_image(paths[0]).size
        if max(first) <= _LARGEST_SIDE_KEPT and all(open_image(p).size == first for p in paths):
            width, height = first
    colour = conform(images, len(paths), (height, width, 3))
    return colour if np.ptp(colour, axis=3).any() else colour[..., 0].copy()


def conform(images: Iterable[Image.Image], count: int, shape: tuple[int, ...]) -> np.ndarray:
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
        if image.mode == "F":
            stack = stack.astype(np.float32, copy=False)
        elif n_channels == 1:
            image = image.convert("L")
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        stack[index] = np.atleast_3d(np.asarray(resized))
    return np.moveaxis(stack, 3, 1) if planes_first else stack.reshape(count, *shape)


def conform_array(X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize and recolour an array of uint8 images."""
    return conform((plain_image(Image.fromarray(as_picture(row))) for row in X), len(X), shape)
