"""``skuq suggest``: choose the rows or images to label next."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_regressor

from skuq._utils.sklearn_private import take_rows
from skuq.cli.new_rows import float_format, read_new_rows
from skuq.io.files import header_of, output_path, write_csv
from skuq.metrics.uncertainty import unwrap
from skuq.persistence.models import load

_LABEL, _NUMBER = ["guess", "probability"], ["guess", "low", "high"]


def run(args: Namespace) -> None:
    out = output_path(args.out, _holds_suggestions, "skuq's suggestions", args.data, args.model)
    model = load(args.model, device=args.device)
    if not hasattr(unwrap(model)[1], "suggest_labels"):
        raise ValueError(f"{args.model} cannot suggest labels. Fit it with --method lowshot.")
    rows = read_new_rows(model, args)
    picks = rows.estimator.suggest_labels(rows.X, args.n)
    guesses = _guesses(rows.estimator, take_rows(rows.X, picks))
    table = pd.concat([rows.names.iloc[picks].reset_index(drop=True), guesses], axis=1)
    write_csv(out, table, float_format=float_format(guesses))
    print(f"Wrote {len(table):,} rows to label, the best first: {out}")


def _guesses(estimator: Any, X: Any) -> pd.DataFrame:
    if is_regressor(estimator):
        columns = estimator.predict(X), *estimator.predict_interval(X).T
        return pd.DataFrame(dict(zip(_NUMBER, columns, strict=True)))
    proba = estimator.predict_proba(X)
    columns = estimator.classes_[proba.argmax(axis=1)].astype(str), proba.max(axis=1)
    return pd.DataFrame(dict(zip(_LABEL, columns, strict=True)))


def _holds_suggestions(path: Path) -> bool:
    """Recognise the header. A further column at its end is someone's labels, and is kept."""
    names = header_of(path)
    return any(names[-len(ours) :] == ours for ours in (_LABEL, _NUMBER))
