"""Keep a few rows as a post-hoc model takes them, and lend their cells to new rows."""

from typing import Any

import numpy as np
import pandas as pd

from skuq.explanation.contributions import OWN

_PLAIN = str, int, float, bool


def keep_cells(table: pd.DataFrame, encoder: Any) -> np.ndarray:
    """Return the cells, row after row, as values that a model file can hold.

    Text that the encoder left out, such as people's names, is not kept.
    """
    cells = table.to_numpy().ravel()
    if cells.dtype.kind in "biuf":
        return cells
    is_kept = [
        encoder is None or str(name) in encoder.kinds_ or dtype.kind in "biufmM"
        for name, dtype in table.dtypes.items()
    ]
    values = np.where(is_kept, table.astype(object).to_numpy(), np.array(None)).ravel()
    return np.array([None if np.all(pd.isna(each)) else _plain(each) for each in values], object)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if type(value) in _PLAIN else str(value)


class Borrower:
    """New rows, which can be given again with some of the kept rows' cells."""

    def __init__(self, X: Any, table: pd.DataFrame, kept: np.ndarray, fitted_on: Any) -> None:
        self.is_a_frame, self.names = hasattr(X, "columns"), table.columns
        self.cells = table.to_numpy()
        if self.is_a_frame and fitted_on is not None:
            # A model may find its columns by name, in any order and among others.
            lent = pd.DataFrame(kept.reshape(-1, len(fitted_on)), columns=fitted_on)
            self.lent = lent.reindex(columns=self.names).to_numpy(copy=True)
        else:
            self.lent = kept.reshape(-1, table.shape[1])
        self.types: dict[Any, Any] = {}
        if self.cells.dtype.kind not in "biuf" or kept.dtype == object:
            self.cells, self.lent = table.astype(object).to_numpy(), self.lent.astype(object)
            for place, name in enumerate(self.names):
                self._match(place, name, table[name])
        self.can_lend = pd.notna(self.lent)

    def _match(self, place: int, name: Any, column: pd.Series) -> None:
        """Give a column's kept cells the type that its new ones have."""
        lent, filled, dtype = pd.Series(self.lent[:, place]), column.dropna(), column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            known = {_plain(each): each for each in dtype.categories}
            known |= {each: each for each in lent.dropna() if each not in known}
            lent, dtype = lent.map(known), pd.CategoricalDtype(list(known.values()), dtype.ordered)
        elif dtype.kind in "mM":
            lent = lent.astype(dtype)
        elif len(filled) and type(_plain(first := filled.iloc[0])) is str:
            # Objects, such as dates, were kept as text. They cannot be lent.
            lent = lent if isinstance(first, str) else lent.where(lent.isna(), None)
        self.lent[:, place] = lent.astype(object).to_numpy()
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
            self.types[name] = "Float64" if dtype.kind in "iu" else dtype

    def __call__(self, rows: np.ndarray, lenders: np.ndarray) -> Any:
        places = lenders, np.arange(lenders.shape[1])
        cells = np.where(
            (lenders != OWN) & self.can_lend[places], self.lent[places], self.cells[rows]
        )
        if not self.is_a_frame:
            return cells
        return pd.DataFrame(cells, columns=self.names).infer_objects().astype(self.types)
