"""Panels of low-shot curves, for the report and the paper."""

import io
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from skuq.plot import LowShotCurveDisplay
from skuq.plot.curve import SIZE_LABELS, TITLES
from skuq.study.forecast import Forecast
from skuq.study.tasks import Task


def curve_grid(
    results: pd.DataFrame, metrics: Sequence[str], n_columns: int = 3, legend_side: str = "lower"
) -> Figure:
    """Draw each of the metrics that was measured, under one legend."""
    measured = [name for name in metrics if name in results and results[name].notna().any()]
    n_columns = min(n_columns, len(measured))
    n_rows = math.ceil(len(measured) / n_columns)
    figure = Figure(figsize=(max(3.7 * n_columns, 6), 2.9 * n_rows + 0.5), layout="constrained")
    for index, metric in enumerate(measured, start=1):
        ax = figure.add_subplot(n_rows, n_columns, index)
        LowShotCurveDisplay.from_results(results, metric=metric, ax=ax)
    share_legend(figure, legend_side)
    return figure


def forecast_figure(forecast: Forecast, task: Task) -> Figure:
    """Draw the measured scores, and the fitted curve with its interval."""
    figure = Figure(figsize=(5.2, 3.2), layout="constrained")
    ax, curve, measured = figure.add_subplot(), forecast.curve, forecast.measured
    ax.fill_between(
        curve.index,
        curve["low"],
        curve["high"],
        color="#0072B2",
        alpha=0.2,
        lw=0,
        label="95% interval",
    )
    ax.plot(curve.index, curve["score"], color="#0072B2", label="fitted curve")
    ax.plot(measured.index, measured["mean"], "ko", markersize=5, label="measured")
    sizes = [*measured.index, *forecast.ahead.index]
    ax.set(xscale="log", xlabel=SIZE_LABELS[task.size], ylabel=TITLES[task.quality])
    ax.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    ax.minorticks_off()
    ax.legend(frameon=False)
    return figure


def share_legend(figure: Figure, side: str = "lower") -> None:
    """Replace the panels' legends by one on the figure's lower or upper side."""
    lines: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        lines |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    n_rows = math.ceil(len(lines) / (8 if figure.get_figwidth() > 10 else 4))
    n_columns = math.ceil(len(lines) / n_rows)
    place: Any = f"outside {side} center"
    figure.legend(lines.values(), lines, loc=place, ncols=n_columns, frameon=False)


def png_bytes(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
