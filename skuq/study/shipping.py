"""What ``skuq fit`` and ``skuq predict`` do with their arguments."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback
from tqdm import tqdm

from skuq._files import write_csv
from skuq.datasets.reading import ReadOptions, print_notes
from skuq.datasets.sources import read_further, read_training
from skuq.metrics.uncertainty import reach, unwrap
from skuq.persistence import load, save
from skuq.preprocessing import PretrainedFeatures, TableEncoder
from skuq.study.methods import make_method, with_encoder


def _output_path(out: str, *inputs: str) -> Path:
    """Check where a file will go before any work is spent on it."""
    path = Path(out)
    if path.is_dir():
        raise ValueError(f"--out {out} is a folder; name a file.")
    if any(path.exists() and Path(each).exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"--out {out} would overwrite the input.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


class _EpochProgress(Callback):
    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, desc="Training", unit="epoch", delay=2)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.update()

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.close()


def fit(args: Namespace) -> None:
    out = _output_path(args.out, args.data)
    rows = read_training(args.data, ReadOptions.of(args))
    classes, counts = np.unique(rows.labels, return_counts=True)
    if 1 == counts.min() < counts.max():
        rows.notes.append(f"Classes {classes[counts == 1].tolist()} have one row each. A typo?")
    print_notes(rows.notes)
    estimator = make_method(
        args.method, epochs=args.epochs, device=args.device, random_state=args.seed
    )
    if rows.X.ndim > 2 and not args.features:
        estimator.set_params(callbacks=[_EpochProgress()])
    model = with_encoder(estimator, rows.X)
    if args.features:
        source = Path(args.features).resolve() if Path(args.features).is_dir() else args.features
        model = make_pipeline(PretrainedFeatures(str(source), device=args.device), estimator)
    save(model.fit(rows.X, rows.y), out)
    print(f"Fitted {args.method} on {len(rows.X):,} rows of {len(classes)} classes: {out}")


def predict(args: Namespace) -> None:
    out = _output_path(args.out, args.data, args.model)
    model = load(args.model, device=args.device)
    transformers, final = unwrap(model)
    if not hasattr(final, "predict_with_uncertainty") or not hasattr(final, "classes_"):
        raise ValueError(
            f"{args.model} holds no skuq classifier. Use it from Python, with skuq.load."
        )
    first, options = (transformers or [final])[0], ReadOptions.of(args)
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
    if isinstance(first, TableEncoder):
        return first.kinds_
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
