"""The figures, pictures and rows that a classifier's report shows, and a regressor's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.sparse import issparse
from sklearn.metrics import PredictionErrorDisplay

from skuq.explanation.reasons import number
from skuq.plot import AcceptanceDisplay, HeldOutConfusionDisplay, RecallDisplay
from skuq.plot.held_out import MOST_BARS, MOST_CLASSES_IN_A_MATRIX
from skuq.plot.style import BLUE, tick_label
from skuq.report.pages import drawing
from skuq.report.rows import Rows

_MOST_SUSPECTS, _MOST_CLASSES_WITH_AN_EXAMPLE = 12, 12
_MOST_SUSPECTS_OF_A_LABEL = 3
_OTHER_RATES = 0.01, 0.02, 0.05, 0.1, 0.2
_FEW_ROWS = 10


def bars_height(n_bars: int) -> float:
    return 0.7 + 0.27 * max(n_bars, 1)


def on_classes(
    model: Any, found: Any, rows: Rows, y: np.ndarray, columns: Sequence[Any], error_rate: Any
) -> dict[str, Any]:
    classes, outcomes = model.classes_, model._held_out_outcomes(error_rate)
    codes = np.where(model.folds_ >= 0, pd.Index(classes).get_indexer(y), -1)
    known = outcomes[outcomes.index >= 0]
    if (codes[known.index] != known["label"]).any():
        raise ValueError("y is not what the model was fitted on. Pass the labels given to fit.")
    table = found.recall.join(found.class_errors).assign(
        labelled=np.bincount(codes[codes >= 0], minlength=len(classes)),
        share=model.class_prior_,
        cost=getattr(model, "costs_", 1),
    )
    # A row's copies are left out, as they were in fitting.
    doubted = [row for row in found.suspects if row in known.index or known.empty]
    said = dict(zip(known.index, classes[known["resembles"]], strict=True))
    values = {
        "found": found,
        "classes": table,
        "n_distinct": int(model.class_count_.sum()),
        "small_classes": list(table.index[table["rows"] < _FEW_ROWS]),
        "n_suspects": len(doubted),
        "suspects": [
            (rows.show(row, columns), y[row], said.get(row)) for row in doubted[:_MOST_SUSPECTS]
        ],
    }
    if (rows.noun != "row" or rows.photo_column) and len(classes) <= _MOST_CLASSES_WITH_AN_EXAMPLE:
        typical = pd.Series(found.label_scores).fillna(0).groupby(codes).idxmax()
        values["examples"] = [(rows.show(row), y[row]) for row in typical[typical.index >= 0]]
    if outcomes.empty:
        return values
    bars = bars_height(min(len(classes), MOST_BARS))
    longest = max(len(tick_label(label)) for label in classes)
    side = 1.2 + 0.3 * min(len(classes), MOST_CLASSES_IN_A_MATRIX) + 0.05 * longest
    accepting = partial(AcceptanceDisplay.from_estimator, model, error_rate=error_rate)
    return values | {
        "confusion": drawing(lambda ax: HeldOutConfusionDisplay.from_estimator(model, ax=ax), side),
        "recall": drawing(RecallDisplay(found.recall).plot, bars),
        "accepting": drawing(lambda ax: accepting(ax=ax), bars + 0.5),
        "other_rates": [model.assess(rate) for rate in _OTHER_RATES],
    }


def on_labels(model: Any, found: Any, rows: Rows, y: Any, columns: Sequence[Any]) -> dict[str, Any]:
    labels, given = [], np.asarray(y.toarray() if issparse(y) else y, dtype=object).T
    for each, (name, own), values in zip(
        model.estimators_, found.targets.items(), given, strict=True
    ):
        marks = np.where(each.folds_ >= 0, values, np.nan).astype(float)
        shown = own.suspects[:_MOST_SUSPECTS_OF_A_LABEL]
        labels.append(
            {
                "name": name,
                "found": own,
                "n_with": np.sum(marks == 1),
                "n_without": np.sum(marks == 0),
                "beats_guessing": own.accuracy_interval[0] > own.accuracy_of_guessing,
                "n_suspects": len(own.suspects),
                "suspects": [
                    (rows.show(n, columns), "yes" if marks[n] else "no", None) for n in shown
                ],
            }
        )
    return {"labels": labels}


def on_targets(
    model: Any, found: Any, rows: Rows, y: Any, columns: Sequence[Any]
) -> dict[str, Any]:
    models = getattr(model, "estimators_", [model])
    name = getattr(model, "target_name_", None) or getattr(y, "name", None)
    if hasattr(y, "columns"):
        name = y.columns[0]
    assessments = getattr(found, "targets", {name: found})
    given = np.asarray(y, dtype=object).reshape(len(rows), -1).T
    targets = []
    for each, (name, assessment), values in zip(models, assessments.items(), given, strict=True):
        truth = np.where(each.folds_ >= 0, values, np.nan).astype(float)
        predicted, doubted = each.held_out_predictions_, assessment.suspects
        is_known = np.isfinite(truth) & np.isfinite(predicted)
        guessed, errors = (
            np.abs(truth - each)[is_known] for each in (np.nanmedian(truth), predicted)
        )
        gains = guessed - errors
        targets.append(
            {
                "name": name,
                "found": assessment,
                "error_of_guessing": guessed.mean(),
                "beats_guessing": gains.mean() > 2 * gains.std() / np.sqrt(len(gains)),
                "known": truth[is_known],
                "picture": drawing(
                    partial(_draw_errors, truth[is_known], predicted[is_known]), 3.8
                ),
                "n_suspects": len(doubted),
                "suspects": [
                    (
                        rows.show(row, columns),
                        number(truth[row], 6),
                        number(predicted[row], 3),
                    )
                    for row in doubted[:_MOST_SUSPECTS]
                ],
            }
        )
    return {"targets": targets, "number": number}


def _draw_errors(truth: np.ndarray, predicted: np.ndarray, ax: Axes) -> None:
    PredictionErrorDisplay.from_predictions(
        truth,
        predicted,
        kind="actual_vs_predicted",
        random_state=0,
        ax=ax,
        scatter_kwargs={"color": BLUE, "s": 14, "alpha": 0.6},
    )
    ax.set(xlabel="The model said", ylabel="The true value")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(6))
