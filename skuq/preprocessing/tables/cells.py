"""One column's distinct cells, whatever its dtype."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing
from skuq._utils.names import fold, listed, tidy


class Cells:
    """The filled cells' distinct ``values``, their tidy ``texts``, and how often each occurs.

    A ``known`` spelling of a missing value is a value here.
    """

    def __init__(self, column: pd.Series, known: Collection[str] = ()) -> None:
        self.column, self.name = column, str(column.name)
        try:
            codes, values = pd.factorize(column.to_numpy(dtype=object))
        except TypeError as error:
            raise ValueError(f"Column {self.name!r} holds lists or the like: {error}.") from error
        texts = [tidy(value) for value in values]
        filled = [
            code
            for code, text in enumerate(texts)
            if not is_missing(text) or (text and fold(text) in known)
        ]
        self.values, self.texts = values[filled], [texts[code] for code in filled]
        renumbered = np.full(len(values) + 1, -1)
        renumbered[filled] = np.arange(len(filled))
        self.codes = renumbered[codes]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    def share(self, marked: Any) -> float:
        """Return the share of the filled cells whose distinct value is marked."""
        return float(self.counts[np.asarray(marked, dtype=bool)].sum() / self.counts.sum())

    def spread(self, values: Sequence[Any], empty: Any) -> np.ndarray:
        """Return a value for each row, given one for each distinct cell."""
        return np.array([*values, empty], dtype=object if empty == "" else float)[self.codes]

    def refuse(self, marked: Any, problem: str) -> NoReturn:
        """Raise an error that names the first marked cell and its place."""
        code, index = int(np.argmax(marked)), self.column.index
        place = f"{index.name or 'row'} {index[np.argmax(self.codes == code)]}"
        if "source" in self.column.attrs:
            place = f"{self.column.attrs['source']}, {place}"
        raise ValueError(f"{place}: {listed([self.texts[code]])} in column {self.name!r} {problem}")
