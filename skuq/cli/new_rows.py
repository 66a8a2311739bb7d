"""Read the rows that a saved model is to look at, and name them for the output."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.missing import is_missing
from skuq._utils.names import fold, tidy
from skuq.io.reading import Columns, ReadOptions, Rows
from skuq.io.sources import Layout, read_to_predict
from skuq.metrics.uncertainty import pass_through, unwrap
from skuq.preprocessing import PretrainedFeatures, TableEncoder
from skuq.preprocessing.tables.cells import Cells
from skuq.preprocessing.tables.columns import read_columns
from skuq.preprocessing.tables.kinds import measurements, names_rows
from skuq.preprocessing.tables.plain import PlainColumns

_FEWEST_DIGITS, _MOST_DIGITS, _STEPS_IN_AN_INTERVAL = 6, 15, 1000


class NewRows(NamedTuple):
    """The innermost estimator, the rows as they arrive there, and what names each of them."""

    estimator: Any
    X: Any
    # Indexed by the rows' numbers in their file.
    names: pd.DataFrame
    blanks: list[int]


def read_new_rows(model: Any, args: Namespace) -> NewRows:
    transformers, final = unwrap(model)
    first = transformers[0] if transformers else final
    first = getattr(first, "encoder_", None) or first
    if isinstance(first, TableEncoder):
        first.set_params(decimal=args.decimal, dates=args.dates, allow_new=args.allow_new or ())
    layout = _expected_layout(first)
    options = replace(ReadOptions.of(args), as_paths=isinstance(first, PretrainedFeatures))
    rows = read_to_predict(args.data, options, layout)
    names = _names(rows, layout)
    if isinstance(layout, Columns) and not isinstance(first, TableEncoder):
        kinds = dict.fromkeys(layout.used, "number")
        rows.X, _ = read_columns(rows.X, kinds, {}, args.decimal, None)
    return NewRows(*pass_through(model, rows.X), names, rows.blanks)


def _expected_layout(first: Any) -> Layout:
    if isinstance(first, TableEncoder):
        return Columns(list(first.kinds_), list(getattr(first, "feature_names_in_", first.kinds_)))
    if hasattr(first, "feature_names_in_"):
        return Columns(list(first.feature_names_in_), list(first.feature_names_in_))
    return tuple(getattr(first, "row_shape_", [getattr(first, "n_features_in_", 0)]))


def _names(rows: Rows, layout: Layout) -> pd.DataFrame:
    if rows.files is not None:
        return pd.DataFrame({"file": rows.files})
    if not isinstance(layout, Columns):
        return pd.DataFrame({"row": np.arange(1, len(rows.X) + 1)})
    numbers = rows.X.index - rows.X.attrs["header"]
    used, given = (set(map(fold, names)) for names in layout)
    unused = [name for name in rows.X.columns.tolist() if fold(name) not in used]
    strangers = [name for name in unused if fold(name) not in given]
    amounts = measurements(PlainColumns(rows.X, strangers))
    others = {name for name in strangers if name in amounts or not names_rows(Cells(rows.X[name]))}
    identifiers = {
        name: rows.X[name].map(tidy, na_action="ignore").to_numpy()
        for name in unused
        if name not in others and not all(map(is_missing, map(tidy, rows.X[name].dropna())))
    }
    return pd.DataFrame(identifiers or {"row": numbers}, index=numbers)


def float_format(found: pd.DataFrame) -> str:
    """Give predictions six digits, or more where their intervals are narrow for their size."""
    if "low" not in found:
        return f"%.{_FEWEST_DIGITS}g"
    sizes = found[["low", "high"]].abs().max(axis=1)
    steps = ((found["high"] - found["low"]) / _STEPS_IN_AN_INTERVAL).clip(upper=1)
    digits = np.log10((sizes / steps).clip(lower=1).max()) + 1
    return f"%.{np.clip(np.nan_to_num(digits), _FEWEST_DIGITS, _MOST_DIGITS):.0f}g"
