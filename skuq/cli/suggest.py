"""``skuq suggest``: choose the rows or images to label next, with or without a model."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector, is_regressor

from skuq._utils.cells import cells_of, find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import fold, fold_label, listed, tidy
from skuq._utils.notes import note
from skuq._utils.sklearn_private import take_rows
from skuq.active.picks import first_picks
from skuq.cli.new_rows import (
    array_names,
    class_names_of,
    float_format,
    has_several_labels,
    joined_labels,
    number_columns,
    read_new_rows,
    table_names,
)
from skuq.cli.options import (
    asked_features,
    naming_the_way_out,
    readable_rows,
    refuse_training_options,
    target_columns,
)
from skuq.io.answers import Answers, label_columns, read_answers
from skuq.io.matching import NOT_FOUND, locate
from skuq.io.reading import LABEL, REGRESSION, Columns, ReadOptions, Rows
from skuq.io.results import ResultFile
from skuq.io.row_keys import content_digests
from skuq.io.sources import read_unsettled
from skuq.io.to_label import to_label
from skuq.metrics.uncertainty import pass_through, unwrap
from skuq.persistence.models import load
from skuq.preprocessing.tables.encoder import any_category
from skuq.study.features import NO_FEATURES

_FEW_CLASSES = 20


class Picks(NamedTuple):
    """The chosen rows without their targets, the best first, and what to say of them."""

    rows: Rows
    targets: list[str]
    names: pd.DataFrame
    guesses: pd.DataFrame
    # The known classes, or None if the answers are numbers.
    classes: list[Any] | None


def run(args: Namespace) -> None:
    inputs = filter(None, [args.data, args.model, *(args.labels or ())])
    out = ResultFile(args.out, "suggestions", *inputs)
    picks = _first(args) if args.model is None else _next(args)
    table = to_label(picks.rows, picks.targets, picks.names, picks.guesses, out.is_workbook)
    columns = [] if picks.classes is None else label_columns(picks.targets)
    choices = dict.fromkeys(columns, sorted(set(map(tidy, picks.classes or ()))))
    out.write(table, float_format(picks.guesses), choices)
    print(f"Wrote {len(picks.names):,} rows to label, the best first: {out.path}")
    print("Fill in their labels, and pass the file to skuq fit with --labels.")


def _first(args: Namespace) -> Picks:
    if args.goal:
        raise ValueError("--goal needs a MODEL. Choose the first experiments without it.")
    as_paths = asked_features(args) != NO_FEATURES
    options = replace(
        ReadOptions.of(args), as_paths=as_paths, keeps_pool=True, may_lack_labels=True
    )
    read = read_unsettled(args.data, options)
    labels = pd.DataFrame({LABEL: read.y}) if read.target_cells is None else read.target_cells
    targets = read.targets or options.targets
    rows = replace(read, y=np.full(len(read.X), None), target_cells=None)
    if isinstance(rows.X, pd.DataFrame) and args.group:
        args.drop = [*(args.drop or ()), args.group]
    is_open = _are_open(rows, content_digests(rows), labels, targets, args)
    with naming_the_way_out(), cells_of(args.data):
        pool, encoder, table = readable_rows(rows.only(is_open), args)
        picks = first_picks(pool.X, args.n, encoder, args.seed)
    if pool.files is not None:
        names = array_names(pool).iloc[picks]
    elif table is None:
        names = array_names(rows)[is_open].iloc[picks]
    else:
        layout = Columns(list(table.kinds_), rows.X.columns.tolist())
        dropped = rows.X[find_columns(rows.X, args.drop or ())]
        names = table_names(rows, layout, dropped).loc[pool.X.index[picks]]
    known = [labels.to_numpy(), *(each.labels.to_numpy() for each in _answers(args, targets))]
    classes = [label for each in known for label in each.ravel()[~missing_labels(each)]]
    is_numeric = args.task == REGRESSION or len(set(classes)) > max(len(classes) / 2, _FEW_CLASSES)
    return Picks(pool.only(picks), targets, names, names[[]], None if is_numeric else classes)


def _next(args: Namespace) -> Picks:
    refuse_training_options(args)
    model = load(args.model, device=args.device)
    if is_outlier_detector(final := unwrap(model)[1]):
        raise ValueError(f"{args.model} learns from good examples, and has no use for labels.")
    if not hasattr(final, "suggest_labels"):
        raise ValueError(f"{args.model} cannot suggest labels. Fit it with --method lowshot.")
    goal = _goal(args, final)
    new = read_new_rows(model, args)
    targets = target_columns(final)
    labels, rows = _label_columns(new.further, targets, final, args), new.read
    if isinstance(rows.X, pd.DataFrame):
        rows = replace(rows, X=rows.X.loc[new.index].drop(columns=labels.columns))
    digests = content_digests(
        rows, getattr(final, "score_columns_", getattr(new.X, "columns", None))
    )
    pool = np.flatnonzero(_are_open(rows, digests, labels.loc[new.index], targets, args))
    _, X = pass_through(model, take_rows(new.X, pool))
    if not len(picks := final.suggest_labels(X, args.n, **goal)):
        raise ValueError(f"{args.model} has learned every row of {args.data} already.")
    names = new.names.loc[new.index[pool[picks]]]
    with any_category():
        guesses = _guesses(final, take_rows(X, picks))
    classes = None if is_regressor(final) else list(class_names_of(final))
    classes = ["0", "1"] if classes and len(targets) > 1 else classes
    return Picks(rows.only(pool[picks]), targets, names, guesses, classes)


def _goal(args: Namespace, estimator: Any) -> dict[str, Any]:
    """Return ``--goal`` as the estimator takes it. A bare goal is for the targets not named."""
    if not args.goal:
        return {}
    if not is_regressor(estimator):
        raise ValueError(f"--goal is for numbers, and {args.model} predicts classes.")
    goals = {fold(name): goal for name, goal in args.goal}
    if len(goals) < len(args.goal):
        raise ValueError("--goal is given twice for one target. Name them, as in yield=max.")
    targets = list(getattr(estimator, "target_names_", [getattr(estimator, "target_name_", "")]))
    if unknown := goals.keys() - {"", *map(fold, targets)}:
        raise ValueError(f"--goal names {listed(unknown)}, but the targets are {listed(targets)}.")
    found = {name: goal for name in targets if (goal := goals.get(fold(name), goals.get("")))}
    return {"goal": found if len(targets) > 1 else found[targets[0]]}


def _label_columns(
    further: pd.DataFrame, targets: list[str], estimator: Any, args: Namespace
) -> pd.DataFrame:
    """Return the columns that are named as targets or, failing that, one that holds the classes."""
    if args.targets:
        return further[find_columns(further, args.targets, args.data)]
    if names := [name for name in further if fold(name) in map(fold, targets)]:
        return further[names]
    classes = set(map(fold_label, () if is_regressor(estimator) else class_names_of(estimator)))
    for name, column in further.items() if classes else ():
        if (labels := set(map(fold_label, column[~missing_labels(column)]))) and labels <= classes:
            return further[[name]]
    return further[[]]


def _answers(args: Namespace, targets: list[str]) -> list[Answers]:
    options = ReadOptions.of(args)
    return [read_answers(file, targets or [LABEL], options) for file in args.labels or ()]


def _are_open(
    rows: Rows, digests: np.ndarray, labels: pd.DataFrame, targets: list[str], args: Namespace
) -> np.ndarray:
    """Mark the rows that have no label or answer yet, and no copy that has one."""
    is_known = np.zeros(len(digests), dtype=bool)
    for _, column in labels.items():
        is_known |= ~missing_labels(column)
    if is_known.all():
        note(f"Every row of {args.data} has a label, so all are considered.")
        is_known[:] = False
    for answers in _answers(args, targets):
        found = locate(answers, rows, len(digests)).positions
        is_known[found[found != NOT_FOUND]] = True
    is_known = np.isin(digests, digests[is_known])
    if is_known.all():
        raise ValueError(f"Every row of {args.data} has a label already.")
    if is_known.any():
        note(f"{is_known.sum():,} row(s) have a label already, and are left out.")
    return ~is_known


def _guesses(estimator: Any, X: Any) -> pd.DataFrame:
    if is_regressor(estimator):
        low, high = np.moveaxis(estimator.predict_interval(X), -1, 0)
        return number_columns(estimator, {"guess": estimator.predict(X), "low": low, "high": high})
    proba, guesses = estimator.predict_proba(X), estimator.predict(X)
    if has_several_labels(estimator):
        chances = number_columns(estimator, {"p": proba})
        return pd.DataFrame({"guess": joined_labels(estimator, guesses)}).join(chances)
    chances = proba[np.arange(len(proba)), pd.Index(estimator.classes_).get_indexer(guesses)]
    return pd.DataFrame({"guess": guesses.astype(str), "probability": chances})
