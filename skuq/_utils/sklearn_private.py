"""The only private parts of scikit-learn that skuq uses: for parameters, scorers and rows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.metrics._scorer import _Scorer as MetricScorer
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
    "MetricScorer",
    "StrOptions",
    "count_rows",
    "take_rows",
    "validate_parameter_constraints",
]


@contextmanager
def without_array_libraries() -> Iterator[None]:
    """Keep a walk through all of scikit-learn's packages from importing torch and dask."""
    packages = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy")}
    blocked: dict[str, Any] = dict.fromkeys(packages - sys.modules.keys())
    sys.modules.update(blocked)
    try:
        yield
    finally:
        for name in blocked:
            del sys.modules[name]
