"""The columns that a model's answers rest on."""

from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes

from skuq.metrics.decisions import explain
from skuq.plot.style import BLUE, Display, label_bars

MOST_COLUMNS = 12


class ColumnImportanceDisplay(Display):
    """The 12 columns that move the answers most, by their shares of all contributions.

    Parameters
    ----------
    importance : Series
        Each column's share.

    Attributes
    ----------
    bars_
        The bars.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, importance: pd.Series) -> None:
        self.importance = importance

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Axes | None = None) -> Self:
        """Explain some rows, and draw the columns' shares.

        Parameters
        ----------
        estimator : fitted estimator
            A low-shot or post-hoc one. It may sit in a pipeline or a search.
        X : array-like
            Rows to explain. They need no labels.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        return cls.from_predictions(explain(estimator, X).contributions, ax=ax)

    @classmethod
    def from_predictions(cls, contributions: Any, *, ax: Axes | None = None) -> Self:
        """Draw the columns' shares of given contributions.

        Parameters
        ----------
        contributions : DataFrame or ndarray
            From :func:`skuq.explain`.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        sizes = (
            pd.DataFrame(contributions)
            .abs()
            .mean()
            .fillna(0)
            .sort_values(ascending=False, kind="stable")
        )
        return cls(sizes / (sizes.sum() or 1)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the bars, the largest first.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        shown, ax = self.importance[self.importance > 0].nlargest(MOST_COLUMNS), self._use_axes(ax)
        self.bars_ = ax.barh(range(len(shown)), shown, color=BLUE)
        label_bars(ax, shown.index, [f"{each:.{int(each < 0.01)}%}" for each in shown])
        ax.set(xlabel="Share of the influence")
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.locator_params(axis="x", nbins=5)
        return self
