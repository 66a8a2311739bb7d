"""``skuq fit``: train one method on all rows, and save it."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skuq._utils.cells import cells_of
from skuq._utils.groups import groups_argument
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq.cli.options import asked_features, by_class, make_encoder, naming_the_way_out
from skuq.io.files import output_path
from skuq.io.reading import REGRESSION, ReadOptions, Rows
from skuq.io.sources import read_training
from skuq.persistence.models import is_model_file, save
from skuq.preprocessing import TableEncoder, TextFeatures
from skuq.study.features import NO_FEATURES, choose_features, lasting_name, make_features
from skuq.study.methods import make_method, with_encoder
from skuq.training.callbacks import EpochProgress

_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 50, 12
_KINDS = {"number": "numbers", "date": "dates", "category": "categories", "text": "free text"}


def run(args: Namespace) -> None:
    out = output_path(args.out, is_model_file, "a skuq model", args.data)
    asked = asked_features(args)
    rows = read_training(args.data, replace(ReadOptions.of(args), as_paths=asked != NO_FEATURES))
    estimator = make_method(
        args.method, task=rows.task, epochs=args.epochs, device=args.device, random_state=args.seed
    )
    estimator.set_params(callbacks=[EpochProgress()], **_class_prior(args, estimator, rows))
    if args.group and not groups_argument(estimator, rows.groups):
        raise ValueError(f"--method {args.method} takes no --group; use lowshot, or --drop.")
    print(_describe_numbers(rows) if rows.task == REGRESSION else _describe_classes(rows))
    with naming_the_way_out(), cells_of(args.data):
        model = with_encoder(estimator, _encoder(rows, asked, args))
        model.fit(rows.X, rows.y, **groups_argument(model, rows.groups))
    encoder = getattr(estimator, "encoder_", None) if model is estimator else model[0]
    for column, step in getattr(encoder, "text_features_", {}).items():
        if isinstance(step, TextFeatures):
            print(f"Chosen for {column!r}: {_describe_choice(step)}")
    if rows.target is not None:
        # `skuq suggest` looks for labels under this name.
        estimator.target_name_ = rows.target
    save(model, out)
    of = "" if rows.task == REGRESSION else f" of {len(estimator.classes_)} classes"
    print(f"Fitted {args.method} on {len(rows.X):,} rows{of}: {out}")
    if hasattr(estimator, "assess"):
        print(f"\n{estimator.assess().describe(_row_names(rows))}")


def _row_names(rows: Rows) -> list[str] | None:
    if isinstance(rows.X, pd.DataFrame):
        return [f"{rows.X.index.name} {number}" for number in rows.X.index]
    return rows.files


def _encoder(rows: Rows, asked: str | None, args: Namespace) -> Any:
    """Return what turns the rows into numbers, if they need it, and say what it will do."""
    table = None
    if isinstance(rows.X, pd.DataFrame):
        table = make_encoder(args).set_params(sort=True, decimal=rows.decimal)
        # Only fitting tells whether the table has free text for a pretrained model.
        _print_columns(table.fit(rows.X, rows.y))
    name = choose_features(rows.X, asked, has_text=bool(table and "text" in table.kinds_.values()))
    if name is None:
        return table and clone(table)
    print(f"Pretrained features: {name}")
    features = make_features(lasting_name(name), args.device)
    return clone(table).set_params(text_features=features) if table else features


def _describe_choice(features: TextFeatures) -> str:
    names = [features.model_.name_] if features.model_ else []
    return " with ".join(names + ["character n-grams"] * bool(features.ngrams_))


def _class_prior(args: Namespace, estimator: Any, rows: Rows) -> dict[str, Any]:
    if not args.class_prior:
        return {}
    if rows.task == REGRESSION:
        raise ValueError("--class-prior needs classes, and the task is regression (see --task).")
    if "class_prior" not in estimator.get_params():
        raise ValueError(f"--method {args.method} takes no --class-prior; use lowshot.")
    return {"class_prior": by_class("--class-prior", args.class_prior, np.unique(rows.labels))}


def _describe_classes(rows: Rows) -> str:
    classes, counts = np.unique(rows.labels, return_counts=True)
    if counts.min() == 1 and counts.max() > 1:
        note(f"Classes {listed(classes[counts == 1])} have one row each. A typo?")
    shown = [f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    more = (
        f" and {len(shown) - _MOST_CLASSES_SHOWN} more" if len(shown) > _MOST_CLASSES_SHOWN else ""
    )
    return f"Classes: {', '.join(shown[:_MOST_CLASSES_SHOWN])}{more}"


def _describe_numbers(rows: Rows) -> str:
    low, median, high = np.quantile(rows.labels, [0, 0.5, 1])
    numbers = _in_style("numbers", rows.target_style or {})
    return f"Target: {numbers}, from {low:.10g} to {high:.10g}; the median is {median:.10g}"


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
