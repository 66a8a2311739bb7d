"""``skuq predict``: predict labels or numbers with a saved model."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import is_regressor

from skuq._utils.cells import CellError
from skuq._utils.notes import without_notes
from skuq._utils.sklearn_private import take_rows
from skuq.audit.learning import embedding_once, update_in
from skuq.cli.new_rows import NewRows, beside_names, float_format, number_columns, read_new_rows
from skuq.cli.options import by_class, known_labels
from skuq.heldout.prevalence import share_table
from skuq.io.results import ResultFile
from skuq.io.sources import match_labels
from skuq.metrics.decisions import detect_shift, explain_decisions, predict_decisions
from skuq.metrics.uncertainty import pass_through, predict_with_uncertainty, unwrap
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.persistence.models import load
from skuq.preprocessing.tables.columns import read_columns
from skuq.preprocessing.tables.encoder import any_category

_INTERVAL = ["prediction", "low", "high"]
_FOR_A_PERSON = {"novel": True, "accept": False}
_MOST_CLASSES_SHOWN = 50
# Finding the columns that speak for an answer takes as long as about 25 predictions.
_MOST_ROWS_EXPLAINED_IN_FULL = 2000
_ONLY_IF_RANDOM = "That speaks for the file only if they are a random part, and new to the model."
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
    rates = _rates(final, args)
    rows = read_new_rows(model, args)
    known = known_labels(rows.further.loc[rows.index], model, args).dropna()
    with embedding_once():
        if decides:
            with without_notes():
                rate = rates.get("false_alarm_rate", FALSE_ALARM_RATE)
                shift = detect_shift(model, rows.X, rate)
            found = _decided(model, rows, rates, shift)
        else:
            found = _predicted(*pass_through(model, rows.X), rates)
        out.write(table := _table(rows, found.set_axis(rows.index)), float_format(found))
        print(f"Wrote {len(found):,} predictions: {out.path}")
        if n_blank := len(table) - len(found) - len(rows.faults):
            print(f"{n_blank:,} row(s) hold no data, and stay empty so that the lines still match.")
        if decides:
            print(*_summary(final, found, rates, shift), sep="\n")
    if len(known) and {"label", "prediction"} & set(found):
        theirs = found.set_axis(rows.index).loc[known.index]
        lines = _on_known_numbers if is_regressor(final) else _on_known_labels
        print(*lines(known, theirs, rows), sep="\n")


def _on_known_labels(known: pd.Series, found: pd.DataFrame, rows: NewRows) -> Iterator[str]:
    """Say how the model did on the rows whose target the file has."""
    said = found["label"].to_numpy(object)
    is_right = match_labels(known.to_numpy(), np.unique(said)) == said
    low, high = binomtest(int(is_right.sum()), len(known)).proportion_ci()
    yield (
        f"{len(known):,} row(s) have {known.name!r} filled in, and the model is right on "
        f"{is_right.sum():,}: {is_right.mean():.0%} (95% interval {low:.0%} to {high:.0%})."
    )
    if "accept" in found and (accepted := found["accept"].to_numpy()).any():
        n_wrong = (accepted & ~is_right).sum()
        yield f"It accepts {accepted.sum():,} of them, and {n_wrong:,} of those are wrong."
    yield f"{_ONLY_IF_RANDOM} skuq audit proves a rate for the others."


def _on_known_numbers(known: pd.Series, found: pd.DataFrame, rows: NewRows) -> Iterator[str]:
    name = str(known.name)
    try:
        truth = read_columns(known.to_frame(name), {name: "number"}, {}, rows.read.decimal, None)[0]
    except CellError as error:
        yield f"The predictions are not compared with {name!r}, because of {error}"
        return
    (prediction, low, high), y = found[_INTERVAL].to_numpy().T, truth[name].to_numpy()
    yield (
        f"{len(y):,} row(s) have {name!r} filled in. The predictions are off by "
        f"{np.abs(prediction - y).mean():.3g} on average, and "
        f"{np.mean((low <= y) & (y <= high)):.0%} of the intervals hold the truth."
    )
    yield _ONLY_IF_RANDOM


def _decided(model: Any, rows: NewRows, rates: dict[str, Any], shift: Any) -> pd.DataFrame:
    final, found = unwrap(model)[1], predict_decisions(model, rows.X, **rates)
    if is_regressor(final):
        table = number_columns(final, {name: getattr(found, name) for name in _INTERVAL})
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
    flags = {name: flag for name, flag in _FOR_A_PERSON.items() if name in found}
    table = beside_names(rows.names, found.astype(dict.fromkeys(flags, "boolean")))
    for name, flag in flags.items():
        table.loc[list(rows.faults), name] = flag
    if "why" in table and rows.faults:
        table.loc[list(rows.faults), "why"] = list(rows.faults.values())
    return table


def _summary(final: Any, found: pd.DataFrame, rates: dict[str, Any], shift: Any) -> Iterator[str]:
    """Say what holds for the batch as a whole."""
    novel = f"{found['novel'].sum():,} are unlike the training data."
    yield (
        f"{found['accept'].sum():,} can go through unseen, and {novel}"
        if "accept" in found
        else novel
    )
    if shift.is_shifted:
        yield str(shift)
    if not is_regressor(final):
        if shift.matters:
            yield "So no row is accepted. skuq audit can release them, after some random checks."
        level = rates["confidence_level"]
        proba = found.iloc[:, -len(final.classes_) :].to_numpy()
        counts = len(found) * share_table(proba, final.calibration_.record, final.classes_, level)
        yield f"How many rows each class has, with a {100 * level:g}% interval:"
        counts = counts.sort_values("share", ascending=False, kind="stable")
        for name, (count, low, high) in counts[:_MOST_CLASSES_SHOWN].iterrows():
            yield f"  {name}: about {count:,.0f} ({low:,.0f} to {high:,.0f})"
        if len(rest := counts["share"][_MOST_CLASSES_SHOWN:]):
            yield f"  {len(rest):,} other classes: about {rest.sum():,.0f} in all"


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
