"""A regressor's intervals against the true values, for any number of columns."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skuq.metrics import interval_coverage
from skuq.metrics.uncertainty import pass_through
from skuq.plot.style import Display, legend_label, method_style, name_of


class IntervalDisplay(Display):
    """Each row's prediction and interval against its true value, with the misses marked.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The targets and their predictions.
    intervals : array-like of shape (n_samples, 2)
        Lower and upper ends, as from ``predict_interval``.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    coverage_ : float
        The share of the targets inside their intervals.
    points_, bars_, misses_
        The predictions, the intervals, and the marks on the targets that lie outside them.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(
        self, y_true: ArrayLike, y_pred: ArrayLike, intervals: ArrayLike, name: str | None = None
    ) -> None:
        self.y_true, self.y_pred, self.intervals, self.name = y_true, y_pred, intervals, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        confidence_level: float = 0.9,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Predict, and draw the intervals.

        Parameters
        ----------
        estimator : fitted regressor
            One with ``predict_interval``. It may sit in a pipeline or a search.
        X, y : array-like
            Test rows and their targets.
        confidence_level : float, default=0.9
            The intervals' level.
        name : str, default=None
            The legend's label, which also picks the colour.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        final, X = pass_through(estimator, X)
        if not hasattr(final, "predict_interval"):
            raise ValueError(
                f"{type(final).__name__} gives no intervals. PostHocRegressor adds them to any "
                "regressor."
            )
        intervals = final.predict_interval(X, confidence_level=confidence_level)
        return cls(y, final.predict(X), intervals, name_of(final, name)).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        intervals: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw given intervals.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            The targets and their predictions.
        intervals : array-like of shape (n_samples, 2)
            Lower and upper ends.
        name : str, default=None
            The legend's label, which also picks the colour.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(y_true, y_pred, intervals, name).plot(ax)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the intervals. Those that cross the diagonal hold their true value.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        **style
            Matplotlib properties of the predictions' markers.

        Returns
        -------
        display
            The drawn display.
        """
        check_consistent_length(self.y_true, self.y_pred)
        self.coverage_ = interval_coverage(self.y_true, self.intervals)
        truth, (low, high) = np.ravel(self.y_true), np.transpose(np.asarray(self.intervals))
        ax = self._use_axes(ax)
        label = legend_label(self.name, f"coverage {self.coverage_:.0%}")
        look: dict[str, Any] = method_style(self.name) | {"label": label, "ms": 3} | style
        ax.axline((truth[0], truth[0]), slope=1, color="grey", linestyle=":")
        self.bars_ = ax.vlines(truth, low, high, color=look["color"], alpha=0.25)
        (self.points_,) = ax.plot(truth, np.ravel(self.y_pred), linestyle="", **look)
        missed = truth[(truth < low) | (truth > high)]
        self.misses_ = ax.scatter(
            missed, missed, marker="x", color="#D55E00", zorder=3, label="outside its interval"
        )
        ax.set(xlabel="True value", ylabel="Prediction and interval")
        ax.legend(loc="upper left")
        return self
