"""``skuq suggest``: choose the rows or images to label next."""

from argparse import Namespace
from pathlib import Path

from skuq._utils.sklearn_private import take_rows
from skuq.cli.new_rows import read_new_rows
from skuq.io.files import header_of, output_path, write_csv
from skuq.io.models import load
from skuq.metrics.uncertainty import unwrap

_GUESS = ["guess", "probability"]


def run(args: Namespace) -> None:
    out = output_path(args.out, _holds_suggestions, "skuq's suggestions", args.data, args.model)
    model = load(args.model, device=args.device)
    if not hasattr(unwrap(model)[1], "suggest_labels"):
        raise ValueError(f"{args.model} cannot suggest labels. Fit it with --method lowshot.")
    rows = read_new_rows(model, args)
    picks = rows.estimator.suggest_labels(rows.X, args.n)
    proba = rows.estimator.predict_proba(take_rows(rows.X, picks))
    guesses = rows.estimator.classes_[proba.argmax(axis=1)].astype(str), proba.max(axis=1)
    table = rows.names.iloc[picks].assign(**dict(zip(_GUESS, guesses, strict=True)))
    write_csv(out, table, float_format="%.6g")
    print(f"Wrote {len(table):,} rows to label, the best first: {out}")


def _holds_suggestions(path: Path) -> bool:
    """Recognise the header. A further column at its end is someone's labels, and is kept."""
    return header_of(path)[-len(_GUESS) :] == _GUESS
