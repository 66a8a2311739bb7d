"""What several commands make of the same arguments."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skuq._utils.cells import CellError, UnsettledError, find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import fold, listed
from skuq._utils.notes import note
from skuq.io.reading import LABEL, Rows
from skuq.io.sources import match_labels
from skuq.metrics.uncertainty import unwrap
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.pretrained import ModelUnavailableError
from skuq.study.features import NO_FEATURES, choose_features, lasting_name, make_features

# A model has settled these already.
_FOR_TRAINING = "features", "group", "drop", "keep", "categorical", "text", "task", "image_size"


def refuse_training_options(args: Namespace) -> None:
    if given := [name for name in _FOR_TRAINING if getattr(args, name, None)]:
        raise ValueError(
            f"{args.model} reads its rows as it was fitted, so leave out "
            f"--{given[0].replace('_', '-')}."
        )


def known_labels(further: pd.DataFrame, model: Any, args: Namespace) -> pd.Series:
    """Return the target's cells among columns that the model does not read. Empty ones are None."""
    target = getattr(unwrap(model)[1], "target_name_", LABEL)
    names = [name for name in further if fold(name) == fold(target)]
    if getattr(args, "target", None):
        names = find_columns(further, [args.target], args.data)
    if not names:
        return pd.Series([None] * len(further), further.index, object, target)
    cells = further[names[0]].astype(object)
    return cells.mask(missing_labels(cells), None)


def make_encoder(args: Namespace) -> TableEncoder:
    """Return the encoder that the options for reading a table describe."""
    return TableEncoder(
        args.text or (),
        categorical=args.categorical or (),
        keep=args.keep or (),
        drop=args.drop or (),
        dates=args.dates,
        allow_new=args.allow_new or (),
    )


def asked_features(args: Namespace) -> str | None:
    """Return ``--features``. An image size, or the paper's protocol, asks for pixels."""
    if args.features is None and (args.image_size or getattr(args, "protocol", "") == "paper"):
        return NO_FEATURES
    return args.features


def encoder_for(rows: Rows, args: Namespace) -> tuple[Any, TableEncoder | None]:
    """Return what is to turn the rows into numbers, if they need it, and a table's columns."""
    table = None
    if isinstance(rows.X, pd.DataFrame):
        # Only fitting tells whether the table has free text for a pretrained model.
        table = make_encoder(args).set_params(sort=True, decimal=rows.decimal).fit(rows.X, rows.y)
    if getattr(args, "backbone", None):
        return None, table
    has_text = table is not None and "text" in table.kinds_.values()
    name = choose_features(rows.X, asked_features(args), has_text)
    if name is None:
        return table and clone(table), table
    print(f"Pretrained features: {name}")
    features = make_features(lasting_name(name), args.device)
    return clone(table).set_params(text_features=features) if table else features, table


def readable_rows(rows: Rows, args: Namespace) -> tuple[Rows, Any, TableEncoder | None]:
    """Like :func:`encoder_for`, but a faulty cell in a row without a label costs only that row."""
    n_rows = len(rows.X)
    while True:
        try:
            return rows, *encoder_for(rows, args)
        except UnsettledError:
            raise
        except CellError as error:
            is_faulty = rows.X.index.isin(error.rows)
            if rows.is_labelled[is_faulty].any() or (~is_faulty).sum() < n_rows / 2:
                raise
            note(f"{is_faulty.sum():,} row(s) without a label are left out, as for {error}")
            rows = rows.only(~is_faulty)


def by_class(option: str, pairs: Sequence[tuple[str, Any]], classes: np.ndarray) -> dict[Any, Any]:
    """Return an option's LABEL=VALUE pairs under the classes as the model holds them."""
    names, values = zip(*pairs, strict=True)
    labels = match_labels(np.array(names), classes).tolist()
    if unknown := [label for label in labels if label not in classes.tolist()]:
        raise ValueError(
            f"{option} names {unknown[0]!r}, but the classes are {listed(classes, 10)}."
        )
    if len(set(labels)) < len(labels):
        raise ValueError(f"{option} names a class twice.")
    return dict(zip(labels, values, strict=True))


@contextmanager
def naming_the_way_out() -> Iterator[None]:
    """Say how to train without a pretrained model that cannot be had."""
    try:
        yield
    except ModelUnavailableError as error:
        raise OSError(
            f"{error} To train from the pixels or words, pass --features none."
        ) from error
