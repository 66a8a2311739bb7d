"""One colour and marker per method, and the axes that a Display draws on."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from sklearn.base import is_regressor

from skuq._registry import METHOD_OF_CLASS, METHODS, YARDSTICKS
from skuq.metrics.uncertainty import unwrap

# From Paul Tol's muted palette.
OTHER_COLOURS = ("#332288", "#117733", "#882255", "#999933", "#44AA99", "#CC6677", "#AA4499")
BLUE, GREY, RED = "#0072B2", "#D5D5D5", "#D55E00"
_LONGEST_TICK = 24
OTHER_MARKERS = ("p", "<", ">", "h", "d", "8")


def method_style(name: str | None) -> dict[str, Any]:
    """Return a method's colour and marker, which are the same in every plot.

    Parameters
    ----------
    name : str or None
        A method's name, or its estimator's class name. Any other name gets a style of its own.

    Returns
    -------
    dict
        ``color`` and ``marker``, for Matplotlib.
    """
    method = METHODS.get(METHOD_OF_CLASS.get(str(name), str(name)))
    if method is not None:
        return {"color": method.colour, "marker": method.marker}
    if name in YARDSTICKS:
        return dict(zip(("color", "marker"), YARDSTICKS[name], strict=True))
    code = zlib.crc32(str(name).encode())
    return {
        "color": OTHER_COLOURS[code % len(OTHER_COLOURS)],
        "marker": OTHER_MARKERS[code % len(OTHER_MARKERS)],
    }


def name_of(estimator: Any, name: str | None) -> str:
    """Return the given name, or else that of the innermost estimator's method."""
    class_name = type(unwrap(estimator)[1]).__name__
    return name or METHOD_OF_CLASS.get(class_name, class_name)


def check_classifier(estimator: Any, display: type) -> None:
    if is_regressor(final := unwrap(estimator)[1]):
        raise ValueError(f"{display.__name__} is for classifiers. Use IntervalDisplay instead.")
    if hasattr(final, "target_names_"):
        raise ValueError(f"{display.__name__} draws one label. Pass one of the estimators_.")


def legend_label(name: str | None, score: str = "") -> str:
    """Join a name and a score; the name is shown as typed, never as mathematics."""
    text = str(name or "").replace("$", r"\$")
    return f"{text} ({score})" if text and score else text or score


def tick_label(name: object) -> str:
    """Fit a name on an axis, as typed. A long one keeps both its ends."""
    text = "".join(each if each.isprintable() else " " for each in str(name))
    if len(text) > _LONGEST_TICK:
        text = f"{text[: _LONGEST_TICK // 2]}…{text[1 - _LONGEST_TICK // 2 :]}"
    return legend_label(text)


def label_bars(ax: Axes, names: Iterable[object], figures: Sequence[str]) -> None:
    """Put names to the left of horizontal bars and figures to their right, the first on top."""
    ax.set_yticks(range(len(figures)), list(map(tick_label, names)))
    ax.set_ylim(max(len(figures), 1) - 0.5, -0.5)
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(figures)), figures)
    right.spines[:].set_visible(False)
    ax.spines[["top", "right"]].set_visible(False)
    for each in ax, right:
        each.tick_params(axis="y", length=0)


class Display:
    """Keep the axes and figure, as scikit-learn's Displays do."""

    def _use_axes(self, ax: Axes | None) -> Axes:
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax
