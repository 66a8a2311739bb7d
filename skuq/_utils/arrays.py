"""Checks on input beyond scikit-learn's own."""

from typing import Any

import numpy as np

# uint8 and float32 stay as they are, and become floats a batch at a time.
ARRAY_CHECKS: dict[str, Any] = {"allow_nd": True, "dtype": [np.float64, np.float32, np.uint8]}
_ROWS_TO_INSPECT = 64
# Images show their scale only if some pixel is brighter than this share of it.
_BRIGHT = 0.06


def check_row_shape(
    X: Any, expected: tuple[int, ...] | None = None, estimator: str = ""
) -> tuple[int, ...]:
    """Return the shape of one row, if it is a table's or an image's and as expected."""
    shape = tuple(X.shape if hasattr(X, "shape") else np.asarray(X).shape)
    if expected is None and (len(shape) > 4 or 0 in shape):
        raise ValueError(
            f"X has shape {shape}. Pass a table (N, features) or images (N, H, W), "
            "(N, C, H, W) or (N, H, W, C)."
        )
    # scikit-learn has its own words for a table of the wrong width.
    involves_images = expected is not None and (len(expected) > 1 or len(shape) > 2)
    if involves_images and shape[1:] != expected:
        hint = " For a single row, pass X[None]." if shape == expected else ""
        raise ValueError(
            f"X has shape {shape}, but {estimator} was fitted on rows of shape {expected}.{hint}"
        )
    return shape[1:]


def pixel_range(X: np.ndarray) -> int | None:
    """Return 255 or 1 if X is plainly images on that scale."""
    if X.ndim == 2:
        return None
    sample = X[:: max(1, len(X) // _ROWS_TO_INSPECT)]
    if sample.min() < 0:
        return None
    if _BRIGHT * 255 < sample.max() <= 255:
        return 255
    return 1 if _BRIGHT < sample.max() <= 1 and (sample % 1).any() else None


def check_pixel_range(X: np.ndarray, fitted: int | None) -> None:
    """Refuse 0-1 images for a model of 0-255 ones, and the reverse."""
    if fitted is not None and (found := pixel_range(X)) not in (None, fitted):
        raise ValueError(
            f"X holds pixels from 0 to {found}, but the model was fitted on pixels from 0 to "
            f"{fitted}. Pass X {'* 255' if fitted == 255 else '/ 255'}."
        )
