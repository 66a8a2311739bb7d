"""Encode a table of numbers, categories and text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_is_fitted

from skuq._utils.names import fold

_MOST_FEATURES_PER_COLUMN = 256


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(lambda value: "" if pd.isna(value) else fold(value))


class TableEncoder(TransformerMixin, BaseEstimator):
    """Fill empty numbers with the median, and mark each category or word with 0 or 1.

    Columns are found by name and others are ignored; case and stray spaces never matter. A
    column keeps its 256 most common categories or words. What is learned is kept as plain
    values, so a saved model does not depend on scikit-learn's internals.

    Parameters
    ----------
    text_columns : sequence of str, default=()
        Columns of free text. Other columns that are not numeric are categories.

    Attributes
    ----------
    kinds_ : dict
        Each column's kind: "number", "category" or "text".
    medians_, categories_, vocabularies_ : dict
        What was learned for the columns of each kind.

    Examples
    --------
    >>> import pandas as pd
    >>> from skuq.preprocessing import TableEncoder
    >>> table = pd.DataFrame({"age": [30, None, 50], "town": ["Ely", "ely ", "York"]})
    >>> TableEncoder().fit_transform(table)
    array([[30.,  1.,  0.],
           [40.,  1.,  0.],
           [50.,  0.,  1.]])
    """

    def __init__(self, text_columns: Sequence[str] = ()) -> None:
        self.text_columns = text_columns

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn the medians, categories and words.

        Parameters
        ----------
        X : DataFrame
            The training rows.
        y : object
            Ignored.

        Returns
        -------
        self
            The fitted encoder.
        """
        table = self._select(X, [*map(str, getattr(X, "columns", ())), *self.text_columns])
        self.kinds_: dict[str, str] = {}
        self.categories_: dict[str, list[str]] = {}
        self.vocabularies_: dict[str, list[str]] = {}
        for name, column in table.items():
            if name in self.text_columns:
                self.kinds_[name] = "text"
                words = CountVectorizer(binary=True, max_features=_MOST_FEATURES_PER_COLUMN)
                # A few rows may hold no word at all; the column then adds no features.
                with suppress(ValueError):
                    self.vocabularies_[name] = sorted(words.fit(_as_text(column)).vocabulary_)
            elif column.dtype.kind in "iuf":
                self.kinds_[name] = "number"
            else:
                self.kinds_[name] = "category"
                counts = _as_text(column).value_counts().sort_index()
                self.categories_[name] = sorted(counts.nlargest(_MOST_FEATURES_PER_COLUMN).index)
        self.medians_: dict[str, float] = {}
        if numeric := [name for name, kind in self.kinds_.items() if kind == "number"]:
            imputer = SimpleImputer(strategy="median", keep_empty_features=True)
            medians = imputer.fit(table[numeric].astype(float)).statistics_
            self.medians_ = dict(zip(numeric, np.nan_to_num(medians).tolist(), strict=True))
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """Encode rows. A category or word that ``fit`` never saw marks nothing.

        Parameters
        ----------
        X : DataFrame
            Rows with the columns seen in ``fit``, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The numbers, then the categories, then the words.
        """
        check_is_fitted(self)
        table = self._select(X, list(self.kinds_))
        numbers = table[list(self.medians_)].to_numpy(dtype=float, na_value=np.nan)
        parts = [np.where(np.isnan(numbers), list(self.medians_.values()), numbers)]
        for name, categories in self.categories_.items():
            encoder = OneHotEncoder(
                categories=[categories], handle_unknown="ignore", sparse_output=False
            )
            parts.append(np.asarray(encoder.fit_transform(_as_text(table[name]).to_frame())))
        for name, vocabulary in self.vocabularies_.items():
            words = CountVectorizer(binary=True, vocabulary=vocabulary)
            parts.append(words.transform(_as_text(table[name])).toarray())
        return np.hstack(parts)

    @staticmethod
    def _select(X: Any, names: list[str]) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            raise TypeError(f"TableEncoder needs a DataFrame, got a {type(X).__name__}.")
        present = {fold(name): name for name in X}
        if len(present) < X.shape[1]:
            raise ValueError("X has two columns whose names differ only in case or spacing.")
        if missing := [name for name in names if fold(name) not in present]:
            raise ValueError(f"X has no column {', '.join(map(repr, missing))}.")
        names = list(dict.fromkeys(names))
        return X[[present[fold(name)] for name in names]].set_axis(names, axis=1)
