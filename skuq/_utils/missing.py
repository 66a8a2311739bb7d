"""Missing values: their spellings, rows without a label, and cells that a step fills in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import indexable

from skuq._utils.names import listed, tidy
from skuq._utils.notes import note
from skuq._utils.sklearn_private import count_rows, take_rows

_NEVER_A_VALUE = {
    *("", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *("?", ".", "--", "–", "—"),
}
# Among other labels, these may name a class: no defect, a missing part, a negative test.
_MAYBE_A_CLASS = {"none", "missing", "-"}
_SPELLINGS = _NEVER_A_VALUE | _MAYBE_A_CLASS


def is_missing(text: str) -> bool:
    """Tell whether a tidy cell stands for no value."""
    return text.casefold() in _SPELLINGS


def missing_labels(y: ArrayLike) -> np.ndarray:
    """Mark the labels that stand for no value. "none" is a class if it is written as the others."""
    codes, labels = pd.factorize(np.asarray(y, dtype=object).ravel())
    texts = [tidy(label) for label in labels]
    others = [text for text in texts if not is_missing(text)]

    def is_a_class(text: str) -> bool:
        if text == "-":
            return "+" in others
        if text.casefold() == "none" and any(";" in each or each[0] == "[" for each in others):
            # Beside lists of labels, it is the empty list.
            return True
        same_style = (each.islower() == text.islower() and each[0].isalpha() for each in others)
        return text.casefold() in _MAYBE_A_CLASS and any(same_style)

    # The code of None and NaN is -1.
    return np.array([*(is_missing(text) and not is_a_class(text) for text in texts), True])[codes]


def typed_as_missing(y: ArrayLike, source: str, with_note: bool = True) -> np.ndarray:
    """Mark a file's missing labels. Say which words were taken so, or ask if one may be a class."""
    cells, is_empty = pd.Series(np.asarray(y, dtype=object)), missing_labels(y)
    words = cells[is_empty].dropna().map(tidy)
    words, others = words[words != ""], cells[~is_empty].map(tidy).drop_duplicates()
    are_names = len(others) and not others.str.contains(r"^\W*\d").all()
    if are_names and (doubtful := [each for each in words if each.casefold() in _MAYBE_A_CLASS]):
        raise ValueError(
            f"The label {doubtful[0]!r} in {source} could be a class, or mean that the row has no "
            f"label. If it is a class, give it a name like {others.iloc[0]!r}. If not, take the "
            "label away."
        )
    if len(words) and with_note:
        note(
            f"{len(words):,} label(s) in {source} are {listed(words.unique())}, which counts as no "
            "label. If that is a class, rename it."
        )
    return is_empty


def check_labels(y: ArrayLike | None, name: str = "y", rows_of_y: np.ndarray | None = None) -> None:
    """Refuse missing labels, which would otherwise be taken for a class.

    An estimator that takes a pool passes the positions of the rows that it left in y.
    """
    if y is None:
        return
    values = np.asarray(y)
    if values.dtype.kind in "biu" or (values.dtype.kind == "f" and not np.isnan(values).any()):
        return
    if len(rows := np.flatnonzero(missing_labels(y))):
        first = np.asarray(y, dtype=object).ravel()[rows[0]]
        row = rows[0] if rows_of_y is None else rows_of_y[rows[0]]
        way_out = "Leave those rows out" if rows_of_y is None else f"Pass missing_label={first!r}"
        raise ValueError(
            f"{name} has {len(rows)} missing value(s), such as NaN, None or 'NA'; the first is "
            f"{first!r} in row {row}. {way_out} or, if it is a class, rename it."
        )
    labels = pd.unique(np.asarray(y, dtype=object).ravel())
    if 0 < (is_text := np.array([isinstance(each, str) for each in labels])).sum() < len(labels):
        way_out = "leave out" if rows_of_y is None else "use None or missing_label for"
        raise ValueError(
            f"{name} mixes numbers, such as {labels[~is_text][0]}, with text, such as "
            f"{str(labels[is_text][0])!r}. Write all labels in one way, and {way_out} the rows "
            "that have none."
        )


def filled_medians(values: np.ndarray) -> np.ndarray:
    """Return the median of each column's filled cells, or 0. nanmedian is slow on many columns."""
    ordered, n_filled = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    middle = np.take_along_axis(ordered, np.stack([(n_filled - 1) // 2, n_filled // 2]), axis=0)
    return np.where(n_filled > 0, middle.mean(axis=0), 0.0).astype(np.float64)


def are_unlabelled(y: Any, missing_label: Any) -> np.ndarray:
    """Mark the cells of y that are None, NaN, blank or the user's own mark."""
    cells = np.asarray(y, dtype=object)
    codes, labels = pd.factorize(cells.ravel())
    # In an array of texts, NumPy has made "-1" of -1.
    marks = ["", *([] if missing_label is None else [missing_label, str(missing_label)])]
    is_a_mark = [(each.strip() if isinstance(each, str) else each) in marks for each in labels]
    return np.array([*is_a_mark, True])[codes].reshape(cells.shape)


def without_the_pool(y: Any, missing_label: Any, *others: Any) -> list[Any]:
    """Return the labels that y has, and the same rows of the other arrays."""
    cells = np.asarray(y, dtype=object)
    rows = np.flatnonzero(~are_unlabelled(cells, missing_label).reshape(len(cells), -1).all(axis=1))
    if not len(rows):
        raise ValueError(f"None of the {len(cells)} rows to score has a label.")
    labels = pd.DataFrame(cells[rows]).infer_objects().to_numpy()
    check_labels(labels := labels.ravel() if labels.shape[1] == 1 else labels, "y", rows)
    if len(rows) == len(cells):
        return [y, *others]
    return [
        labels,
        *(each if each is None else take_rows(each, rows) for each in indexable(*others)),
    ]


def pass_and_watch(steps: Iterable[Any], X: Any) -> tuple[Any, np.ndarray]:
    """Transform X, and mark the rows whose empty cells a step fills in or drops."""
    is_filled = np.zeros(count_rows(X), dtype=bool)
    for step in steps:
        # skuq's encoder knows which columns it uses, and which had gaps in training too.
        before = step.find_empty(X) if hasattr(step, "find_empty") else _count_empty(X)
        X = step.transform(X)
        if np.any(before):
            is_filled |= before > _count_empty(X)
    return X, is_filled


def _count_empty(X: Any) -> Any:
    cells = pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], list) else X
    is_a_table = getattr(cells, "ndim", 0) == 2 and not issparse(cells)
    return np.asarray(pd.isna(cells)).sum(axis=1) if is_a_table else 0


def unless_filled(accept: np.ndarray, is_filled: Any) -> np.ndarray:
    """Hold back the rows in which a model would take a filling for a measurement."""
    if np.any(is_filled):
        note(
            f"{is_filled.sum():,} row(s) are not accepted, because the encoder or a step of the "
            "pipeline fills in or drops their empty cells. A low-shot estimator can take such "
            "rows as they are."
        )
    return accept & np.logical_not(is_filled)
