"""Write the report on a fitted model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import skuq
from skuq._utils.notes import without_notes
from skuq.io.files import remove_leftovers, write_atomically
from skuq.metrics.decisions import assess, explain
from skuq.metrics.uncertainty import unwrap
from skuq.plot import ColumnImportanceDisplay
from skuq.plot.importance import MOST_COLUMNS
from skuq.report.pages import drawing, is_as_written, render
from skuq.report.rows import Rows
from skuq.report.sections import bars_height, on_classes, on_targets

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
        The rows and labels that were given to ``fit``, in the same order.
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
    """
    final, rows = unwrap(estimator)[1], Rows(X, None if names is None else list(names))
    is_of_classes = is_classifier(final)
    rates = {"error_rate": error_rate} if is_of_classes else {"confidence_level": confidence_level}
    found, models = assess(estimator, **rates), getattr(final, "estimators_", [final])
    for name, given in {"X": rows, "y": y, "names": rows.names}.items():
        if given is not None and len(given) != len(models[0].held_out_scores_):
            raise ValueError(
                f"{name} has {len(given):,} rows, and the model was fitted on "
                f"{len(models[0].held_out_scores_):,}. Pass the rows that were given to fit."
            )
    labelled = np.flatnonzero(np.any([each.folds_ >= 0 for each in models], axis=0))
    columns = _on_columns(estimator, rows, labelled)
    leading = list(columns["importance"].index) if columns else []
    if is_of_classes:
        values = on_classes(final, found, rows, np.asarray(y, object).ravel(), leading, error_rate)
    else:
        values = on_targets(final, found, rows, y, leading)
    page = render(
        "skuq.report",
        "classes.html" if is_of_classes else "targets.html",
        generator=_GENERATOR,
        title=title,
        notes=notes,
        noun=rows.noun,
        n_labelled=len(labelled),
        n_unlabelled=len(rows) - len(labelled),
        columns=columns,
        is_cross_fitted=models[0].calibration_.record.is_cross_fitted,
        method=type(final).__name__,
        version=skuq.__version__,
        **values,
    )
    remove_leftovers(Path(path))
    write_atomically(Path(path), page)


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
