"""A regressor's mean with a band of uncertainty."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skuq.metrics.uncertainty import predict_with_uncertainty
from skuq.plot.style import Display, legend_label, method_style, name_of


class RegressionBandDisplay(Display):
    """The predicted mean along one feature, with a band of standard deviations.

    Parameters
    ----------
    x, mean, std : array-like of shape (n_samples,)
        The feature, and the predictions there.
    y : array-like of shape (n_samples,), default=None
        Targets to mark.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    line_, band_, points_
        The mean, the band, and the targets or None.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(
        self,
        x: ArrayLike,
        mean: ArrayLike,
        std: ArrayLike,
        y: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        self.x, self.mean, self.std, self.y, self.name = x, mean, std, y, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        measure: str = "total",
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict at X, and draw the band.

        Parameters
        ----------
        estimator : fitted estimator
            It may sit in a pipeline or a search.
        X : array-like of shape (n_samples, 1)
            Where to predict.
        y : array-like, default=None
            Targets to mark.
        measure : {"total", "epistemic", "aleatoric"}, default="total"
            The deviation to draw.
        name : str, default=None
            The legend's label, which also picks the colour.
        **kwargs
            Passed to :meth:`from_predictions`.

        Returns
        -------
        display
            The drawn display.
        """
        if np.shape(X)[1:] != (1,):
            raise ValueError(f"A band needs X of shape (n_samples, 1), got {np.shape(X)}.")
        mean, found = predict_with_uncertainty(estimator, X, [measure])
        name = name_of(estimator, name)
        return cls.from_predictions(X, mean, found[measure], y=y, name=name, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        mean: ArrayLike,
        std: ArrayLike,
        *,
        y: ArrayLike | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw given predictions.

        Parameters
        ----------
        x, mean, std : array-like of shape (n_samples,)
            The feature, and the predictions there.
        y : array-like, default=None
            Targets to mark.
        name : str, default=None
            The legend's label, which also picks the colour.
        **kwargs
            Passed to :meth:`plot`.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(x, mean, std, y, name).plot(**kwargs)

    def plot(self, ax: Axes | None = None, *, n_std: float = 1, **style: Any) -> Self:
        """Draw the band.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        n_std : float, default=1
            The band's half-width, in standard deviations.
        **style
            Matplotlib properties of the mean's line.

        Returns
        -------
        display
            The drawn display.
        """
        check_consistent_length(self.x, self.mean, self.std, self.y)
        order = np.argsort(np.ravel(self.x))
        x, mean, std = (np.ravel(each)[order] for each in (self.x, self.mean, self.std))
        ax = self._use_axes(ax)
        label = legend_label(self.name, f"mean ± {n_std:g} σ")
        look: dict[str, Any] = (
            method_style(self.name) | {"label": label, "markevery": 0.2, "ms": 4} | style
        )
        (self.line_,) = ax.plot(x, mean, **look)
        self.band_ = ax.fill_between(
            x, mean - n_std * std, mean + n_std * std, color=look["color"], alpha=0.3, linewidth=0
        )
        self.points_ = None if self.y is None else ax.scatter(self.x, self.y, s=6, color="k")
        ax.legend()
        return self
