"""Rows that belong together."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from skuq._utils.missing import missing_labels


def group_numbers(groups: ArrayLike, n_rows: int) -> np.ndarray:
    """Number the groups in their order of appearance. A row without one is a group of its own."""
    names = np.asarray(groups, dtype=object)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must hold one value for each of {n_rows} rows, but has shape {names.shape}."
        )
    numbers = pd.factorize(names.ravel())[0]
    is_missing = (numbers < 0) | missing_labels(names)
    numbers[is_missing] = numbers.max() + 1 + np.arange(is_missing.sum())
    return numbers


def number_rows(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows in their order of appearance."""
    # Adding zero turns -0.0 into 0.0.
    digests = [hashlib.sha1((row + 0).tobytes(), usedforsecurity=False).digest() for row in X]
    return pd.factorize(np.array(digests, dtype=object))[0]


def rank_within(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, how many equal keys come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), dtype=np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def groups_argument(estimator: Any, groups: np.ndarray | None) -> dict[str, Any]:
    """Return what brings groups to an estimator's ``fit``, through pipelines, if it takes them."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if groups is None or not has_fit_parameter(estimator, "groups"):
        return {}
    return {f"{prefix}groups": groups}
