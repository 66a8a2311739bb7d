"""Encode a table of numbers, dates, categories and text."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skuq._utils.cells import find_columns, texts_of
from skuq._utils.constraints import check_argument, one_of
from skuq._utils.missing import filled_medians, is_missing
from skuq._utils.names import fold, listed
from skuq._utils.notes import note, option
from skuq._utils.numbers import ASK
from skuq.preprocessing.tables import identifiers
from skuq.preprocessing.tables.columns import Settled, read_columns, settle_columns
from skuq.preprocessing.tables.frames import as_frame, is_frame
from skuq.preprocessing.tables.photos import photo_columns
from skuq.preprocessing.tables.times import RECENT, is_elapsed, on_a_circle, telling_cycles
from skuq.preprocessing.tables.words import has_words, mark_words, ngrams_if_better, vocabulary_of
from skuq.preprocessing.texts.ngrams import USUAL_SHARE, are_wordless

_MOST_CATEGORIES = 256
# New values are an error if they are nearly all of enough cells, in a column whose training
# values nearly all occurred more than once.
_NEARLY_ALL, _ENOUGH_CELLS = 0.9, 5
_checks_categories = ContextVar("checks categories", default=True)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Decide what each column of a DataFrame is, and turn the table into numbers.

    Empty numbers and dates get the median, and each category or word is marked with 0 or 1.
    Columns that name or count rows are left out, with a warning. ``transform`` finds columns by
    name and reads them as ``fit`` settled. :doc:`/data` gives the rules, which the commands share.

    Parameters
    ----------
    text_columns : sequence of str, default=()
        Columns to read as free text, whatever they look like.
    categorical : sequence of str, default=()
        Columns to read as categories.
    keep : sequence of str, default=()
        Columns to use although they look like identifiers or counters.
    drop : sequence of str, default=()
        Columns to leave out.
    decimal : {".", ",", "ask"}, default=None
        The decimal mark of numbers held as text, where their column does not show it. If the
        table does not show it either, 1,234 is an error, and with "ask" so is 1.234.
    dates : {"day-first", "month-first"}, default=None
        The order of dates such as 01/02/2024, where the column does not show it.
    allow_new : sequence of str, default=()
        Columns of categories in which ``transform`` accepts any number of new values.
    text_features : transformer or "words", default=None
        What embeds free text, such as :class:`TextFeatures`. "words" marks the common words. The
        default is character n-grams; beside other columns, words stay unless they predict y worse.
    photo_features : transformer, default=None
        What embeds the photos whose paths a column holds, such as :class:`PretrainedFeatures`.
        Without it, such a column only names the rows.
    fill_empty : bool, default=True
        If False, an empty number or date comes out as NaN, and so does an empty category in a
        column that training always had filled.
    sort : bool, default=False
        Order the columns by name, so that their order in the table changes no result.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column in use: "number", "date", "category", "text" or "photo".
    styles_ : dict
        How each of them is written: its decimal mark, unit, order of dates, or letter case.
    medians_, categories_, vocabularies_, text_features_ : dict
        What was learned for the columns of each kind. The last holds the photos' too.
    latest_ : dict
        The last value of each column that tells the time. A later one is taken for that value.
    cycles_ : list of (str, str)
        The dates whose "hour" or "weekday" goes with y. Each gets a sine and a cosine.
    optional_ : list of str
        The columns in use that had an empty cell.
    group_columns_ : list of str
        The columns that say which rows belong together.

    Examples
    --------
    >>> import pandas as pd
    >>> from skuq.preprocessing import TableEncoder
    >>> table = pd.DataFrame({"age": [30, "?", 50], "town": ["Ely", "Ely ", "York"]})
    >>> TableEncoder().fit_transform(table)
    array([[30.,  1.,  0.],
           [40.,  1.,  0.],
           [50.,  0.,  1.]])
    """

    def __init__(
        self,
        text_columns: Sequence[str] = (),
        *,
        categorical: Sequence[str] = (),
        keep: Sequence[str] = (),
        drop: Sequence[str] = (),
        decimal: str | None = None,
        dates: str | None = None,
        allow_new: Sequence[str] = (),
        text_features: Any = None,
        photo_features: Any = None,
        fill_empty: bool = True,
        sort: bool = False,
    ) -> None:
        self.text_columns = text_columns
        self.categorical = categorical
        self.keep = keep
        self.drop = drop
        self.decimal = decimal
        self.dates = dates
        self.allow_new = allow_new
        self.text_features = text_features
        self.photo_features = photo_features
        self.fill_empty = fill_empty
        self.sort = sort

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Settle each column's kind, and learn the medians, categories and words.

        Parameters
        ----------
        X : DataFrame
            The training rows.
        y : object
            The target. It helps to tell counters from measurements, and goes to ``text_features``.
            It is None or NaN for a row without a label.

        Returns
        -------
        self
            The fitted encoder.
        """
        self._learn_texts(self._learn(X, y), y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> np.ndarray:
        """Fit, and encode the training rows, reading their cells only once.

        Parameters
        ----------
        X : DataFrame
            The training rows.
        y : object
            As for ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            As from ``transform``.
        """
        table = self._learn(X, y)
        return self._encode(table, self._learn_texts(table, y, embed=True), is_training=True)

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """Encode rows. A category or word that ``fit`` never saw marks nothing.

        Parameters
        ----------
        X : DataFrame
            Rows with the columns in ``kinds_``, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The numbers and dates, then the categories, then the text.
        """
        return self._encode(self._read(X), {})

    def find_empty(self, X: pd.DataFrame) -> np.ndarray:
        """Mark the rows that have an empty cell for which the output has no mark of its own.

        Parameters
        ----------
        X : DataFrame
            Rows as for ``transform``.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            True where a number or date is empty, or a category or text that training always had.
        """
        marked = [name for name in self.optional_ if name not in self.medians_]
        return _is_empty(self._read(X).drop(columns=marked)).any(axis=1).to_numpy()

    def find_groups(self, X: pd.DataFrame) -> np.ndarray | None:
        """Find the rows that belong together because they share an identifier.

        Parameters
        ----------
        X : DataFrame
            The training rows.

        Returns
        -------
        ndarray of int, of shape (n_samples,), or None
            Each row's group, or None if no identifier repeats.
        """
        check_is_fitted(self)
        X = as_frame(X)
        labels = find_columns(X, self.group_columns_)
        cells = {str(label): texts_of(X[label], key=fold) for label in labels}
        groups, used = identifiers.join_groups(cells)
        if used:
            note(f"Rows with the same {listed(used)} are taken to belong together.")
        return groups

    def embed_names(self, names: Iterable[Any]) -> np.ndarray | None:
        """Embed classes' names or descriptions in the space of ``transform``'s output.

        Parameters
        ----------
        names : iterable
            As for :meth:`TextFeatures.embed_names`.

        Returns
        -------
        ndarray of shape (n_names, n_features_out), or None
            None unless the one column in use is a text, and ``text_features`` can embed names.
        """
        check_is_fitted(self)
        first, *others = self.kinds_
        if others or not hasattr(self.text_features_.get(first), "embed_names"):
            return None
        return np.pad(
            self.text_features_[first].embed_names(names), [(0, 0), (0, len(self.marked_))]
        )

    def source_columns(self) -> np.ndarray:
        """Name the input column that each of the output's columns comes from.

        Returns
        -------
        ndarray of str
            One name for each of ``get_feature_names_out()``.
        """
        return np.array([source for source, _ in self._outputs()], dtype=object)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns.

        Parameters
        ----------
        input_features : object
            Ignored.

        Returns
        -------
        ndarray of str
            The names, such as ``age``, ``town=ely`` and ``remark:fox``.
        """
        return np.array([source + detail for source, detail in self._outputs()], dtype=object)

    def _outputs(self) -> Iterator[tuple[str, str]]:
        """Yield each output column's source, and what tells it from that source's others."""
        check_is_fitted(self)
        yield from ((name, "") for name in self.medians_)
        for name, cycle in self.cycles_:
            yield from ((name, f":{cycle} {part}") for part in ("sine", "cosine"))
        for name, values in self.categories_.items():
            yield from ((name, f"={value}") for value in values)
        for name, words in self.vocabularies_.items():
            unknown = ["(no known word)"] if name in self.marked_ else []
            yield from ((name, f":{word}") for word in [*words, *unknown])
        for name, step in self.text_features_.items():
            wordless = ["(no word)"] if name in self.marked_ else []
            yield from ((name, f":{each}") for each in [*step.get_feature_names_out(), *wordless])

    def _read(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        X = as_frame(X, getattr(self, "feature_names_in_", None))
        return read_columns(X, self.kinds_, self.styles_, self.decimal, self.dates)[0]

    def _learn(self, X: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Fit, and return the columns as they were read."""
        check_argument("TableEncoder", "decimal", self.decimal, one_of(".", ",", ASK), None)
        check_argument(
            "TableEncoder", "dates", self.dates, one_of("day-first", "month-first"), None
        )
        X = as_frame(X)
        X = X.set_axis([str(name) for name in X.columns.tolist()], axis=1)
        table, self.kinds_, self.styles_, self.group_columns_ = self._settle(X, y)
        self.optional_ = table.columns[_is_empty(table).any(axis=0)].tolist()
        if self.sort:
            self.kinds_ = {name: self.kinds_[name] for name in sorted(self.kinds_, key=fold)}
        self.feature_names_in_ = X.columns.to_numpy(dtype=object)
        self.n_features_in_ = X.shape[1]
        numbers = self._named("number", "date")
        medians = filled_medians(table[numbers].to_numpy(dtype=float))
        self.medians_: dict[str, float] = dict(zip(numbers, medians.tolist(), strict=True))
        self._learn_times(table, y)
        self.categories_: dict[str, list[str]] = {}
        self.closed_: list[str] = []
        for name in self._named("category"):
            counts = table[name].value_counts().sort_index()
            # "none" stands where "" would, so that its spelling changes no result.
            usual = counts.nlargest(_MOST_CATEGORIES).index
            self.categories_[name] = sorted(usual, key=lambda each: (not is_missing(each), each))
            repeated = counts[self.categories_[name]][counts > 1].sum()
            if repeated >= max(_NEARLY_ALL * len(table), _ENOUGH_CELLS):
                self.closed_.append(name)
        return table

    def _learn_times(self, table: pd.DataFrame, y: Any) -> None:
        dates = [name for name in self._named("date") if self.medians_[name] > RECENT]
        numbers = self._named("number")
        columns = zip(numbers, table[numbers].to_numpy(float).T, strict=True)
        counted = [name for name, values in columns if is_elapsed(name, values)]
        self.latest_ = {name: float(table[name].max()) for name in (*dates, *counted)}
        codes = identifiers.target_codes(y, len(table))
        self.cycles_ = [
            (name, each)
            for name in dates
            for each in telling_cycles(table[name].to_numpy(float), codes)
        ]

    def _learn_texts(self, table: pd.DataFrame, y: Any, embed: bool = False) -> dict[str, Any]:
        """Fit the free text. If asked, return the features that ``text_features`` gives it."""
        self.text_features_: dict[str, Any] = {}
        self.vocabularies_: dict[str, list[str]] = {}
        embedded, is_alone = {}, len(self.kinds_) == len(self._named("text"))
        for name in self._named("text"):
            step, texts = self.text_features, table[name]
            if step is None:
                step = ngrams_if_better(texts.tolist(), y, is_alone)
            elif step == "words":
                step = None
            elif embed:
                embedded[name] = (step := clone(step)).fit_transform(texts, y)
            else:
                step = clone(step).fit(texts, y)
            if step is None:
                self.vocabularies_[name] = vocabulary_of(texts)
            else:
                self.text_features_[name] = step
        for name in self._named("photo"):
            self.text_features_[name] = clone(self.photo_features).fit(table[name], y)
        # A last column marks the texts that say nothing. TextFeatures has its own.
        self.mark_ = 1.0
        self.marked_ = [
            name
            for name in self._named("text")
            if not hasattr(self.text_features_.get(name), "expects_words_")
        ]
        # An empty text is ordinary only if its row has something else to go by.
        self.wordless_ = [
            name
            for name in self.marked_
            for is_given in [(table[name] != "") | (len(self.kinds_) > 1)]
            if np.mean(is_given & ~has_words(table[name])) >= USUAL_SHARE
        ]
        return embedded

    def _encode(
        self, table: pd.DataFrame, embedded: dict[str, Any], is_training: bool = False
    ) -> np.ndarray:
        numbers = table[list(self.medians_)].to_numpy(dtype=float)
        if self.fill_empty:
            numbers = np.where(np.isnan(numbers), list(self.medians_.values()), numbers)
        places = list(self.medians_)
        parts = [
            numbers,
            *(on_a_circle(numbers[:, places.index(name)], each) for name, each in self.cycles_),
        ]
        if self.latest_:
            # Being later is not being novel.
            parts[0] = np.minimum(numbers, [self.latest_.get(name, np.inf) for name in places])
        for name, categories in self.categories_.items():
            codes = pd.Index(categories).get_indexer(table[name])
            if not is_training and _checks_categories.get():
                self._check_new(name, table[name].to_numpy(), codes < 0)
            marks = codes[:, None] == np.arange(len(categories))
            if not self.fill_empty and name not in self.optional_:
                marks = np.where(table[name].to_numpy()[:, None] == "", np.nan, marks)
            parts.append(marks)
        for name, vocabulary in self.vocabularies_.items():
            parts.append(marks := mark_words(table[name].to_numpy(), vocabulary))
            if name in self.marked_:
                is_unknown = marks.sum(axis=1) == 0
                if is_training or name in self.wordless_:
                    is_unknown &= has_words(table[name])
                parts.append(self.mark_ * is_unknown[:, None])
        for name, step in self.text_features_.items():
            parts.append(embedded[name] if name in embedded else step.transform(table[name]))
            if name in self.marked_:
                is_odd = not is_training and name not in self.wordless_
                parts.append(self.mark_ * is_odd * are_wordless(table[name])[:, None])
        return np.hstack(parts)

    def _settle(self, X: pd.DataFrame, y: Any) -> Settled:
        given = {} if self.photo_features is None else dict.fromkeys(photo_columns(X), "photo")
        given |= dict.fromkeys(find_columns(X, self.categorical), "category")
        given |= dict.fromkeys(find_columns(X, self.text_columns), "text")
        keep, drop = find_columns(X, self.keep), find_columns(X, self.drop)
        X = X.drop(columns=drop)
        return settle_columns(X, y, given, keep, self.decimal, self.dates, self.allow_new)

    def _named(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds_.items() if kind in kinds]

    def _check_new(self, name: str, values: np.ndarray, is_new: np.ndarray) -> None:
        filled = values != ""
        new = values[is_new & filled]
        if len(new) == 0 or fold(name) in map(fold, [*self.allow_new, *self.group_columns_]):
            return
        known = listed(filter(None, self.categories_[name]))
        problem = (
            f"{len(new)} of {filled.sum()} cells of column {name!r} hold values that the model "
            f"does not know, such as {listed(dict.fromkeys(new), 3)}"
        )
        if name in self.closed_ and len(new) >= max(_NEARLY_ALL * filled.sum(), _ENOUGH_CELLS):
            way_out = option("allow_new", [name])
            raise ValueError(f"{problem}. It knows {known}. Spell them so, or pass {way_out}.")
        note(f"{problem}.")


@contextmanager
def any_category() -> Iterator[None]:
    """Check no spelling meanwhile. A part of a file that has passed may hold only new values."""
    token = _checks_categories.set(False)
    try:
        yield
    finally:
        _checks_categories.reset(token)


def needs_encoding(X: Any) -> bool:
    """Tell whether X is a data frame that may hold more than plain measurements."""
    if not is_frame(X):
        return False
    X = as_frame(X)
    if not all(dtype.kind in "biuf" for dtype in set(X.dtypes)):
        return True
    values = X.to_numpy(float, na_value=np.nan).T
    return len(X) > 1 and bool(
        identifiers.suspects(X.columns.tolist(), values).any()
        or identifiers.repeat_like_subjects(values).any()
    )


def _is_empty(table: pd.DataFrame) -> pd.DataFrame:
    """Mark the empty cells of columns as they were read: floats, or text."""
    empty = table.isna().to_numpy(bool, copy=True)
    is_text = np.array([dtype.kind != "f" for dtype in table.dtypes], dtype=bool)
    empty[:, is_text] = table.loc[:, is_text].to_numpy() == ""
    return pd.DataFrame(empty, columns=table.columns)
