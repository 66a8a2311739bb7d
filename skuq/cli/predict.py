"""``skuq predict``: predict labels or numbers with a saved model."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from skuq.cli.new_rows import beside_names, float_format, read_new_rows
from skuq.cli.options import by_class
from skuq.io.results import ResultFile
from skuq.metrics.decisions import predict_decisions
from skuq.metrics.uncertainty import pass_through, unwrap
from skuq.persistence.models import load

_INTERVAL = ["prediction", "low", "high"]
_FOR_A_PERSON = {"novel": True, "accept": False}
_RATES = ("confidence_level", "false_alarm_rate", "error_rate")


def run(args: Namespace) -> None:
    out = ResultFile(args.out, "predictions", args.data, args.model)
    model = load(args.model, device=args.device)
    final = unwrap(model)[1]
    if not hasattr(final, "predict_with_uncertainty") and not hasattr(final, "predict_decisions"):
        raise ValueError(
            f"{args.model} holds none of skuq's estimators. Use it from Python, with skuq.load."
        )
    rates = _rates(final, args)
    rows = read_new_rows(model, args)
    predictions = _numbers if is_regressor(final) else _labels
    found = predictions(model, rows.X, rates).set_axis(rows.index)
    if "accept" in found:
        found["accept"] &= np.logical_not(rows.is_guessed)
    flags = {name: flag for name, flag in _FOR_A_PERSON.items() if name in found}
    table = beside_names(rows.names, found.astype(dict.fromkeys(flags, "boolean")))
    for name, flag in flags.items():
        table.loc[rows.faulty, name] = flag
    out.write(table, float_format(found))
    print(f"Wrote {len(found):,} predictions: {out.path}")
    if n_blank := len(table) - len(found) - len(rows.faulty):
        print(f"{n_blank:,} row(s) hold no data, and stay empty so that the lines still match.")
    if "novel" in found:
        accepted = (
            f"{found['accept'].sum():,} can go through unseen, and " if "accept" in found else ""
        )
        print(f"{accepted}{found['novel'].sum():,} are unlike the training data.")


def _rates(estimator: Any, args: Namespace) -> dict[str, Any]:
    """Return the rates that were given, if the model has a use for them."""
    if is_regressor(estimator) and args.error_rate:
        raise ValueError(
            f"--error-rate is for classes, and {args.model} predicts numbers. "
            "--confidence-level sets how often its intervals hold the truth."
        )
    flags_novelty = hasattr(estimator, "predict_decisions")
    if is_regressor(estimator) and args.false_alarm_rate and not flags_novelty:
        raise ValueError(
            f"--false-alarm-rate is for novelty flags, and {args.model} gives none. Fit it with "
            "--method lowshot."
        )
    rates = {name: getattr(args, name) for name in _RATES if getattr(args, name)}
    if args.error_rate:
        rates["error_rate"] = _error_rate(args.error_rate, estimator.classes_)
    return rates


def _error_rate(given: list[tuple[str, float]], classes: np.ndarray) -> Any:
    """Return the one rate or, if a class is named, the rates by class."""
    bare = [rate for name, rate in given if not name]
    if len(bare) > 1:
        raise ValueError("--error-rate takes one rate for all classes. Give others as LABEL=R.")
    if not (named := [pair for pair in given if pair[0]]):
        return bare[0]
    others = dict.fromkeys(classes.tolist(), bare[0]) if bare else {}
    return others | by_class("--error-rate", named, classes)


def _numbers(model: Any, X: Any, rates: dict[str, Any]) -> pd.DataFrame:
    estimator, X = pass_through(model, X)
    if hasattr(estimator, "predict_decisions"):
        found = estimator.predict_decisions(X, **rates)
        return pd.DataFrame({name: getattr(found, name) for name in (*_INTERVAL, "novel")})
    columns = estimator.predict(X), estimator.predict_interval(X, **rates)
    return pd.DataFrame(np.column_stack(columns), columns=_INTERVAL)


def _in_a_set(label: str) -> str:
    """Quote a label that holds the bar which joins a set's labels."""
    return '"' + label.replace('"', '""') + '"' if set(label) & set('|"') else label


def _labels(model: Any, X: Any, rates: dict[str, Any]) -> pd.DataFrame:
    estimator = unwrap(model)[1]
    classes, decisions = estimator.classes_.astype(str), {}
    if hasattr(estimator, "predict_decisions"):
        found = predict_decisions(model, X, **rates)
        proba, uncertainty = found.proba, found.novelty
        codes = pd.Index(estimator.classes_).get_indexer(found.label)
        quoted = np.array([_in_a_set(label) for label in classes])
        rows = list(map(bytes, found.sets))
        joined = {row: " | ".join(quoted[np.frombuffer(row, bool)]) for row in set(rows)}
        sets = [joined[row] for row in rows]
        decisions = {"label_set": sets, "novel": found.novel, "accept": found.accept}
    else:
        proba, measures = estimator.predict_with_uncertainty(pass_through(model, X)[1])
        codes, uncertainty = proba.argmax(axis=1), measures["auto"]
    table = {
        "label": classes[codes],
        "probability": proba[np.arange(len(proba)), codes],
        "uncertainty": uncertainty,
    }
    of_each = {f"p({name})": column for name, column in zip(classes, proba.T, strict=True)}
    return pd.DataFrame(table | decisions | of_each)
