"""The only private parts of scikit-learn that skuq uses: declarative parameter checks."""

from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

__all__ = ["Interval", "StrOptions", "validate_parameter_constraints"]
