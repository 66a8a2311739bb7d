"""The only private parts of scikit-learn that skuq uses: for parameters and row indexing."""

from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.metaestimators import _BaseComposition as Composition
from sklearn.utils.validation import _num_samples as count_rows

__all__ = [
    "Composition",
    "HasMethods",
    "Interval",
    "StrOptions",
    "count_rows",
    "take_rows",
    "validate_parameter_constraints",
]
