"""``skuq fit``: train one method on all rows, and save it."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skuq._utils.groups import groups_argument
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq.cli.options import asked_features, make_encoder, naming_the_way_out
from skuq.io.files import output_path
from skuq.io.models import is_model_file, save
from skuq.io.reading import ReadOptions, Rows
from skuq.io.sources import match_labels, read_training
from skuq.preprocessing import PretrainedFeatures, TableEncoder
from skuq.study.features import NO_FEATURES, choose_features, lasting_name
from skuq.study.methods import make_method
from skuq.training.callbacks import EpochProgress

_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 50, 12
_KINDS = {"number": "numbers", "date": "dates", "category": "categories", "text": "free text"}


def run(args: Namespace) -> None:
    out = output_path(args.out, is_model_file, "a skuq model", args.data)
    asked = asked_features(args)
    rows = read_training(args.data, replace(ReadOptions.of(args), as_paths=asked != NO_FEATURES))
    classes, counts = np.unique(rows.labels, return_counts=True)
    _print_classes(classes, counts)
    estimator = make_method(
        args.method, epochs=args.epochs, device=args.device, random_state=args.seed
    )
    estimator.set_params(callbacks=[EpochProgress()], **_class_prior(args, estimator, classes))
    model = _with_preparation(estimator, rows.X, asked, args)
    with naming_the_way_out():
        model.fit(rows.X, rows.y, **groups_argument(model, rows.groups))
    save(model, out)
    print(f"Fitted {args.method} on {len(rows.X):,} rows of {len(classes)} classes: {out}")
    if hasattr(estimator, "assess"):
        print(f"\n{estimator.assess().describe(_row_names(rows))}")


def _row_names(rows: Rows) -> list[str] | None:
    if isinstance(rows.X, pd.DataFrame):
        return [f"{rows.X.index.name} {number}" for number in rows.X.index]
    return rows.files


def _with_preparation(estimator: Any, X: Any, asked: str | None, args: Namespace) -> Any:
    encoder = make_encoder(args).fit(X) if isinstance(X, pd.DataFrame) else None
    if encoder is not None:
        _print_columns(encoder)
    name = choose_features(X, asked, encoder is not None and "text" in encoder.kinds_.values())
    features = None
    if name is not None:
        print(f"Pretrained features: {name}")
        features = PretrainedFeatures(lasting_name(name), device=args.device)
    if encoder is not None:
        return Pipeline(
            [
                ("encoder", encoder.set_params(text_features=features, sort=True)),
                ("model", estimator),
            ]
        )
    return (
        Pipeline([("pretrainedfeatures", features), ("model", estimator)])
        if features
        else estimator
    )


def _class_prior(args: Namespace, estimator: Any, classes: np.ndarray) -> dict[str, Any]:
    if not args.class_prior:
        return {}
    if "class_prior" not in estimator.get_params():
        raise ValueError(f"--method {args.method} takes no --class-prior; use lowshot.")
    names, shares = zip(*args.class_prior, strict=True)
    labels = match_labels(np.array(names), classes).tolist()
    if len(set(labels)) < len(labels):
        raise ValueError("--class-prior names a class twice.")
    return {"class_prior": dict(zip(labels, shares, strict=True))}


def _print_classes(classes: np.ndarray, counts: np.ndarray) -> None:
    shown = [f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    more = (
        f" and {len(shown) - _MOST_CLASSES_SHOWN} more" if len(shown) > _MOST_CLASSES_SHOWN else ""
    )
    print(f"Classes: {', '.join(shown[:_MOST_CLASSES_SHOWN])}{more}")
    if counts.min() == 1 and counts.max() > 1:
        note(f"Classes {listed(classes[counts == 1])} have one row each. A typo?")


def _print_columns(encoder: TableEncoder) -> None:
    by_reading: dict[str, list[str]] = {}
    for name, kind in encoder.kinds_.items():
        style, reading = encoder.styles_[name], _KINDS[kind]
        reading += f" in {style['unit']}" if style.get("unit") else ""
        reading += " with a decimal comma" if style.get("mark") == "," else ""
        reading += f", {style['order']}" if style.get("order") else ""
        by_reading.setdefault(reading, []).append(name)
    for reading, names in by_reading.items():
        print(f"Read as {reading}: {listed(names, _MOST_COLUMNS_SHOWN)}")
