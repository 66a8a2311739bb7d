"""Rows whose empty cells something else has filled in, before a model sees them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from skuq._utils.notes import note


def count_empty(X: Any) -> Any:
    cells = pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], list) else X
    is_a_table = getattr(cells, "ndim", 0) == 2 and not issparse(cells)
    return np.asarray(pd.isna(cells)).sum(axis=1) if is_a_table else 0


def unless_filled(is_filled: np.ndarray) -> np.ndarray:
    if is_filled.any():
        note(
            f"{is_filled.sum():,} row(s) are not accepted, because the encoder or a step of the "
            "pipeline fills in or drops their empty cells. A low-shot estimator can take such "
            "rows as they are."
        )
    return ~is_filled
