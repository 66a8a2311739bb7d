"""``skuq fit``: train one method on all rows, and save it."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import skuq
from skuq._utils.cells import cells_of
from skuq._utils.groups import groups_argument
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq.cli.options import (
    FOR_READING,
    asked_features,
    by_class,
    naming_the_way_out,
    readable_rows,
    refuse,
    report_path,
)
from skuq.cli.scores import groups_beside, model_of_scores, note_the_order, read_scores
from skuq.io.files import output_path
from skuq.io.gathering import read_with_pool
from skuq.io.reading import NOVELTY, REGRESSION, ReadOptions, Rows
from skuq.io.sources import read_good
from skuq.model_selection.unlabelled_rows import takes_pool
from skuq.persistence.models import is_model_file, save
from skuq.preprocessing import TableEncoder
from skuq.study.features import NO_FEATURES, lasting_name, text_column
from skuq.study.methods import is_neural, make_method, with_encoder

# The estimator's parameter for each option that says something of the classes.
_BY_CLASS = {"class_prior": "class_prior", "cost": "costs", "describe": "class_names"}
_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 50, 12
_KINDS = {
    "number": "numbers",
    "date": "dates",
    "category": "categories",
    "text": "free text",
    "photo": "photos",
}


def run(args: Namespace) -> None:
    further, label_files = args.unlabelled or [], args.labels or []
    inputs = args.data, *further, *label_files
    out = output_path(args.out, is_model_file, "a skuq model", *inputs)
    _check_the_job(args)
    report = args.report and report_path(args, out, *inputs)
    as_paths = asked_features(args) != NO_FEATURES
    options = replace(ReadOptions.of(args), as_paths=as_paths, with_columns=True)
    if args.task == NOVELTY:
        rows = read_good(args.data, options)
        estimator = skuq.LowShotDetector(encoder=None, random_state=args.seed)
    else:
        rows = read_with_pool(args.data, options, further, label_files)
        estimator = _estimator(rows, args)
        print(_describe_numbers(rows) if rows.task == REGRESSION else _describe_classes(rows))
        if (n_pool := (~rows.is_labelled).sum()) and not takes_pool(estimator):
            note(
                f"{n_pool:,} row(s) have no label and are left out. Only lowshot learns from those."
            )
            rows = rows.only(rows.is_labelled)
            rows.y = pd.Series(rows.y).infer_objects().to_numpy()
    with naming_the_way_out(), cells_of(args.data):
        rows, encoder = (_as_scores(rows, args), None) if args.scores else _as_input(rows, args)
        y = pd.DataFrame(rows.y, columns=rows.y_names) if rows.y_names else rows.y
        model = with_encoder(estimator, encoder)
        model.fit(rows.X, y, **groups_argument(model, rows.groups))
    encoder = getattr(estimator, "encoder_", None) if model is estimator else model[0]
    for column, step in getattr(encoder, "text_features_", {}).items():
        if hasattr(step, "ngrams_"):
            print(f"Chosen for {column!r}: {_describe_choice(step)}")
    _note_the_reading(estimator, rows, args)
    save(model, out)
    what = "a detector" if args.task == NOVELTY else "the scores" if args.scores else args.method
    print(f"Fitted {what} on {_describe_rows(rows)}: {out}")
    if hasattr(estimator, "assess"):
        print(f"\n{estimator.assess().describe(_row_names(rows))}")
    if report:
        from skuq.report import write_report

        about: dict[str, Any] = {"names": _row_names(rows), "title": Path(args.data).resolve().name}
        write_report(model, rows.X, y, report, **about, notes=args.notes)
        print(f"\nReport: {report}")


def _check_the_job(args: Namespace) -> None:
    """Refuse the options that would have no effect."""
    if args.method != "lowshot":
        refuse(args, f"--method {args.method} is not lowshot", "report", "scores")
    if args.task == NOVELTY:
        if args.method != "lowshot":
            raise ValueError("--task novelty has one method, so leave out --method.")
        others = "labels", "unlabelled", "scores", "epochs", "backbone"
        refuse(args, "--task novelty learns from good examples alone", *others, *_BY_CLASS)
    if args.scores:
        reason = "--scores reads no other column"
        refuse(args, reason, *FOR_READING, "describe", "epochs", "backbone")


def _as_scores(rows: Rows, args: Namespace) -> Rows:
    scores = read_scores(rows, args)
    note_the_order(args.scores, _classes(rows).tolist())
    groups = groups_beside(rows, scores) if rows.groups is None else rows.groups
    return replace(rows, X=scores, groups=groups)


def _as_input(rows: Rows, args: Namespace) -> tuple[Rows, Any]:
    rows, encoder, table = readable_rows(rows, args)
    if table is not None:
        _print_columns(table)
        if args.backbone:
            rows.X = rows.X[[text_column(table.kinds_)]].astype("string")
    if args.describe and not _reads_names(encoder, table):
        raise ValueError(
            "--describe needs a pretrained model that can read it: the default one for "
            "photos, or one for a table whose only column is a text."
        )
    return rows, encoder


def _reads_names(encoder: Any, table: TableEncoder | None) -> bool:
    if table is not None:
        return encoder.text_features is not None and len(table.kinds_) == 1
    return encoder is not None and encoder.embed_names(["name"]) is not None


def _note_the_reading(estimator: Any, rows: Rows, args: Namespace) -> None:
    """Keep with the model what the other commands need to know of its files."""
    if len(rows.targets) == 1:
        estimator.target_name_ = rows.targets[0]
    elif rows.targets and not rows.y_names:
        estimator.target_columns_ = rows.targets
    if args.scores:
        estimator.score_columns_ = args.scores
    if rows.paths is not None and rows.X.ndim > 2:
        estimator.reads_16_bit_colour_ = True


def _estimator(rows: Rows, args: Namespace) -> Any:
    if args.scores and rows.task == REGRESSION:
        raise ValueError("--scores needs classes, and the task is regression (see --task).")
    settings = {"epochs": args.epochs, "device": args.device, "random_state": args.seed}
    estimator = make_method(args.method, task=rows.task, **settings)
    estimator = model_of_scores(args) if args.scores else estimator
    if args.backbone:
        if args.features or args.describe or not is_neural(args.method):
            raise ValueError(
                "--backbone needs a neural method, such as --method dropout, and goes with neither "
                "--features nor --describe."
            )
        estimator.set_params(backbone=lasting_name(args.backbone))
    if args.group and not groups_argument(estimator, rows.groups):
        raise ValueError(f"--method {args.method} takes no --group; use lowshot, or --drop.")
    if rows.y_names and args.method != "lowshot":
        raise ValueError(f"--method {args.method} takes one --target, of one value; use lowshot.")
    if rows.y_names:
        refuse(args, "Each row has several labels or numbers", "describe")
    for name, parameter in _BY_CLASS.items():
        option = f"--{name.replace('_', '-')}"
        if not (pairs := getattr(args, name)):
            continue
        if rows.task == REGRESSION:
            raise ValueError(f"{option} needs classes, and the task is regression (see --task).")
        if parameter not in estimator.get_params():
            raise ValueError(f"--method {args.method} takes no {option}; use lowshot.")
        estimator.set_params(**{parameter: by_class(option, pairs, _classes(rows))})
    has_pixels = rows.X.ndim > 2 and asked_features(args) in (None, NO_FEATURES)
    if args.method != "lowshot" or args.epochs or has_pixels:
        # Otherwise, a callback would call in networks that are not needed.
        from skuq.training.callbacks import EpochProgress

        estimator.set_params(callbacks=[EpochProgress()])
    return estimator


def _classes(rows: Rows) -> np.ndarray:
    return (
        np.array(rows.y_names, object) if rows.y_names else np.unique(rows.labels[rows.is_labelled])
    )


def _row_names(rows: Rows) -> list[str] | None:
    if isinstance(rows.X, pd.DataFrame) and rows.files is None:
        return [f"{rows.X.index.name} {number}" for number in rows.X.index]
    return rows.files


def _describe_rows(rows: Rows) -> str:
    if rows.task == NOVELTY:
        return f"{len(rows.X):,} good {'images' if rows.files else 'rows'}"
    labels, kind = rows.labels[rows.is_labelled], "labels" if rows.y_names else "classes"
    of = "" if rows.task == REGRESSION else f" of {len(_classes(rows))} {kind}"
    n_pool = len(rows.X) - len(labels)
    return f"{len(labels):,} rows{of}" + f", and {n_pool:,} without a label" * bool(n_pool)


def _describe_choice(features: Any) -> str:
    names = [features.model_.name_] if features.model_ else []
    return " with ".join(names + ["character n-grams"] * bool(features.ngrams_))


def _describe_classes(rows: Rows) -> str:
    if rows.y_names:
        kind, classes, counts = "Labels", _classes(rows), (rows.labels == 1).sum(axis=0)
    else:
        kind, (classes, counts) = "Classes", np.unique_counts(rows.labels[rows.is_labelled])
    if counts.min() == 1 and counts.max() > 1:
        note(f"{kind} {listed(classes[counts == 1])} have one row each. A typo?")
    shown = [f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    more = (
        f" and {len(shown) - _MOST_CLASSES_SHOWN} more" if len(shown) > _MOST_CLASSES_SHOWN else ""
    )
    return f"{kind}: {', '.join(shown[:_MOST_CLASSES_SHOWN])}{more}"


def _describe_numbers(rows: Rows) -> str:
    quantiles = np.nanquantile(rows.labels.reshape(len(rows.X), -1), [0, 0.5, 1], axis=0).T
    titles = [f"Target {name!r}: numbers" for name in rows.targets]
    if len(titles) < 2:
        titles = [f"Target: {_in_style('numbers', rows.target_style or {})}"]
    return "\n".join(
        f"{title}, from {low:.10g} to {high:.10g}; the median is {median:.10g}"
        for title, (low, median, high) in zip(titles, quantiles, strict=True)
    )


def _in_style(kind: str, style: Mapping[str, Any]) -> str:
    kind += f" in {style['unit']}" if style.get("unit") else ""
    kind += " with a decimal comma" if style.get("mark") == "," else ""
    return kind + (f", {style['order']}" if style.get("order") else "")


def _print_columns(encoder: TableEncoder) -> None:
    by_reading: dict[str, list[str]] = {}
    for name in filter(encoder.kinds_.__contains__, encoder.feature_names_in_):
        reading = _in_style(_KINDS[encoder.kinds_[name]], encoder.styles_[name])
        by_reading.setdefault(reading, []).append(name)
    for reading, names in by_reading.items():
        print(f"Read as {reading}: {listed(names, _MOST_COLUMNS_SHOWN)}")
