"""The only private parts of scikit-learn that skuq uses: parameter checks and row indexing."""

from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

__all__ = ["Interval", "StrOptions", "take_rows", "validate_parameter_constraints"]
