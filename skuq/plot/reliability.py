"""A reliability diagram of the top label."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skuq.metrics.calibration import CalibrationBins, calibration_bins, top_label
from skuq.plot.style import Display, check_classifier, legend_label, method_style, name_of


class ReliabilityDisplay(Display):
    """Accuracy against confidence, for any number of classes, with the rows in each bin.

    Parameters
    ----------
    bins : CalibrationBins
        The bins' ``edges``, ``counts``, ``confidence`` and ``accuracy``.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    line_, bars_, counts_
        The curve, each bin's share of the rows, and their counts as text.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, bins: CalibrationBins, name: str | None = None) -> None:
        self.bins = bins
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike, *, name: str | None = None, **kwargs: Any
    ) -> Self:
        """Predict, and draw the diagram.

        Parameters
        ----------
        estimator : fitted estimator
            It may sit in a pipeline or a search.
        X, y : array-like
            Test rows and their targets.
        name : str, default=None
            The legend's label, which also picks the colour.
        **kwargs
            Passed to :meth:`from_predictions`.

        Returns
        -------
        display
            The drawn display.
        """
        check_classifier(estimator, cls)
        name, proba = name_of(estimator, name), estimator.predict_proba(X)
        return cls.from_predictions(y, proba, labels=estimator.classes_, name=name, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        n_bins: int = 10,
        strategy: str = "uniform",
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the diagram of given probabilities.

        Parameters
        ----------
        y_true, y_proba, labels, n_bins, strategy
            As in :func:`~skuq.metrics.expected_calibration_error`.
        name : str, default=None
            The legend's label, which also picks the colour.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        bins = calibration_bins(*top_label(y_true, y_proba, labels), n_bins, strategy)
        return cls(bins, name).plot(ax)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the diagram.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        **style
            Matplotlib properties of the curve.

        Returns
        -------
        display
            The drawn display.
        """
        ax, bins = self._use_axes(ax), self.bins
        look: dict[str, Any] = method_style(self.name) | style
        filled = bins.counts > 0
        # Each further method on the same axes writes its counts one line higher.
        level = len(ax.containers)
        if level == 0:
            ax.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        shares, widths = bins.counts / bins.counts.sum(), np.diff(bins.edges)
        self.bars_ = ax.bar(
            bins.edges[:-1], shares, widths, align="edge", color=look["color"], alpha=0.15, ec="w"
        )
        self.counts_ = [
            ax.text(x, 0.01 + 0.04 * level, str(count), color=look["color"], ha="center", size=8)
            for x, count in zip(
                (bins.edges[:-1] + widths / 2)[filled], bins.counts[filled], strict=True
            )
        ]
        look.setdefault("label", legend_label(self.name, f"ECE {bins.error:.3f}"))
        (self.line_,) = ax.plot(bins.confidence[filled], bins.accuracy[filled], **look)
        ax.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="Confidence in the top label")
        ax.set_ylabel("Accuracy (bars: share of rows)")
        ax.legend(loc="upper left")
        return self
