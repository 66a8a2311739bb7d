"""The labelled rows that a model keeps, to compare new rows with."""

from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.missing import filled_medians
from skuq._utils.parts import part
from skuq.committee.crossfit import Committee, look
from skuq.explanation.columns import as_table
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs

# How many ordinary values take a cell's place, to find what it contributes.
N_BASELINES = 4
# A model keeps all its labelled rows up to these limits, and else its reference rows.
_MOST_ROWS, _MOST_VALUES = 10_000, 2**21
_MOST_BACKGROUND_ROWS, _IMAGES_PER_CHUNK = 64, 256


@part
class Examples:
    """Some of the training rows."""

    # As the model reads them, with the median in the empty cells. Of images, their features.
    numbers: np.ndarray
    # None if no cell was empty.
    is_empty: np.ndarray | None
    # In the X given to fit.
    positions: np.ndarray
    # Class numbers, or a regressor's floats.
    y: np.ndarray
    sample_weight: np.ndarray
    novelty: np.ndarray
    # A few of these rows, whose cells may take the place of a new row's. A post-hoc model needs
    # those cells as they were given, row after row.
    background: np.ndarray
    given_cells: Any

    @property
    def classes(self) -> np.ndarray:
        """Each row's class. A regressor's rows are all of one."""
        return np.zeros(len(self.y), dtype=int) if self.y.dtype.kind == "f" else self.y

    @property
    def with_gaps(self) -> np.ndarray:
        numbers = self.numbers.astype(float, copy=False)
        return numbers if self.is_empty is None else np.where(self.is_empty, np.nan, numbers)

    def baselines(self, features: list[np.ndarray]) -> np.ndarray:
        """Return (baselines, input columns): background rows that span each column's values.

        All classes count equally, so that a rare one's values are among them.
        """
        numbers, classes = self.with_gaps[self.background], self.classes[self.background]
        weights, levels = 1 / np.bincount(classes)[classes], np.arange(0.5, N_BASELINES)
        keys = np.column_stack([_sort_key(numbers[:, own]) for own in features])
        order = np.argsort(keys, axis=0, kind="stable")
        is_filled = ~np.isnan(np.take_along_axis(keys, order, axis=0))
        totals = (weights[order] * is_filled).cumsum(axis=0)
        places = (totals < levels[:, None, None] / N_BASELINES * totals[-1]).sum(axis=1)
        return np.take_along_axis(order, places, axis=0)


def keep_examples(sample: Sample, committee: Committee, novelty: np.ndarray) -> Examples | None:
    """``novelty`` is that of the sample's rows. Input that cannot be read leaves no examples."""
    if sample.X is None:
        return None
    fits = len(sample.X) <= _MOST_ROWS and sample.X.size <= _MOST_VALUES
    kept = np.arange(len(sample.X)) if fits else sample.references
    read = sample.origin.rows.take(sample.origin.distinct.rows[kept])
    numbers = comparable(committee, read)
    is_empty = np.isnan(numbers)
    if numbers is read.numbers:
        numbers = sample.reference_X if len(kept) == len(sample.references) else sample.X
    elif is_empty.any():
        numbers = np.where(is_empty, filled_medians(numbers), numbers)
    folds, given = sample.folds.take(kept), None if read.given is None else as_table(read.given)
    background = folds.spread_subset(_MOST_BACKGROUND_ROWS, np.random.RandomState(sample.seed))
    return Examples(
        numbers,
        is_empty if is_empty.any() else None,
        sample.origin.positions[kept],
        sample.y[kept],
        folds.sample_weight(),
        novelty[kept],
        background,
        None if given is None else _keep_cells(given.iloc[background], read.encoder),
    )


def comparable(committee: Committee, rows: Inputs) -> np.ndarray:
    """Return the rows as a table: of images their features, and a summary's columns unfolded."""
    numbers, encoder = rows.numbers, rows.encoder
    if numbers.ndim > 2:
        parts = np.array_split(numbers, -(-len(numbers) // _IMAGES_PER_CHUNK))
        return np.vstack(
            [look(committee.views, each)["direction"] for each in parts], dtype=np.float32
        )
    table = None if rows.given is None else as_table(rows.given)
    if table is None or table.shape[1] == 1:
        return numbers
    if numbers.shape[1] == (table.shape[1] if encoder is None else len(encoder.source_columns())):
        return numbers
    return np.asarray(table if encoder is None else encoder.transform(table), dtype=float)


def _keep_cells(table: pd.DataFrame, encoder: Any) -> np.ndarray:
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
    return np.array(
        [None if np.all(pd.isna(each)) else plain_value(each) for each in values], object
    )


def plain_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if type(value) in (str, int, float, bool) else str(value)


def _sort_key(block: np.ndarray) -> np.ndarray:
    """A number is its own key. Equal categories or texts get equal keys."""
    return block @ np.arange(1.0, block.shape[1] + 1)
