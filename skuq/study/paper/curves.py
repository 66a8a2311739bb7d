"""The paper's Figures 2, 3, 5, 6 and 7, from a study's tables."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from skuq._registry import PAPER_METHODS
from skuq.plot import LowShotCurveDisplay
from skuq.plot.style import OTHER_COLOURS, OTHER_MARKERS
from skuq.study.figures import curve_grid, share_legend

_MAIN_SCORES = (
    *("accuracy", "entropy", "max_prob", "train_ece", "test_ece"),
    *("auc_test_ood_entropy", "auc_test_ood_max_prob"),
)
_TRAINING_SET_SCORES = (
    *("auc_train_test_entropy", "auc_train_test_max_prob"),
    *("auc_train_ood_entropy", "auc_train_ood_max_prob"),
)
_AGGREGATION_SCORES = "max_prob", "train_ece", "test_ece", "auc_test_ood_max_prob"


def pair_figure(results: pd.DataFrame, title: str, of_training_set: bool) -> Figure:
    """Draw a pair's seven main panels, or its four on telling the training set apart."""
    seven = results[results["method"].isin(PAPER_METHODS)]
    figure = curve_grid(seven, _TRAINING_SET_SCORES if of_training_set else _MAIN_SCORES, 4)
    figure.suptitle(title)
    return figure


def aggregation_figure(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw one row of panels per pair, with one line per aggregation."""
    figure = Figure(figsize=(14.8, 3.2 * len(tables) + 0.4), layout="constrained")
    rows = figure.subplots(len(tables), len(_AGGREGATION_SCORES), squeeze=False)
    for axes, (title, table) in zip(rows, tables.items(), strict=True):
        groups = table.assign(method=table["aggregation"]).groupby("method", sort=False)
        for (_, trials), colour, marker in zip(groups, OTHER_COLOURS, OTHER_MARKERS, strict=False):
            for ax, metric in zip(axes, _AGGREGATION_SCORES, strict=True):
                LowShotCurveDisplay(trials, metric).plot(ax, color=colour, marker=marker)
        axes[0].set_title(title, loc="left")
        axes[0].set_ylabel("Mean confidence")
        axes[-1].set_ylabel("Test/OOD AUC")
    share_legend(figure)
    return figure
