"""The error rate as more and more rows are answered."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skuq.metrics import risk_coverage_curve
from skuq.metrics.uncertainty import predict_with_uncertainty
from skuq.plot.style import Display, check_classifier, legend_label, method_style, name_of


class RiskCoverageDisplay(Display):
    """The error rate among the surest rows, against their share of all rows.

    Parameters
    ----------
    coverage, risk : ndarray
        From :func:`~skuq.metrics.risk_coverage_curve`.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    line_
        The curve.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, coverage: np.ndarray, risk: np.ndarray, name: str | None = None) -> None:
        self.coverage = coverage
        self.risk = risk
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        measure: str = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict, and draw the curve.

        Parameters
        ----------
        estimator : fitted estimator
            It may sit in a pipeline or a search.
        X, y : array-like
            Test rows and their targets.
        measure : str, default="auto"
            As in :func:`skuq.predict_uncertainty`.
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
        proba, found = predict_with_uncertainty(estimator, X, [measure])
        predicted, name = estimator.classes_[proba.argmax(axis=1)], name_of(estimator, name)
        return cls.from_predictions(y, predicted, found[measure], name=name, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        uncertainty: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the curve of given predictions.

        Parameters
        ----------
        y_true, y_pred, uncertainty : array-like of shape (n_samples,)
            The true labels, the predicted ones, and how unsure each is.
        name : str, default=None
            The legend's label, which also picks the colour.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(*risk_coverage_curve(y_true, y_pred, uncertainty), name).plot(ax)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the curve.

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
        ax = self._use_axes(ax)
        label = legend_label(self.name, f"area {self.risk.mean():.3f}")
        look: dict[str, Any] = method_style(self.name) | {"label": label, "markevery": 0.15} | style
        (self.line_,) = ax.plot(self.coverage, self.risk, **look)
        ax.set(xlabel="Share of rows answered, surest first", ylabel="Error rate among them")
        ax.legend(loc="upper left")
        return self
