"""Uncertainty over the plane of two features."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skuq.metrics.uncertainty import predict_uncertainty
from skuq.plot.style import OTHER_MARKERS, Display, legend_label

_CLASS_LOOKS = [
    {"marker": marker, "color": colour}
    for marker, colour in zip(
        ("o", "^", "s", *OTHER_MARKERS), ("w", "k", "#56B4E9") * 3, strict=True
    )
]


class UncertaintyMapDisplay(Display):
    """A heat map of uncertainty, with the training points on it.

    Parameters
    ----------
    xx0, xx1, uncertainty : ndarray of shape (n, m)
        A grid from :func:`numpy.meshgrid`, and its uncertainties.
    X, y : array-like, default=None
        Points to mark, and their classes.

    Attributes
    ----------
    surface_, colorbar_, points_
        The map, its colour bar or None, and one collection per class.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(
        self,
        xx0: np.ndarray,
        xx1: np.ndarray,
        uncertainty: np.ndarray,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
    ) -> None:
        self.xx0, self.xx1, self.uncertainty, self.X, self.y = xx0, xx1, uncertainty, X, y

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        measure: str = "auto",
        grid_resolution: int = 120,
        margin: float = 0.5,
        **kwargs: Any,
    ) -> Self:
        """Predict a grid around X, and draw it.

        Parameters
        ----------
        estimator : fitted estimator
            It may sit in a pipeline or a search.
        X : array-like of shape (n_samples, 2)
            The points to mark.
        y : array-like, default=None
            Their classes.
        measure : str, default="auto"
            As in :func:`skuq.predict_uncertainty`.
        grid_resolution : int, default=120
            Grid points along each axis.
        margin : float, default=0.5
            How far the grid reaches beyond X, as a share of its range.
        **kwargs
            Passed to :meth:`from_predictions`.

        Returns
        -------
        display
            The drawn display.
        """
        points = check_array(X)
        if points.shape[1] != 2:
            raise ValueError(f"An uncertainty map needs 2 features, but X has {points.shape[1]}.")
        reach = margin * np.ptp(points, axis=0)
        axes = np.linspace(points.min(axis=0) - reach, points.max(axis=0) + reach, grid_resolution)
        xx0, xx1 = np.meshgrid(*axes.T)
        grid = np.column_stack([xx0.ravel(), xx1.ravel()])
        is_frame = isinstance(X, pd.DataFrame)
        values = predict_uncertainty(
            estimator, pd.DataFrame(grid, columns=X.columns) if is_frame else grid, measure
        ).reshape(xx0.shape)
        classes = y if is_classifier(estimator) else None
        display = cls.from_predictions(xx0, xx1, values, X=points, y=classes, **kwargs)
        if is_frame:
            display.ax_.set(xlabel=legend_label(X.columns[0]), ylabel=legend_label(X.columns[1]))
        return display

    @classmethod
    def from_predictions(
        cls,
        xx0: np.ndarray,
        xx1: np.ndarray,
        uncertainty: np.ndarray,
        *,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a given grid.

        Parameters
        ----------
        xx0, xx1, uncertainty : ndarray of shape (n, m)
            The grid and its uncertainties.
        X, y : array-like, default=None
            Points to mark, and their classes.
        **kwargs
            Passed to :meth:`plot`.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(xx0, xx1, uncertainty, X, y).plot(**kwargs)

    def plot(self, ax: Axes | None = None, *, colorbar: bool = True, **style: Any) -> Self:
        """Draw the map.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        colorbar : bool, default=True
            Whether to add a colour bar.
        **style
            Matplotlib properties of the map, such as ``vmin`` and ``vmax``.

        Returns
        -------
        display
            The drawn display.
        """
        ax = self._use_axes(ax)
        look: dict[str, Any] = {"cmap": "YlOrBr", "rasterized": True} | style
        self.surface_ = ax.pcolormesh(self.xx0, self.xx1, self.uncertainty, **look)
        self.colorbar_ = (
            ax.figure.colorbar(self.surface_, ax=ax, label="Uncertainty") if colorbar else None
        )
        self.points_ = []
        if self.X is not None:
            points = np.asarray(self.X)
            labels = np.zeros(len(points)) if self.y is None else np.asarray(self.y)
            for index, label in enumerate(np.unique(labels)):
                marks: dict[str, Any] = _CLASS_LOOKS[index % len(_CLASS_LOOKS)]
                x0, x1 = points[labels == label].T
                self.points_.append(ax.scatter(x0, x1, s=14, ec="k", linewidths=0.5, **marks))
        return self
