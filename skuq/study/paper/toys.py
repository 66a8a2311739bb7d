"""The paper's Figures 1 and 4: two moons, and a noisy sine."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.preprocessing import minmax_scale

import skuq
from skuq._registry import PAPER_METHODS
from skuq.datasets import make_sine
from skuq.plot import RegressionBandDisplay, UncertaintyMapDisplay, method_style
from skuq.study.methods import make_method
from skuq.training.devices import thread_limit

_MOON_SIZES, _SINE_SIZES = (10, 25, 50, 100), (25, 50, 100, 200)
# The paper's 100 epochs are 100 to 400 steps on these sets, too few to fit either curve.
_TRAINING: dict[str, Any] = {
    "backbone": "mlp",
    "hidden_layer_sizes": (32, 32),
    "max_epochs": 500,
    "lr": 3e-3,
    "device": "cpu",
    "random_state": 0,
}
_EVERY_LAYER: dict[str, Any] = {"stochastic_layers": "all"}
_REGRESSORS: dict[tuple[str, str], Any] = {
    ("baseline", "nll"): skuq.BaselineRegressor,
    ("dropout", "mse"): partial(skuq.MCDropoutRegressor, drop_rate=0.25, **_EVERY_LAYER),
    ("dropconnect", "mse"): partial(skuq.MCDropConnectRegressor, drop_rate=0.25, **_EVERY_LAYER),
    ("ensemble", "nll"): skuq.DeepEnsembleRegressor,
    ("flipout", "mse"): partial(skuq.FlipoutRegressor, initial_std=0.0486, **_EVERY_LAYER),
    ("flipout", "nll"): partial(skuq.FlipoutRegressor, initial_std=0.0486, **_EVERY_LAYER),
}
_PLANE = np.meshgrid(np.linspace(-2.5, 3.5, 48), np.linspace(-2, 2.5, 36))
_LINE = np.linspace(-7, 7, 71)


def _moons(size: int) -> tuple[np.ndarray, np.ndarray]:
    return make_moons(size, noise=0.1, random_state=0)


@thread_limit(1)
def _moon_rows(method: str, size: int) -> pd.DataFrame:
    estimator = make_method(method, paper=True, **_TRAINING)
    if hasattr(estimator, "stochastic_layers"):
        estimator.set_params(**_EVERY_LAYER)
    grid = np.column_stack([axis.ravel() for axis in _PLANE])
    values = estimator.fit(*_moons(size)).predict_uncertainty(grid)
    if method == "gradient":
        values = minmax_scale(values)
    elif method != "duq":
        values = values / np.log(2)
    percent = np.rint(100 * values).astype(int).reshape(_PLANE[0].shape)
    rows = pd.DataFrame(percent).add_prefix("x").rename_axis("grid_row").reset_index()
    return rows.assign(method=method, train_size=size)


def moons_table() -> pd.DataFrame:
    """Return each map's uncertainty in percent of its range, one row of the grid per row."""
    tasks = (delayed(_moon_rows)(method, size) for method in PAPER_METHODS for size in _MOON_SIZES)
    return pd.concat(Parallel()(tasks))


def moons_figure(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 6.2), layout="constrained")
    axes = figure.subplots(len(_MOON_SIZES), len(PAPER_METHODS))
    for (method, size), rows in table.groupby(["method", "train_size"]):
        ax = axes[_MOON_SIZES.index(size), PAPER_METHODS.index(method)]
        values = rows.filter(regex=r"^x\d").to_numpy() / 100
        display = UncertaintyMapDisplay(*_PLANE, values, *_moons(size))
        display.plot(ax, colorbar=False, vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[])
        ax.set_title(method if size == _MOON_SIZES[0] else "")
        ax.set_ylabel(f"{size} points" if method == PAPER_METHODS[0] else "")
    label = "Entropy in bits (duq: 1 − kernel; gradient: scaled)"
    figure.colorbar(display.surface_, ax=axes, label=label, shrink=0.8, pad=0.01)
    return figure


@thread_limit(1)
def _sine_rows(method: str, loss: str, size: int) -> pd.DataFrame:
    # The paper's bands come from the networks alone.
    unaided = {"validation_fraction": 0, "widening": 0}
    estimator = _REGRESSORS[method, loss](loss=loss, **unaided, **_TRAINING)
    estimator.fit(*make_sine(size, random_state=0))
    mean, found = estimator.predict_with_uncertainty(_LINE[:, None], ["epistemic", "aleatoric"])
    keys = {"method": method, "loss": loss, "train_size": size}
    return pd.DataFrame(keys | {"x": _LINE, "mean": mean} | found).round(3)


def sine_table() -> pd.DataFrame:
    """Return each model's mean and deviations along x."""
    tasks = (delayed(_sine_rows)(*row, size) for row in _REGRESSORS for size in _SINE_SIZES)
    return pd.concat(Parallel()(tasks))


def sine_figure(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 10), layout="constrained")
    axes = figure.subplots(len(_REGRESSORS), len(_SINE_SIZES), sharex=True, sharey=True)
    for (method, loss, size), rows in table.groupby(["method", "loss", "train_size"]):
        ax = axes[list(_REGRESSORS).index((method, loss)), _SINE_SIZES.index(size)]
        # As in the paper, a model trained by squared error shows its draws' spread alone.
        std = np.hypot(rows["epistemic"], rows["aleatoric"] * (loss == "nll"))
        ax.plot(_LINE, np.sin(_LINE), ":", color="k", linewidth=0.8)
        ax.scatter(*make_sine(size, random_state=0), s=3, color="k")
        RegressionBandDisplay(rows["x"], rows["mean"], std).plot(ax, **method_style(method))
        ax.legend().remove()
        ax.set(ylim=(-3, 3), xlim=(-7, 7))
        ax.set_title(f"{size} points" if ax in axes[0] else "")
        ax.set_ylabel(f"{method} ({loss.upper()})" if size == _SINE_SIZES[0] else "")
    figure.supxlabel("x (dotted: the true sine; band: one standard deviation)")
    return figure
