"""``skuq predict``: predict labels or numbers with a saved model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from skuq._utils.notes import without_notes
from skuq._utils.sklearn_private import take_rows
from skuq.audit.learning import embedding_once, update_in
from skuq.cli.new_rows import (
    NewRows,
    beside_names,
    class_names_of,
    float_format,
    has_several_labels,
    joined_labels,
    number_columns,
    read_new_rows,
)
from skuq.cli.options import by_class, known_labels, refuse, report_path
from skuq.cli.summary import on_known_answers, on_the_batch
from skuq.io.results import ResultFile
from skuq.io.to_label import PICTURE
from skuq.metrics.decisions import detect_shift, explain_decisions, predict_decisions
from skuq.metrics.uncertainty import pass_through, predict_with_uncertainty, unwrap
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.persistence.models import load
from skuq.preprocessing.tables.encoder import any_category

_INTERVAL = ["prediction", "low", "high"]
# Finding the columns that speak for an answer takes as long as about 25 predictions.
_MOST_ROWS_EXPLAINED_IN_FULL = 2000
_HELD_BACK = "The batch as a whole is unlike the training rows, so it needs an audit."
_RATES = ("confidence_level", "false_alarm_rate", "error_rate")


def run(args: Namespace) -> None:
    out = ResultFile(args.out, "predictions", args.data, args.model)
    model = load(args.model, device=args.device)
    final = unwrap(model)[1]
    decides = hasattr(final, "predict_decisions")
    if not (decides or hasattr(final, "predict_with_uncertainty") or update_in(final)):
        raise ValueError(
            f"{args.model} holds none of skuq's estimators. Use it from Python, with skuq.load."
        )
    if not is_outlier_detector(final):
        refuse(args, "Only a detector, from --task novelty, has a page on new rows", "report")
    report = args.report and report_path(args, out.path, args.data, args.model)
    rates = _rates(final, args)
    rows = read_new_rows(model, args)
    known = known_labels(rows.further.loc[rows.index], model, args).dropna()
    with embedding_once():
        shift = None
        # Faults shift a batch, which a detector is there to find.
        if decides and not is_outlier_detector(final):
            with without_notes():
                rate = rates.get("false_alarm_rate", FALSE_ALARM_RATE)
                shift = detect_shift(model, rows.X, rate)
        if decides:
            found = _decided(model, rows, rates, shift)
        else:
            found = _predicted(*pass_through(model, rows.X), rates)
        if out.is_workbook and is_outlier_detector(final) and final.patches_ is not None:
            from skuq.report.detector import outlined_photos

            found.insert(0, PICTURE, outlined_photos(model, rows.X, found))
        out.write(table := _table(rows, found := found.set_axis(rows.index)), float_format(found))
        print(f"Wrote {len(found):,} predictions: {out.path}")
        if n_blank := len(table) - len(found) - len(rows.faults):
            print(f"{n_blank:,} row(s) hold no data, and stay empty so that the lines still match.")
        batch = on_the_batch(final, found, rates, shift) if decides else ()
        for line in *batch, *on_known_answers(final, known, found, rows):
            print(line)
        if report:
            from skuq.report import write_report

            names = rows.names.loc[rows.index].iloc[:, 0]
            names = ("row " if names.name == "row" else "") + names.astype(str)
            about: Any = {"names": names.tolist(), "title": Path(args.data).resolve().name}
            write_report(model, rows.X, None, report, **about, **rates, are_new=True)
            print(f"Report: {report}")


def _decided(model: Any, rows: NewRows, rates: dict[str, Any], shift: Any) -> pd.DataFrame:
    final, found = unwrap(model)[1], predict_decisions(model, rows.X, **rates)
    if has_several_labels(final):
        why = _why(model, rows.X, found, ~found.accept.all(axis=1), rates)
        why[found.accept.all(axis=1) & shift.matters] = _HELD_BACK
        each = {
            "label": found.label,
            "p": found.proba,
            "accept": found.accept & (not shift.matters),
        }
        whole = {"novel": found.novel, "why": why, "novelty": found.novelty}
        labels = pd.DataFrame({"label": joined_labels(final, found.label)} | whole)
        return labels.join(number_columns(final, each))
    if not is_classifier(final):
        numbers = {name: getattr(found, name) for name in _INTERVAL if is_regressor(final)}
        table = number_columns(final, numbers)
        why = _why(model, rows.X, found, found.novel, rates)
        return table.assign(novel=found.novel, why=why, novelty=found.novelty)
    codes = pd.Index(final.classes_).get_indexer(found.label)
    why = _why(model, rows.X, found, ~found.accept, rates)
    why[found.accept & shift.matters] = _HELD_BACK
    columns = {
        "uncertainty": 1 - found.proba[np.arange(len(codes)), codes],
        "label_set": _joined_sets(final.classes_, found.sets),
        "novel": found.novel,
        "accept": found.accept & (not shift.matters),
        "why": why,
        "novelty": found.novelty,
    }
    return _label_columns(final.classes_, found.proba, codes, columns)


def _predicted(final: Any, X: Any, rates: dict[str, Any]) -> pd.DataFrame:
    """Return the answers of a model that makes no decisions."""
    if is_regressor(final):
        columns = final.predict(X), final.predict_interval(X, **rates)
        return pd.DataFrame(np.column_stack(columns), columns=_INTERVAL)
    proba, measures = predict_with_uncertainty(final, X, ["auto"])
    uncertainty = {"uncertainty": measures["auto"]}
    return _label_columns(final.classes_, proba, proba.argmax(axis=1), uncertainty)


def _why(
    model: Any, X: Any, decisions: Any, is_handed_over: np.ndarray, rates: dict[str, Any]
) -> Any:
    why = np.full(len(is_handed_over), None)
    if len(rows := np.flatnonzero(is_handed_over)):
        theirs = type(decisions)(*(each[rows] for each in decisions))
        is_few = len(rows) <= _MOST_ROWS_EXPLAINED_IN_FULL
        # The whole file has had its notes and checks.
        with without_notes(), any_category():
            why[rows] = explain_decisions(model, take_rows(X, rows), theirs, rates, is_few).why
    return pd.array(why, dtype="string")


def _table(rows: NewRows, found: pd.DataFrame) -> pd.DataFrame:
    """Give every line of the file its row. One that cannot be read is for a person."""
    flags = {name: name == "novel" for name in found.filter(regex=r"^(novel$|accept($|\())")}
    kinds = dict.fromkeys(found.filter(regex=r"^label\("), "Int64") | dict.fromkeys(
        flags, "boolean"
    )
    table = beside_names(rows.names, found.astype(kinds))
    for name, flag in flags.items():
        table.loc[list(rows.faults), name] = flag
    if "why" in table and rows.faults:
        table.loc[list(rows.faults), "why"] = list(rows.faults.values())
    return table


def _rates(estimator: Any, args: Namespace) -> dict[str, Any]:
    """Return the rates that were given, if the model has a use for them."""
    if is_outlier_detector(estimator):
        refuse(args, f"{args.model} only flags rows, at --false-alarm-rate", "error_rate")
        return {"false_alarm_rate": args.false_alarm_rate or estimator.false_alarm_rate}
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
        rates["error_rate"] = _error_rate(args.error_rate, class_names_of(estimator))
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


def _in_a_set(label: str) -> str:
    """Quote a label that holds the bar which joins a set's labels."""
    return '"' + label.replace('"', '""') + '"' if set(label) & set('|"') else label


def _joined_sets(classes: np.ndarray, sets: np.ndarray) -> list[str]:
    quoted = np.array([_in_a_set(label) for label in classes.astype(str)])
    rows = list(map(bytes, sets))
    joined = {row: " | ".join(quoted[np.frombuffer(row, bool)]) for row in set(rows)}
    return [joined[row] for row in rows]


def _label_columns(
    classes: np.ndarray, proba: np.ndarray, codes: np.ndarray, between: dict[str, Any]
) -> pd.DataFrame:
    """Return the answer and its probability, these columns, and each class's probability."""
    names = classes.astype(str)
    answer = {"label": names[codes], "probability": proba[np.arange(len(proba)), codes]}
    of_each = {f"p({name})": column for name, column in zip(names, proba.T, strict=True)}
    return pd.DataFrame(answer | between | of_each)
