"""Write the report on a fitted model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_outlier_detector

import skuq
from skuq._utils.notes import without_notes
from skuq._utils.sklearn_private import count_rows
from skuq.io.files import remove_leftovers, write_atomically
from skuq.metrics.decisions import assess, explain
from skuq.metrics.uncertainty import takes_scores, unwrap
from skuq.plot import ColumnImportanceDisplay
from skuq.plot.importance import MOST_COLUMNS
from skuq.report.detector import on_good_rows, on_new_rows
from skuq.report.pages import drawing, is_as_written, render
from skuq.report.rows import Rows
from skuq.report.sections import bars_height, on_classes, on_labels, on_targets

_GENERATOR = "skuq model report"
_MOST_ROWS_EXPLAINED = 300


def is_report(path: str | os.PathLike[str]) -> bool:
    """Tell whether :func:`write_report` wrote a file, so that a new report may replace it.

    Parameters
    ----------
    path : path
        An existing file.

    Returns
    -------
    bool
        Whether it is a model's report that nobody has edited.
    """
    with Path(path).open("rb") as file:
        is_ours = f'<meta name="generator" content="{_GENERATOR}">'.encode() in file.read(2**9)
    return is_ours and is_as_written(Path(path))


def write_report(
    estimator: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    names: Sequence[str] | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    error_rate: Any = 0.05,
    confidence_level: float = 0.9,
    false_alarm_rate: float | None = None,
    are_new: bool = False,
) -> None:
    """Write one HTML page about a fitted model, which needs no other file and no network.

    It says what the model learned from, how good it is, which columns matter, which labels look
    wrong, and where its limits are. It shows some of the training rows, so share it as you would
    share those.

    Parameters
    ----------
    estimator : fitted estimator
        A low-shot or post-hoc one. It may sit in a pipeline or a search.
    X, y : array-like
        The rows and labels that were given to ``fit``, in the same order. A detector's y is None.
    path : path
        The file to write. An existing one is replaced once the new one is complete.
    names : sequence of str, default=None
        What to call each row. By default its file, its index in a DataFrame, or its position.
    title : str, default=None
        What to call the data.
    notes : sequence of str, default=()
        Remarks on the data, for the page to list.
    error_rate : float or dict, default=0.05
        For a classifier, as in :func:`skuq.predict_accept`.
    confidence_level : float, default=0.9
        For a regressor, as in :func:`skuq.predict_interval`.
    false_alarm_rate : float, default=None
        For a detector, as in :func:`skuq.predict_novel`.
    are_new : bool, default=False
        For a detector, whether X holds new rows. The page then shows those that it flags.
    """
    final, rows = unwrap(estimator)[1], Rows(X, None if names is None else list(names))
    if is_outlier_detector(final):
        rates = {"false_alarm_rate": false_alarm_rate or final.false_alarm_rate}
        found, template = assess(estimator, **rates), "detector.html"
        if not are_new:
            _check_rows(final, X=rows, names=rows.names)
        values = (
            on_new_rows(estimator, rows, rates) if are_new else on_good_rows(final, found, rows)
        )
        values |= {"found": found, "has_maps": final.patches_ is not None}
    elif are_new:
        raise ValueError("Only a detector has a report on new rows. Pass the rows given to fit.")
    else:
        template, values = _on_a_predictor(estimator, rows, y, error_rate, confidence_level)
    page = render(
        "skuq.report",
        template,
        generator=_GENERATOR,
        title=title,
        notes=notes,
        noun=rows.noun,
        method=type(final).__name__,
        version=skuq.__version__,
        **values,
    )
    remove_leftovers(Path(path))
    write_atomically(Path(path), page)


def _check_rows(model: Any, **given: Any) -> None:
    for name, rows in given.items():
        if rows is not None and count_rows(rows) != len(model.folds_):
            raise ValueError(
                f"{name} has {count_rows(rows):,} rows, and the model was fitted on "
                f"{len(model.folds_):,}. Pass the rows that were given to fit."
            )


def _on_a_predictor(
    estimator: Any, rows: Rows, y: Any, error_rate: Any, confidence_level: float
) -> tuple[str, dict[str, Any]]:
    """Return the template and the values for a classifier or a regressor."""
    is_of_classes = is_classifier(final := unwrap(estimator)[1])
    rates = {"error_rate": error_rate} if is_of_classes else {"confidence_level": confidence_level}
    found, models = assess(estimator, **rates), getattr(final, "estimators_", [final])
    _check_rows(models[0], X=rows, y=y, names=rows.names)
    labelled = np.flatnonzero(np.any([each.folds_ >= 0 for each in models], axis=0))
    columns = {} if takes_scores(final) else _on_columns(estimator, rows, labelled)
    leading = list(columns["importance"].index) if columns else []
    if not is_of_classes:
        template, values = "targets.html", on_targets(final, found, rows, y, leading)
    elif len(models) > 1:
        template, values = "labels.html", on_labels(final, found, rows, y, leading)
    else:
        y, template = np.asarray(y, object).ravel(), "classes.html"
        values = on_classes(final, found, rows, y, leading, error_rate)
    return template, values | {
        "n_labelled": len(labelled),
        "n_unlabelled": len(rows) - len(labelled),
        "columns": columns,
        "takes_scores": takes_scores(final),
        "is_cross_fitted": models[0].calibration_.record.is_cross_fitted,
    }


def _on_columns(estimator: Any, rows: Rows, labelled: np.ndarray) -> dict[str, Any]:
    """Return what a page says of a table's columns."""
    if rows.table is None or rows.table.shape[1] == 1:
        return {}
    sample = np.random.default_rng(0).permutation(labelled)[:_MOST_ROWS_EXPLAINED]
    # Fitting has given the notes on these rows.
    with without_notes():
        contributions = pd.DataFrame(explain(estimator, rows.take(sample)).contributions)
    if contributions.isna().all(axis=None):
        return {}
    is_used, displays = contributions.abs().max() > 1e-9, []
    picture = drawing(
        lambda ax: displays.append(ColumnImportanceDisplay.from_predictions(contributions, ax=ax)),
        bars_height(min(int(is_used.sum()), MOST_COLUMNS)),
    )
    importance: pd.Series = displays[0].importance
    return {
        "names": list(rows.table),
        "unused": list(is_used.index[~is_used]),
        "importance": importance[importance > 1e-9],
        "picture": picture,
    }
