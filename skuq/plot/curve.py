"""A score against the number of training rows."""

import math
from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from skuq.model_selection import low_shot_curve
from skuq.model_selection.scoring import COVERAGE_LEVEL, IN_TARGET_UNITS
from skuq.plot.style import Display, legend_label, method_style

TITLES = {
    "accuracy": "Accuracy",
    "entropy": "Entropy",
    "max_prob": "Maximum probability",
    "train_ece": "Train ECE",
    "test_ece": "Test ECE",
    "nll": "Log loss",
    "brier": "Brier score",
    "pcc": "PCC",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "r2": "R²",
    "coverage": "Coverage",
    "width": "Width",
    "interval_score": "Interval score",
    "calibration_error": "Calibration error",
    "std": "Predicted deviation",
    "fit_time": "Fit time (s)",
    "auc_test_ood": "Test/OOD AUC, own measure",
} | {
    f"auc_{pair.lower().replace('/', '_')}_{measure}": f"{pair} AUC, {words}"
    for pair in ("Test/OOD", "Train/OOD", "Train/test")
    for measure, words in (("entropy", "entropy"), ("max_prob", "max. probability"))
}
SIZE_LABELS = {"samples_per_class": "Samples per class", "train_size": "Training rows"}
_SHARE_OF_AN_AXIS_PER_DIGIT = 0.03
_WIDEST_LINEAR_RANGE = 10


class LowShotCurveDisplay(Display):
    """Each method's mean score, with a band of one standard deviation between trials.

    Parameters
    ----------
    results : DataFrame
        From :func:`~skuq.model_selection.low_shot_curve`, or a study's ``results.csv``.
    metric : str, default=None
        The column to draw; by default the first score.

    Attributes
    ----------
    lines_, bands_ : dict
        Each method's artists.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, results: pd.DataFrame, metric: str | None = None) -> None:
        self.results = results
        self.metric = metric

    @classmethod
    def from_estimator(
        cls,
        estimators: Any,
        X: Any,
        y: Any,
        *,
        metric: str | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Measure the curve, and draw it.

        Parameters
        ----------
        estimators : dict, list or estimator
            The methods, not yet fitted.
        X, y : array-like
            The rows to draw from, and their targets.
        metric : str, default=None
            The column to draw.
        ax : Axes, default=None
            Where to draw; by default a new figure.
        **kwargs
            Passed to :func:`~skuq.model_selection.low_shot_curve`.

        Returns
        -------
        display
            The drawn display.
        """
        return cls.from_results(low_shot_curve(estimators, X, y, **kwargs), metric=metric, ax=ax)

    @classmethod
    def from_results(
        cls, results: pd.DataFrame, *, metric: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Draw a table of trials. ``from_predictions`` is another name for this.

        Parameters
        ----------
        results : DataFrame
            One row per method, size and trial.
        metric : str, default=None
            The column to draw.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        return cls(results, metric).plot(ax)

    from_predictions = from_results

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.
        **style
            Matplotlib properties of the lines.

        Returns
        -------
        display
            The drawn display.
        """
        size = "train_size" if "train_size" in self.results else "samples_per_class"
        scores = [name for name in self.results if name not in ("method", size, "trial")]
        metric = self.metric or scores[0]
        if metric not in scores:
            raise ValueError(f"The results have no column {metric!r}; they have {scores}.")
        ax = self._use_axes(ax)
        self.lines_, self.bands_ = {}, {}
        for method, trials in self.results.dropna(subset=metric).groupby("method", sort=False):
            by_size = trials.groupby(size)[metric]
            mean, std = by_size.mean(), by_size.std()
            look: dict[str, Any] = (
                method_style(method) | {"label": legend_label(method), "markersize": 5} | style
            )
            (self.lines_[method],) = ax.plot(mean.index, mean, **look)
            self.bands_[method] = ax.fill_between(
                mean.index, mean - std, mean + std, color=look["color"], alpha=0.12, linewidth=0
            )
        if metric == "coverage":
            ax.axhline(COVERAGE_LEVEL, color="grey", linestyle=":", label="stated level")
        if metric in IN_TARGET_UNITS:
            means = self.results.groupby(["method", size])[metric].mean()
            # One method's wild errors would flatten every other curve.
            if means.max() > _WIDEST_LINEAR_RANGE * means.min() > 0:
                ax.set(yscale="log", ylim=(means.min() / 1.5, means.max() * 1.5))
        sizes = sorted(self.results[size].unique())
        ax.set(xscale="log", xlabel=SIZE_LABELS[size], ylabel=TITLES.get(metric, metric))
        ax.set_xticks(sizes, _size_labels(sizes))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.grid(alpha=0.25)
        if self.lines_:
            ax.legend(**({"ncols": 2, "fontsize": "small"} if len(self.lines_) > 8 else {}))
        return self


def _size_labels(sizes: list[int]) -> list[str]:
    """Leave out a label that would run into that of a larger size, on a logarithmic axis."""
    digit, shown = _SHARE_OF_AN_AXIS_PER_DIGIT * math.log(sizes[-1] / sizes[0]), sizes[-1:]
    for size in reversed(sizes[:-1]):
        if math.log(shown[-1] / size) >= digit * len(f"{size}{shown[-1]}") / 2:
            shown.append(size)
    return [str(size) if size in shown else "" for size in sizes]
