"""``skuq predict``: label rows or images with a saved model."""

import dataclasses
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from skuq.io.files import output_path, write_csv
from skuq.io.models import load
from skuq.io.reading import ReadOptions, print_notes
from skuq.io.sources import read_further
from skuq.metrics.uncertainty import reach, unwrap
from skuq.preprocessing import PretrainedFeatures, TableEncoder


def run(args: Namespace) -> None:
    out = output_path(args.out, args.data, args.model)
    model = load(args.model, device=args.device)
    transformers, final = unwrap(model)
    if not hasattr(final, "predict_with_uncertainty") or not hasattr(final, "classes_"):
        raise ValueError(
            f"{args.model} holds no skuq classifier. Use it from Python, with skuq.load."
        )
    first = transformers[0] if transformers else final
    options = ReadOptions.of(args)
    if isinstance(first, PretrainedFeatures):
        options = dataclasses.replace(options, features=str(first.name_or_folder))
    rows = read_further(args.data, options, _expected_layout(first), labelled=False)
    print_notes(rows.notes)
    names = rows.names
    if names is None or names.empty:
        names = pd.DataFrame({"row": np.arange(1, len(rows.X) + 1)})
    table = _predictions(*reach(model, rows.X), args)
    write_csv(out, pd.concat([names.reset_index(drop=True), table], axis=1), float_format="%.6g")
    print(f"Wrote {len(table):,} predictions: {out}")


def _expected_layout(first: Any) -> Any:
    encoder = getattr(first, "encoder_", None) or first
    if isinstance(encoder, TableEncoder):
        return encoder.kinds_
    if hasattr(first, "feature_names_in_"):
        return dict.fromkeys(first.feature_names_in_, "number")
    return tuple(getattr(first, "row_shape_", [getattr(first, "n_features_in_", 0)]))


def _predictions(estimator: Any, X: Any, args: Namespace) -> pd.DataFrame:
    proba, found = estimator.predict_with_uncertainty(X)
    classes = estimator.classes_.astype(str)
    table = {
        "label": classes[proba.argmax(axis=1)],
        "probability": proba.max(axis=1),
        "uncertainty": found["auto"],
    }
    if hasattr(estimator, "predict_set"):
        sets = estimator.predict_set(X, confidence_level=args.confidence_level)
        table["label_set"] = [" | ".join(classes[members]) for members in sets]
        table["novel"] = found["auto"] > estimator.novelty_threshold(args.false_alarm_rate)
    by_class = {f"p({name})": column for name, column in zip(classes, proba.T, strict=True)}
    return pd.DataFrame(table | by_class)
