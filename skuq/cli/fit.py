"""``skuq fit``: train one method on all rows, and save it."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from skuq._utils.groups import groups_argument
from skuq.io.files import output_path
from skuq.io.models import save
from skuq.io.reading import ReadOptions, print_notes
from skuq.io.sources import match_labels, read_training
from skuq.preprocessing import PretrainedFeatures
from skuq.study.methods import make_method, with_encoder
from skuq.training.callbacks import EpochProgress


def run(args: Namespace) -> None:
    out = output_path(args.out, args.data)
    rows = read_training(args.data, ReadOptions.of(args))
    classes, counts = np.unique(rows.labels, return_counts=True)
    if counts.min() == 1 and counts.max() > 1:
        rows.notes.append(f"Classes {classes[counts == 1].tolist()} have one row each. A typo?")
    print_notes(rows.notes)
    estimator = make_method(
        args.method, epochs=args.epochs, device=args.device, random_state=args.seed
    )
    if args.class_prior:
        if "class_prior" not in estimator.get_params():
            raise ValueError(f"--method {args.method} takes no --class-prior; use lowshot.")
        names, shares = zip(*args.class_prior, strict=True)
        labels = match_labels(np.array(names), classes).tolist()
        if len(set(labels)) < len(labels):
            raise ValueError("--class-prior names a class twice.")
        estimator.set_params(class_prior=dict(zip(labels, shares, strict=True)))
    if rows.X.ndim > 2 and not args.features:
        estimator.set_params(callbacks=[EpochProgress()])
    model = with_encoder(estimator, rows.X)
    if args.features:
        source = Path(args.features).resolve() if Path(args.features).is_dir() else args.features
        model = make_pipeline(PretrainedFeatures(str(source), device=args.device), estimator)
    save(model.fit(rows.X, rows.y, **groups_argument(model, rows.groups)), out)
    print(f"Fitted {args.method} on {len(rows.X):,} rows of {len(classes)} classes: {out}")
