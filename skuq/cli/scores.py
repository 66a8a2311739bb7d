"""``--scores``: another system's scores, as the only input of a model."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import skuq
from skuq._utils.cells import find_columns
from skuq._utils.names import NAMES_A_SUBJECT, fold, has_identifiers_name, listed, words_of
from skuq._utils.notes import note, without_notes
from skuq.io.reading import Rows
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables.columns import read_columns


def model_of_scores(args: Namespace) -> Any:
    return skuq.PostHocClassifier("precomputed", random_state=args.seed)


def read_scores(rows: Rows, args: Namespace) -> pd.DataFrame:
    """Return the scores as numbers, under the names of the classes that they seem to be for."""
    if not isinstance(rows.X, pd.DataFrame):
        raise ValueError(f"--scores names columns, but {args.data} is not a table.")
    if len(set(names := find_columns(rows.X, args.scores, args.data))) < len(names):
        raise ValueError("--scores names a column twice.")
    scores = read_columns(rows.X, dict.fromkeys(names, "number"), {}, rows.decimal, None)[0]
    return scores.set_axis(rows.X.index).set_axis(class_names(names), axis=1)


def groups_beside(rows: Rows, scores: pd.DataFrame) -> np.ndarray | None:
    """Return the groups that the table's identifiers show, though the model never sees those."""
    names = [n for n in rows.X if has_identifiers_name(n) or NAMES_A_SUBJECT.match(words_of(n))]
    table = rows.X[names].assign(scores=scores.iloc[:, 0].fillna(0))
    with without_notes():
        encoder = TableEncoder(keep=["scores"], allow_new=names).fit(table, rows.y)
    return encoder.find_groups(table)


def class_names(columns: Sequence[str]) -> list[str]:
    """Take off the words that all the names share, as in p(cat) and p(dog)."""
    words = [re.split(r"([\W_])", name.strip()) for name in columns]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({fold(each[end]) for each in words}) == 1:
            words = [each[1:] if end == 0 else each[:-1] for each in words]
    return list(columns) if len(columns) == 1 else ["".join(each) for each in words]


def in_the_models_order(columns: Sequence[str], model: Any) -> list[str]:
    """Order a new file's columns by the classes that they name, or else leave them as given."""
    own = list(map(fold, getattr(model, "feature_names_in_", range(model.n_features_in_))))
    if len(columns) != len(own):
        raise ValueError(f"--scores names {len(columns)} column(s), and the model has {len(own)}.")
    named = dict(zip(map(fold, class_names(columns)), columns, strict=True))
    return [named[name] for name in own] if set(named) == set(own) else list(columns)


def note_the_order(columns: Sequence[str], classes: Sequence[Any]) -> None:
    if len(columns) > 1 and not set(map(fold, classes)) <= set(map(fold, class_names(columns))):
        note(
            f"The scores {listed(columns, 10)} do not name their classes, so they are taken to be "
            f"for {listed(classes, 10)}, in this order."
        )
