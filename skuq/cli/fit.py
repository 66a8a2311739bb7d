"""``skuq fit``: train one method on all rows, and save it."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.cells import cells_of
from skuq._utils.groups import groups_argument
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq.cli.options import asked_features, by_class, naming_the_way_out, readable_rows
from skuq.io.files import output_path
from skuq.io.gathering import read_with_pool
from skuq.io.reading import REGRESSION, ReadOptions, Rows
from skuq.model_selection.unlabelled_rows import takes_pool
from skuq.persistence.models import is_model_file, save
from skuq.preprocessing import TableEncoder
from skuq.study.features import NO_FEATURES, lasting_name, text_column
from skuq.study.methods import is_neural, make_method, with_encoder

# The estimator's parameter for each option that says something of the classes.
_BY_CLASS = {"class_prior": "class_prior", "cost": "costs", "describe": "class_names"}
_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 50, 12
_KINDS = {"number": "numbers", "date": "dates", "category": "categories", "text": "free text"}


def run(args: Namespace) -> None:
    further, label_files = args.unlabelled or [], args.labels or []
    inputs = args.data, *further, *label_files
    out = output_path(args.out, is_model_file, "a skuq model", *inputs)
    report = args.report and _report_path(args, out, inputs)
    options = replace(ReadOptions.of(args), as_paths=asked_features(args) != NO_FEATURES)
    rows = read_with_pool(args.data, options, further, label_files, args.drop or ())
    estimator = _estimator(rows, args)
    print(_describe_numbers(rows) if rows.task == REGRESSION else _describe_classes(rows))
    if (n_pool := (~rows.is_labelled).sum()) and not takes_pool(estimator):
        note(f"{n_pool:,} row(s) have no label and are left out. Only lowshot learns from those.")
        rows = rows.only(rows.is_labelled)
        rows.y = pd.Series(rows.y).infer_objects().to_numpy()
    with naming_the_way_out(), cells_of(args.data):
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
        y = pd.DataFrame(rows.y, columns=rows.targets) if len(rows.targets) > 1 else rows.y
        model = with_encoder(estimator, encoder)
        model.fit(rows.X, y, **groups_argument(model, rows.groups))
    encoder = getattr(estimator, "encoder_", None) if model is estimator else model[0]
    for column, step in getattr(encoder, "text_features_", {}).items():
        if hasattr(step, "ngrams_"):
            print(f"Chosen for {column!r}: {_describe_choice(step)}")
    _note_the_reading(estimator, rows)
    save(model, out)
    print(f"Fitted {args.method} on {_describe_rows(rows)}: {out}")
    if hasattr(estimator, "assess"):
        print(f"\n{estimator.assess().describe(_row_names(rows))}")
    if report:
        from skuq.report import write_report

        about: dict[str, Any] = {"names": _row_names(rows), "title": Path(args.data).resolve().name}
        write_report(model, rows.X, y, report, **about, notes=args.notes)
        print(f"\nReport: {report}")


def _reads_names(encoder: Any, table: TableEncoder | None) -> bool:
    if table is not None:
        return encoder.text_features is not None and len(table.kinds_) == 1
    return encoder is not None and encoder.embed_names(["name"]) is not None


def _note_the_reading(estimator: Any, rows: Rows) -> None:
    """Keep with the model what the other commands need to know of its files."""
    if len(rows.targets) == 1:
        estimator.target_name_ = rows.targets[0]
    if rows.paths is not None and rows.X.dtype != object:
        estimator.reads_16_bit_colour_ = True


def _report_path(args: Namespace, out: Path, inputs: tuple[str, ...]) -> Path:
    from skuq.report import is_report

    if args.method != "lowshot":
        raise ValueError(f"--method {args.method} takes no --report; use lowshot.")
    if Path(args.report).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {args.report}: it is a web page, so end its name in .html.")
    path = output_path(
        args.report, is_report, "a report as skuq wrote it", *inputs, option="--report"
    )
    if path.resolve() == out.resolve():
        raise ValueError("--report and --out name the same file.")
    return path


def _estimator(rows: Rows, args: Namespace) -> Any:
    estimator = make_method(
        args.method, task=rows.task, epochs=args.epochs, device=args.device, random_state=args.seed
    )
    if args.backbone:
        if args.features or args.describe or not is_neural(args.method):
            raise ValueError(
                "--backbone needs a neural method, such as --method dropout, and goes with neither "
                "--features nor --describe."
            )
        estimator.set_params(backbone=lasting_name(args.backbone))
    if args.group and not groups_argument(estimator, rows.groups):
        raise ValueError(f"--method {args.method} takes no --group; use lowshot, or --drop.")
    if len(rows.targets) > 1 and args.method != "lowshot":
        raise ValueError(f"--method {args.method} takes one --target; use lowshot.")
    for name, parameter in _BY_CLASS.items():
        option = f"--{name.replace('_', '-')}"
        if not (pairs := getattr(args, name)):
            continue
        if rows.task == REGRESSION:
            raise ValueError(f"{option} needs classes, and the task is regression (see --task).")
        if parameter not in estimator.get_params():
            raise ValueError(f"--method {args.method} takes no {option}; use lowshot.")
        classes = np.unique(rows.labels[rows.is_labelled])
        estimator.set_params(**{parameter: by_class(option, pairs, classes)})
    has_pixels = rows.X.ndim > 2 and asked_features(args) in (None, NO_FEATURES)
    if args.method != "lowshot" or args.epochs or has_pixels:
        # Otherwise, a callback would call in networks that are not needed.
        from skuq.training.callbacks import EpochProgress

        estimator.set_params(callbacks=[EpochProgress()])
    return estimator


def _row_names(rows: Rows) -> list[str] | None:
    if isinstance(rows.X, pd.DataFrame):
        return [f"{rows.X.index.name} {number}" for number in rows.X.index]
    return rows.files


def _describe_rows(rows: Rows) -> str:
    labels = rows.labels[rows.is_labelled]
    of = "" if rows.task == REGRESSION else f" of {len(np.unique(labels))} classes"
    n_pool = len(rows.X) - len(labels)
    return f"{len(labels):,} rows{of}" + f", and {n_pool:,} without a label" * bool(n_pool)


def _describe_choice(features: Any) -> str:
    names = [features.model_.name_] if features.model_ else []
    return " with ".join(names + ["character n-grams"] * bool(features.ngrams_))


def _describe_classes(rows: Rows) -> str:
    classes, counts = np.unique(rows.labels[rows.is_labelled], return_counts=True)
    if counts.min() == 1 and counts.max() > 1:
        note(f"Classes {listed(classes[counts == 1])} have one row each. A typo?")
    shown = [f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    more = (
        f" and {len(shown) - _MOST_CLASSES_SHOWN} more" if len(shown) > _MOST_CLASSES_SHOWN else ""
    )
    return f"Classes: {', '.join(shown[:_MOST_CLASSES_SHOWN])}{more}"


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
