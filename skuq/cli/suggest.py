"""``skuq suggest``: choose the rows or images to label next."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from skuq._utils.cells import find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import fold, fold_label
from skuq._utils.notes import note
from skuq._utils.sklearn_private import take_rows
from skuq.cli.new_rows import NewRows, beside_names, float_format, read_new_rows
from skuq.io.results import ResultFile
from skuq.metrics.uncertainty import pass_through, unwrap
from skuq.persistence.models import load


def run(args: Namespace) -> None:
    out = ResultFile(args.out, "suggestions", args.data, args.model)
    model = load(args.model, device=args.device)
    if not hasattr(final := unwrap(model)[1], "suggest_labels"):
        raise ValueError(f"{args.model} cannot suggest labels. Fit it with --method lowshot.")
    rows = read_new_rows(model, args)
    pool = _without_a_label(rows, _label_column(rows.further, final, args), args.data)
    _, X = pass_through(model, take_rows(rows.X, pool))
    picks = final.suggest_labels(X, args.n)
    guesses = _guesses(final, take_rows(X, picks)).set_axis(rows.index[pool[picks]])
    out.write(beside_names(rows.names.loc[guesses.index], guesses), float_format(guesses))
    print(f"Wrote {len(guesses):,} rows to label, the best first: {out.path}")


def _label_column(further: pd.DataFrame, estimator: Any, args: Namespace) -> pd.Series | None:
    """Return the column that is named as the target or, failing that, holds the model's classes."""
    if args.target:
        return further[find_columns(further, [args.target], args.data)[0]]
    target = fold(getattr(estimator, "target_name_", ""))
    columns = [column for name, column in further.items() if fold(name) == target]
    classes = set(map(fold_label, getattr(estimator, "classes_", ())))
    for _, column in further.items() if classes and not columns else ():
        if (labels := set(map(fold_label, column[~missing_labels(column)]))) and labels <= classes:
            columns.append(column)
    return columns[0] if columns else None


def _without_a_label(rows: NewRows, labels: pd.Series | None, source: str) -> np.ndarray:
    """Return the position of each distinct row that has no label, and no copy that has one."""
    if not isinstance(rows.X, pd.DataFrame):
        return np.arange(len(rows.index))
    copies = pd.util.hash_pandas_object(rows.X.astype(str), index=False)
    is_first = ~copies.duplicated().to_numpy()
    if labels is None:
        return np.flatnonzero(is_first)
    is_known = copies.isin(copies[~missing_labels(labels[rows.index])]).to_numpy()
    if is_known.all():
        note(f"Every row of {source} has a label in column {labels.name!r}, so all are considered.")
        return np.flatnonzero(is_first)
    if is_known.any():
        note(f"{is_known.sum():,} row(s) have a label under {labels.name!r}, and are left out.")
    return np.flatnonzero(is_first & ~is_known)


def _guesses(estimator: Any, X: Any) -> pd.DataFrame:
    if is_regressor(estimator):
        low, high = estimator.predict_interval(X).T
        return pd.DataFrame({"guess": estimator.predict(X), "low": low, "high": high})
    proba = estimator.predict_proba(X)
    guesses = estimator.classes_[proba.argmax(axis=1)].astype(str)
    return pd.DataFrame({"guess": guesses, "probability": proba.max(axis=1)})
