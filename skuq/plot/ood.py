"""The uncertainty of familiar and unfamiliar rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from mpl_toolkits.axes_grid1 import make_axes_locatable
from numpy.typing import ArrayLike
from sklearn.metrics import auc, roc_curve

from skuq.metrics.ranking import label_ood
from skuq.metrics.uncertainty import predict_uncertainty
from skuq.plot.style import Display, legend_label, method_style, name_of

_N_BINS = 30


class OODDisplay(Display):
    """Histograms of in- and out-of-distribution uncertainty, and their ROC curve.

    Parameters
    ----------
    uncertainty_in, uncertainty_out : array-like of shape (n_samples,)
        The two sets' uncertainties.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    histogram_in_, histogram_out_, line_
        The histograms and the ROC curve.
    roc_auc_ : float
        The area under that curve.
    ax_, roc_ax_, figure_
        Where it was drawn.
    """

    def __init__(
        self, uncertainty_in: ArrayLike, uncertainty_out: ArrayLike, name: str | None = None
    ) -> None:
        self.uncertainty_in = uncertainty_in
        self.uncertainty_out = uncertainty_out
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        X_ood: Any,
        *,
        measure: str = "auto",
        name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict both sets' uncertainty, and draw it.

        Parameters
        ----------
        estimator : fitted estimator
            It may sit in a pipeline or a search.
        X, X_ood : array-like
            Familiar and unfamiliar rows.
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
        inside, outside = (predict_uncertainty(estimator, each, measure) for each in (X, X_ood))
        return cls.from_predictions(inside, outside, name=name_of(estimator, name), **kwargs)

    @classmethod
    def from_predictions(
        cls,
        uncertainty_in: ArrayLike,
        uncertainty_out: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Draw given uncertainties.

        Parameters
        ----------
        uncertainty_in, uncertainty_out : array-like of shape (n_samples,)
            The two sets' uncertainties.
        name : str, default=None
            The legend's label, which also picks the colour.
        ax : Axes or pair of Axes, default=None
            As in :meth:`plot`.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(uncertainty_in, uncertainty_out, name).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None, **style: Any) -> Self:
        """Draw the histograms and the curve.

        Parameters
        ----------
        ax : Axes or pair of Axes, default=None
            For the histograms and the curve. A single one is split in two.
        **style
            Matplotlib properties of the curve.

        Returns
        -------
        display
            The drawn display.
        """
        is_out, scores = label_ood(self.uncertainty_in, self.uncertainty_out)
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(1, 2, figsize=(9, 3.8), width_ratios=(3, 2), layout="constrained")
        if isinstance(ax, Axes):
            ax = [ax, make_axes_locatable(ax).append_axes("right", size="80%", pad=0.7)]
        left = self._use_axes(ax[0])
        self.roc_ax_: Axes = ax[1]
        look: dict[str, Any] = method_style(self.name) | {"markevery": 0.2} | style
        edges = np.histogram_bin_edges(scores, _N_BINS)
        inside, outside = (
            np.histogram(scores[rows], edges)[0] / rows.sum() for rows in (~is_out, is_out)
        )
        self.histogram_in_ = left.stairs(
            inside, edges, fill=True, color=look["color"], alpha=0.4, label="in distribution"
        )
        self.histogram_out_ = left.stairs(
            outside, edges, color=look["color"], hatch="////", label="out of distribution"
        )
        left.set(xlabel="Uncertainty", ylabel="Share of rows")
        left.margins(y=0.25)
        left.legend(loc="upper right")

        false_alarms, detected, _ = roc_curve(is_out, scores)
        self.roc_auc_ = float(auc(false_alarms, detected))
        look.setdefault("label", legend_label(self.name, f"AUC {self.roc_auc_:.3f}"))
        self.roc_ax_.plot([0, 1], [0, 1], ":", color="grey")
        self.line_: Line2D = self.roc_ax_.plot(false_alarms, detected, **look)[0]
        self.roc_ax_.set(xlabel="False alarm rate", ylabel="Detection rate")
        self.roc_ax_.legend(loc="lower right", fontsize="small")
        return self
