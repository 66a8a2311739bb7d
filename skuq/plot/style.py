"""One colour and marker per method, and the axes that a Display draws on."""

import zlib
from typing import Any

from matplotlib.axes import Axes

from skuq._names import CLASSIFIERS
from skuq.metrics.uncertainty import unwrap

# Okabe and Ito's palette, with grey for its yellow, which is lost on white.
_STYLES = {
    "baseline": ("#888888", "o"),
    "dropout": ("#E69F00", "s"),
    "dropconnect": ("#56B4E9", "D"),
    "ensemble": ("#0072B2", "^"),
    "duq": ("#009E73", "v"),
    "flipout": ("#CC79A7", "P"),
    "gradient": ("#D55E00", "X"),
    "lowshot": ("#000000", "*"),
}
# From Paul Tol's muted palette.
OTHER_COLOURS = ("#332288", "#117733", "#882255", "#999933", "#44AA99", "#CC6677", "#AA4499")
OTHER_MARKERS = ("p", "<", ">", "h", "d", "8")
_METHOD_OF_CLASS = {
    class_name.replace("Classifier", task): method
    for method, class_name in CLASSIFIERS.items()
    for task in ("Classifier", "Regressor")
}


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
    code = zlib.crc32(str(name).encode())
    other = OTHER_COLOURS[code % len(OTHER_COLOURS)], OTHER_MARKERS[code % len(OTHER_MARKERS)]
    colour, marker = _STYLES.get(_METHOD_OF_CLASS.get(str(name), str(name)), other)
    return {"color": colour, "marker": marker}


def name_of(estimator: Any, name: str | None) -> str:
    """Return the given name, or else that of the innermost estimator's method."""
    class_name = type(unwrap(estimator)[1]).__name__
    return name or _METHOD_OF_CLASS.get(class_name, class_name)


def legend_label(name: str | None, score: str = "") -> str:
    """Join a name and a score; the name is shown as typed, never as mathematics."""
    text = str(name or "").replace("$", r"\$")
    return f"{text} ({score})" if text and score else text or score


class Display:
    """Keep the axes and figure, as scikit-learn's Displays do."""

    def _use_axes(self, ax: Axes | None) -> Axes:
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax
