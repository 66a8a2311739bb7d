"""What ``explain`` and ``detect_shift`` return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.names import listed

_MOST_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why a model answers as it does for some rows. It prints the first rows' reasons.

    The first two attributes are DataFrames if X is one. Photos and texts have one input column.

    Attributes
    ----------
    contributions : DataFrame or ndarray of shape (n_samples, n_input_columns)
        How much each cell speaks for the answer, compared with ordinary values of its column.
        A classifier's are in log odds of the predicted label, and negative ones speak against it.
        A regressor's are how far the cell moves the prediction up or down. For several targets,
        they are the mean size of that, in each target's deviations.
    unusual : DataFrame or ndarray of shape (n_samples, n_input_columns)
        How unlike the training data each cell is: 0 is typical, 1 is about the edge of what the
        model has seen, and above 2 is far outside it.
    neighbours : ndarray of int, of shape (n_samples, 3)
        The most similar labelled rows, the nearest first, as positions in the X given to ``fit``.
    why : ndarray of str, of shape (n_samples,)
        In a line of plain words, why the row needs a person, or else what speaks for its answer.
    """

    contributions: Any
    unusual: Any
    neighbours: np.ndarray
    why: np.ndarray

    def __repr__(self) -> str:
        shown = zip(pd.DataFrame(self.unusual).index, self.why[:_MOST_ROWS_SHOWN], strict=False)
        lines = [f"{name}: {why}" for name, why in shown]
        more = len(self.why) - len(lines)
        return "\n".join([*lines, f"and {more:,} more rows"] if more else lines)


@dataclass(frozen=True, repr=False, eq=False)
class Shift:
    """Whether a batch as a whole is unlike the training rows. It prints as a sentence or two.

    Attributes
    ----------
    is_shifted : bool
        Whether it differs by more than chance and other shares of the classes can explain.
    columns : list
        The input columns that differ, the clearest first. Photos and lone texts have none.
    p_value : float
        At most this share of the batches that are like the training rows would differ so much.
        It is NaN if the model cannot tell.
    matters : bool
        Whether the shift is beyond doubt, and not only in columns that say little of the target.
        ``skuq predict`` then accepts no row.
    """

    is_shifted: bool
    columns: list[Any]
    p_value: float
    matters: bool = False

    def __bool__(self) -> bool:
        return self.is_shifted

    def __repr__(self) -> str:
        if math.isnan(self.p_value):
            return "This model kept no training rows to compare the batch with."
        if not self.is_shifted:
            return "Nothing shows that the batch as a whole is unlike the training rows."
        noun = "column" if len(self.columns) == 1 else "columns"
        where = f", in {noun} {listed(self.columns)}" if self.columns else ""
        return (
            f"The batch as a whole is unlike the training rows{where}. The stated rates and counts "
            "may not hold for it: check some of its rows, and add their labels to the training."
        )
