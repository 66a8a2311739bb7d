"""Read any input as rows of numbers, and tell the rows apart.

A low-shot estimator *encodes* its input for its members. A post-hoc one hands the input to its
model as it is, and only *summarises* it, to find copies and unfamiliar rows.
"""

import os
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from skuq import preprocessing
from skuq._utils.arrays import ARRAY_CHECKS, check_row_shape
from skuq._utils.groups import row_digests
from skuq._utils.missing import pass_and_watch
from skuq._utils.notes import without_notes
from skuq._utils.parts import part
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables.columns import find_counters
from skuq.preprocessing.tables.encoder import needs_encoding
from skuq.preprocessing.tables.frames import as_frame, is_frame
from skuq.preprocessing.tables.identifiers import is_identifier
from skuq.preprocessing.tables.photos import is_a_photo, photo_columns
from skuq.sample.labels import Split

CHECKS = ARRAY_CHECKS | {"ensure_all_finite": "allow-nan"}
_WIDEST_SUMMARY, _INFINITE_SCORE = 1024, 100


class Inputs(NamedTuple):
    """The rows of one call. What is not needed, or cannot be had, is None."""

    # A table, maybe with empty cells, or images.
    numbers: Any
    # What the user's own models get, unless it is the numbers.
    given: Any = None
    # A number that, in practice, only an equal row shares.
    identities: Any = None
    # Marks the rows whose empty cells the encoder has filled in.
    is_filled: Any = None
    # The share of a row's information that is missing, and that its answer must allow for.
    # With 1, nothing is known of the answer.
    loss: Any = None
    # Of training rows: the groups that identifiers show, and the numbers with NaN for every empty
    # cell, where the encoder has marks of its own for those.
    groups: Any = None
    with_gaps: Any = None
    # What photos' patches show: a detector's maps, or a classifier's evidence for each class.
    patches: Any = None
    # What made the numbers, and the name of the input column behind each of them.
    encoder: Any = None
    sources: Any = None
    # Whether equal rows are of different things, as equal scores are, and so no copies.
    may_repeat: bool = False

    @property
    def n_rows(self) -> int:
        return int(count_rows(self.given if self.numbers is None else self.numbers))

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        """Return these rows alone."""
        by_row = (
            each
            if each is None
            else each[rows]
            if type(each) is np.ndarray
            else take_rows(each, rows)
            for each in self[:-3]
        )
        return Inputs(*by_row, *self[-3:])  # type: ignore[call-arg, arg-type]

    def in_order_of(self, split: Split) -> "Inputs":
        """Return the labelled rows, followed by those of the pool that will be read."""
        return self.take(split.rows_read) if split.has_a_pool else self


def in_training_order(X: Any, names: np.ndarray | None) -> Any:
    """Put a data frame's columns in the order of training, if it has just those."""
    if names is None or not is_frame(X):
        return X
    own, wanted = list(getattr(X, "column_names", X.columns)), names.tolist()
    if own == wanted or len(own) != len(wanted) or set(own) != set(wanted):
        return X
    return X[wanted] if isinstance(X, pd.DataFrame) else X.select(wanted)


def identify(X: Any, rows: Inputs) -> Inputs:
    """Give the rows their identities: by the numbers or, where those say less, by X's cells.

    A summary leaves things out, and a text's embedding differs a little from batch to batch.
    """
    cells = None
    if rows.given is not None:
        cells = _as_table(X)
    elif isinstance(rows.encoder, TableEncoder):
        cells = rows.encoder._read(X) if rows.encoder.text_features_ else None
    elif rows.encoder is not None and not is_frame(X):
        cells = _as_table(X)
        cells = None if cells is None or is_a_photo(cells.iloc[0, 0]) else cells
    if cells is not None:
        hashes = pd.util.hash_pandas_object(cells.astype(str), index=False)
        return rows._replace(identities=hashes.to_numpy().view(np.int64))
    is_unread = rows.numbers is None
    return rows._replace(
        identities=np.arange(rows.n_rows) if is_unread else row_digests(rows.numbers)
    )


def are_new(identities: np.ndarray, *learned: np.ndarray) -> np.ndarray:
    """Mark the first of each set of copies, unless every one of some models has learned it."""
    is_learned = np.all([np.isin(identities, each) for each in learned], axis=0)
    return ~pd.Index(identities).duplicated() & ~is_learned


def choose_encoder(encoder: Any, X: Any) -> Any:
    """Return a fresh encoder for X, or None if X is to be taken as numbers."""
    paths = photo_columns(as_frame(X)).values() if is_frame(X) else ()
    if isinstance(encoder, str):
        # The names of files that are not there only name the rows.
        if any(map(os.path.isfile, chain(*paths))):
            return TableEncoder(photo_features=preprocessing.PretrainedFeatures())
        return TableEncoder() if needs_encoding(X) else None
    if paths and len(X.columns) > 1 and hasattr(encoder, "name_or_folder"):
        return TableEncoder(photo_features=clone(encoder))
    return encoder if encoder is None else clone(encoder)


def encode_training(encoder: Any, X: Any, split: Split) -> Inputs:
    """Fit the encoder, and return the labelled rows followed by the pool's."""
    if isinstance(encoder, TableEncoder):
        # The whole table shows best what each column is.
        numbers = encoder.set_params(fill_empty=False).fit_transform(X, split.every_y)
        return _described(X, Inputs(checked(numbers), encoder=encoder)).in_order_of(split)
    read = take_rows(X, split.rows_read) if split.has_a_pool else X
    if encoder is None:
        check_row_shape(numbers := check_array(read, input_name="X", **CHECKS))
    elif split.has_a_pool:
        # An encoder may need labels and be slow, so it only transforms the pool's sample.
        labelled = encoder.fit_transform(take_rows(X, split.labelled), split.y)
        pool = encoder.transform(take_rows(X, split.unlabelled))
        numbers = np.concatenate([checked(labelled), checked(pool)])
    else:
        numbers = checked(encoder.fit_transform(X, split.y))
    return _described(read, Inputs(numbers, encoder=encoder))


def encode(encoder: Any, X: Any) -> Inputs:
    """Return new rows as a fitted encoder gives them."""
    if not getattr(encoder, "fill_empty", True):
        return Inputs(checked(encoder.transform(X)), encoder=encoder)
    numbers, is_filled = pass_and_watch([encoder], X)
    return Inputs(checked(numbers), is_filled=is_filled, encoder=encoder)


@part
class Summariser:
    """Gives rows of numbers, with an encoder's help for a table or texts."""

    encoder: TableEncoder | None

    def __call__(self, X: Any) -> Inputs:
        if self.encoder is None:
            return Inputs(_folded(X), X)
        if (table := _as_table(X)) is None:
            table = pd.DataFrame(X, columns=self.encoder.feature_names_in_)
        return Inputs(_folded(self.encoder.transform(table)), X, encoder=self.encoder)


def read_scores(X: Any) -> Inputs:
    """Return another system's scores. A probability of 0 may have come as its logarithm."""
    scores = check_array(X, input_name="X", dtype=float, ensure_all_finite=False)
    scores = np.nan_to_num(scores, nan=np.nan, posinf=_INFINITE_SCORE, neginf=-_INFINITE_SCORE)
    return Inputs(scores, scores, np.arange(len(scores)), may_repeat=True)


def summarise_training(X: Any, y: Any = None) -> tuple[Summariser | None, Inputs]:
    """Input that is neither numbers, a table nor texts has no summary."""
    table, encoder, numbers = _as_table(X), None, X
    try:
        if table is not None:
            names, drop = [str(name) for name in table], _unnamed_counters(table, y)
            # A file's name says nothing of what a photo shows.
            drop += map(str, photo_columns(table))
            encoder = TableEncoder(allow_new=names, drop=drop, fill_empty=False)
            with without_notes():
                numbers = encoder.fit_transform(table, y)
        numbers = check_array(_folded(numbers), ensure_all_finite="allow-nan")
    except (TypeError, ValueError):
        return None, identify(X, Inputs(None, X))
    return Summariser(encoder), _described(X, Inputs(numbers, X, encoder=encoder))


def _described(X: Any, rows: Inputs) -> Inputs:
    """Add what training rows tell of themselves, their columns and their groups."""
    rows, numbers, encoder = identify(X, rows), rows.numbers, rows.encoder
    sources = np.zeros(0, dtype=object)
    if isinstance(encoder, TableEncoder):
        sources = encoder.source_columns()
    elif encoder is None and numbers.ndim == 2:
        sources = np.array(list(map(str, getattr(X, "columns", range(numbers.shape[1])))), object)
    if len(sources) != numbers.shape[1]:
        return rows
    if encoder is None:
        return rows._replace(sources=sources)
    with_gaps = numbers.copy()
    for column in np.flatnonzero(encoder.get_feature_names_out() == sources + "="):
        with_gaps[np.ix_(numbers[:, column] == 1, sources == sources[column])] = np.nan
    groups = encoder.find_groups(X) if hasattr(X, "columns") else None
    return rows._replace(groups=groups, sources=sources, with_gaps=with_gaps)


def checked(X: Any) -> np.ndarray:
    X = X.toarray() if sparse.issparse(X) else X
    return check_array(X, input_name="X", **CHECKS)


def _folded(X: Any) -> np.ndarray:
    """Flatten the rows. Very wide ones are folded: columns add up under random signs."""
    if not sparse.issparse(X):
        X = np.asarray(X)
        X = X.reshape(len(X), -1)
    if X.shape[1] > _WIDEST_SUMMARY:
        columns = np.arange(X.shape[1])
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), len(columns))
        X = X @ sparse.csr_array((signs, (columns, columns % _WIDEST_SUMMARY)))
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def _as_table(X: Any) -> pd.DataFrame | None:
    if is_frame(X):
        return as_frame(X)
    if isinstance(X, list | tuple | pd.Series) and len(X) and isinstance(next(iter(X)), str):
        return pd.DataFrame({"text": list(X)})
    if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim <= 2:
        return pd.DataFrame(X.reshape(len(X), -1), dtype=object)
    return None


def _unnamed_counters(table: pd.DataFrame, y: Any) -> list[str]:
    """Return the columns that an encoder might ask about. Named ones may still make groups."""
    return [
        str(name)
        for name in find_counters(table, y)
        if table[name].dtype.kind == "M"
        or not is_identifier(str(name), table[name].to_numpy(float, na_value=np.nan))
    ]


def refuse_texts(X: Any) -> None:
    is_a_column = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if is_a_column and isinstance(next(iter(X), None), str | os.PathLike):
        raise ValueError(
            "X holds texts or paths. Say what turns them into numbers: "
            "encoder=TextFeatures() for texts, or encoder=PretrainedFeatures() for photos."
        )
