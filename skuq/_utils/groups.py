"""Rows that belong together."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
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


def join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of rows that either numbering connects."""
    n_first = first.max() + 1
    size = n_first + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, n_first + second)), shape=(size, size))
    return connected_components(links, directed=False)[1][first]


def number_rows(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows in their order of appearance."""
    return pd.factorize(row_digests(X))[0]


def row_digests(X: np.ndarray) -> np.ndarray:
    """Return a number for each row that, in practice, only an equal row shares."""
    # Adding zero turns -0.0 into 0.0.
    rows = (row.astype(np.float64) + 0 if X.ndim == 2 else row + 0 for row in X)
    digests = (hashlib.sha1(row.tobytes(), usedforsecurity=False).digest()[:8] for row in rows)
    return np.frombuffer(b"".join(digests), np.int64)


def rank_within(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, how many equal keys come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), dtype=np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def groups_argument(estimator: Any, groups: np.ndarray | None) -> dict[str, Any]:
    """Return what brings groups to an estimator's ``fit``, or to its splitter, if it takes them."""
    if groups is None:
        return {}
    if get_config()["enable_metadata_routing"]:
        return {"groups": groups} if asks_for_groups(estimator, "fit") else {}
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    is_a_search = hasattr(estimator, "refit") and has_fit_parameter(estimator, "params")
    if has_fit_parameter(estimator, "groups") or (
        is_a_search and asks_for_groups(getattr(estimator, "cv", None), "split")
    ):
        return {f"{prefix}groups": groups}
    return {}


def asks_for_groups(thing: Any, method: str) -> bool:
    return bool(get_routing_for_object(thing).consumes(method, ["groups"]))
