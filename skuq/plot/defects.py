"""Photos, with the places marked that are unlike the good ones."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageChops, ImageFilter, ImageOps

from skuq._utils.images import to_rgb
from skuq.metrics.uncertainty import pass_through
from skuq.plot.style import RED, Display

_SIDE, _GAP, _MOST_PHOTOS = 256, 8, 36
# The tint leaves the defect itself visible.
_TINT = 0.2


def with_map(photo: Image.Image, odd: np.ndarray) -> Image.Image:
    """Outline where one of ``predict_map``'s maps is above 1."""
    smooth = Image.fromarray(odd.astype(np.float32)).resize(photo.size, Image.Resampling.BICUBIC)
    inside = Image.fromarray((np.asarray(smooth) > 1).astype(np.uint8) * 255)
    outline = ImageChops.subtract(inside.filter(ImageFilter.MaxFilter(5)), inside)
    mask = ImageChops.lighter(outline, inside.point(lambda value: int(_TINT * value)))
    return Image.composite(Image.new("RGB", photo.size, RED), photo.convert("RGB"), mask)


class DefectMapDisplay(Display):
    """Up to 36 photos side by side, with their odd places outlined.

    Parameters
    ----------
    photos : sequence
        Paths, Pillow images or arrays.
    maps : ndarray of shape (n_samples, height, width)
        From :meth:`skuq.LowShotDetector.predict_map`.

    Attributes
    ----------
    image_
        The picture of all the photos, row after row.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, photos: Sequence[Any], maps: np.ndarray) -> None:
        self.photos, self.maps = list(photos), maps

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Axes | None = None) -> Self:
        """Compare some photos with the good ones, and draw them.

        Parameters
        ----------
        estimator : fitted estimator
            A detector of photos. It may sit in a pipeline.
        X : array-like
            Photos, or rows with a photo.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        detector, rows = pass_through(estimator, X)
        maps = detector.predict_map(rows)
        return cls.from_predictions(detector.photos_.sources(rows), maps, ax=ax)

    @classmethod
    def from_predictions(cls, photos: Any, maps: np.ndarray, *, ax: Axes | None = None) -> Self:
        """Draw given maps on their photos.

        Parameters
        ----------
        photos, maps : sequence
            As for the class.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(photos, maps).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the photos in their order.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        if not 0 < len(self.photos) == len(self.maps) <= _MOST_PHOTOS:
            raise ValueError(
                f"It takes 1 to {_MOST_PHOTOS} photos and a map for each, but there are "
                f"{len(self.photos)} photos and {len(self.maps)} maps."
            )
        n_columns, step = math.ceil(math.sqrt(len(self.photos))), _SIDE + _GAP
        n_rows = math.ceil(len(self.photos) / n_columns)
        sheet = Image.new("RGB", (n_columns * step - _GAP, n_rows * step - _GAP), "white")
        for place, (photo, odd) in enumerate(zip(self.photos, self.maps, strict=True)):
            small = ImageOps.contain(to_rgb(photo, stretch=True), (_SIDE, _SIDE))
            sheet.paste(with_map(small, odd), (place % n_columns * step, place // n_columns * step))
        self.image_ = self._use_axes(ax).imshow(sheet)
        self.ax_.set_axis_off()
        return self
