"""``skuq predict``: label rows or images with a saved model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq.cli.new_rows import read_new_rows
from skuq.io.files import header_of, output_path, write_csv
from skuq.io.models import load
from skuq.metrics.uncertainty import unwrap


def run(args: Namespace) -> None:
    out = output_path(args.out, _holds_predictions, "skuq's predictions", args.data, args.model)
    model = load(args.model, device=args.device)
    final = unwrap(model)[1]
    if not hasattr(final, "predict_with_uncertainty") or not hasattr(final, "classes_"):
        raise ValueError(
            f"{args.model} holds no skuq classifier. Use it from Python, with skuq.load."
        )
    rows = read_new_rows(model, args)
    found = _predictions(rows.estimator, rows.X, args).set_axis(rows.names.index)
    table = pd.concat([rows.names, found], axis=1)
    if rows.blanks:
        table = table.reindex(sorted([*table.index, *rows.blanks]))
        if "row" in rows.names and rows.names["row"].dtype.kind == "i":
            table["row"] = table.index
    write_csv(out, table, float_format="%.6g")
    print(f"Wrote {len(found):,} predictions: {out}")


def _holds_predictions(path: Path) -> bool:
    """Recognise the header. A further column at its end is someone's work, and is kept."""
    names = header_of(path)
    return {"label", "probability", "uncertainty"} <= set(names) and names[-1].rstrip('"').endswith(
        ")"
    )


def _in_a_set(label: str) -> str:
    """Quote a label that holds the bar which joins a set's labels."""
    return '"' + label.replace('"', '""') + '"' if set(label) & set('|"') else label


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
        quoted = np.array([_in_a_set(label) for label in classes])
        table["label_set"] = [" | ".join(quoted[members]) for members in sets]
        table["novel"] = found["auto"] > estimator.novelty_threshold(args.false_alarm_rate)
    by_class = {f"p({name})": column for name, column in zip(classes, proba.T, strict=True)}
    return pd.DataFrame(table | by_class)
