"""cPSE's distances by depth."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from skuq.plot.style import Display, legend_label, method_style


class CPSEDisplay(Display):
    """The distance that each further layer adds. Where it levels off, depth adds little.

    Parameters
    ----------
    result : CPSEResult
        From :func:`skuq.diagnostics.cpse`, whose ``plot`` method makes this display.
    name : str, default=None
        The legend's label.

    Attributes
    ----------
    line_
        The curve.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, result: Any, name: str | None = None) -> None:
        self.result = result
        self.name = name

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the distances.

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
        ax, distances = self._use_axes(ax), self.result.distances
        label = legend_label(self.name, f"cPSE {self.result.value:.2f}")
        look: dict[str, Any] = method_style(self.name) | {"label": label} | style
        (self.line_,) = ax.plot(np.arange(1, len(distances) + 1), distances, **look)
        ax.set(yscale="log", xlabel="Depth", ylabel="Distance to the next depth")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.legend()
        return self
