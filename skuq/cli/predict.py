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
    if "accept" in found:
        print(
            f"{found['accept'].sum():,} can go through unseen, and {found['novel'].sum():,} are "
            "unlike the training data."
        )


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
    classes, decisions = estimator.classes_.astype(str), {}
    if hasattr(estimator, "predict_decisions"):
        found = estimator.predict_decisions(
            X, args.confidence_level, args.false_alarm_rate, args.error_rate
        )
        proba, uncertainty = found.proba, found.novelty
        codes = pd.Index(estimator.classes_).get_indexer(found.label)
        quoted = np.array([_in_a_set(label) for label in classes])
        sets = [" | ".join(quoted[members]) for members in found.sets]
        decisions = {"label_set": sets, "novel": found.novel, "accept": found.accept}
    else:
        proba, measures = estimator.predict_with_uncertainty(X)
        codes, uncertainty = proba.argmax(axis=1), measures["auto"]
    table = {
        "label": classes[codes],
        "probability": proba[np.arange(len(proba)), codes],
        "uncertainty": uncertainty,
    }
    by_class = {f"p({name})": column for name, column in zip(classes, proba.T, strict=True)}
    return pd.DataFrame(table | decisions | by_class)
