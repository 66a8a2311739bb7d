"""One trial: draw, fit and score."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.model_selection import cross_validate
from sklearn.utils import check_consistent_length, column_or_1d

from skuq._utils.groups import group_numbers, groups_argument
from skuq._utils.missing import check_labels
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.model_selection.scoring import (
    Found,
    Scoring,
    predict_classes,
    predict_numbers,
    score_classifier,
    score_regressor,
)
from skuq.model_selection.subsampler import check_drawable, draw_rows, rows_left
from skuq.model_selection.unlabelled_rows import ready_for_a_pool, takes_pool


class TrialData:
    """The data that all trials share. Without a test set, they test on the rows not drawn.

    With ``pool``, rows may lack a label. Those come last in X and ``groups``, and are not in y.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        X_test: Any = None,
        y_test: Any = None,
        X_ood: Any = None,
        groups: Any = None,
        pool: bool = False,
    ) -> None:
        if (X_test is None) != (y_test is None):
            raise ValueError("Pass both X_test and y_test, or neither.")
        check_consistent_length(X, y)
        check_consistent_length(X_test, y_test)
        groups = None if groups is None else group_numbers(groups, len(y))
        if pool and (is_pool := pd.isna(cells := np.asarray(y).ravel())).any():
            order = np.argsort(is_pool, kind="stable")
            X, y = take_rows(X, order), pd.Series(cells[~is_pool]).infer_objects().to_numpy()
            groups = None if groups is None else pd.factorize(groups[order])[0]
        check_labels(y)
        check_labels(y_test, "y_test")
        self.X, self.X_test, self.X_ood = X, X_test, X_ood
        self.y = column_or_1d(y)
        self.groups, self.pool = groups, pool
        # What a pretrained model makes of each class's name, once it has embedded the rows.
        self.class_embeddings: dict[Any, np.ndarray] | None = None
        self.y_test = None if y_test is None else column_or_1d(y_test)

    def check_size(self, size: int, regression: bool = False) -> None:
        """Refuse a size that cannot be drawn."""
        needs_rest = self.X_test is None
        if not regression:
            check_drawable(self.y, size, needs_rest=needs_rest)
        elif size > len(self.y) or (needs_rest and size == len(self.y)):
            rest = " and leave some to test on" if needs_rest else ""
            raise ValueError(f"Cannot draw {size} of the {len(self.y)} rows{rest}.")

    def draw(self, size: int, trial: int, seed: int, regression: bool = False) -> np.ndarray:
        """Return a trial's training rows. To a regressor, all rows are one class."""
        strata = np.zeros(len(self.y)) if regression else self.y
        groups = None if self.groups is None else self.groups[: len(self.y)]
        return draw_rows(strata, size, trial, seed, groups)

    def others(self, train: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a trial's pool and its test rows in X. Where both need them, each gets half."""
        n_rows, test = count_rows(self.X), train[:0]
        if self.X_test is None:
            groups = None if self.groups is None else self.groups[: len(self.y)]
            test = rows_left(train, len(self.y), groups)
        if not self.pool:
            return train[:0], test
        units = np.arange(n_rows) if self.groups is None else self.groups
        tested = np.random.RandomState(seed).permutation(np.unique(units[test]))[::2]
        is_tested = np.isin(units, tested)
        return np.setdiff1d(np.flatnonzero(~is_tested), train), test[is_tested[test]]


def estimator_seed(size: int, trial: int, seed: int) -> int:
    """Return the ``random_state`` of every estimator in a trial."""
    return int(np.random.RandomState([seed, size, trial, 1]).randint(2**31))


def run_trial(
    estimator: Any,
    data: TrialData,
    size: int,
    trial: int,
    seed: int,
    scoring: Scoring,
) -> dict[str, float]:
    """Return one row of scores. It depends on the estimator, the data and these numbers alone."""
    train = data.draw(size, trial, seed, is_regressor(estimator))
    pool, test = data.others(train, estimator_seed(size, trial, seed))
    estimator = clone(ready_for_a_pool(estimator) if data.pool else estimator)
    learned, y = train, data.y
    if len(pool) and takes_pool(estimator):
        learned, y = np.union1d(train, pool), np.full(count_rows(data.X), None)
        y[train] = data.y[train]
    elif len(y) < count_rows(data.X):
        # The further entries belong to no row that is read.
        y = np.resize(y, count_rows(data.X))
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, estimator_seed(size, trial, seed)))
    # cross_validate would copy the test rows for every trial, so it is handed the training
    # rows twice, and the scorer predicts the test rows where they lie.
    # On a Dask worker, the default backend would send the fit and its data off again.
    with parallel_config(backend="sequential"), config_context(enable_metadata_routing=False):
        result = cross_validate(
            estimator,
            data.X,
            y,
            cv=[(learned, train)],
            scoring=partial(_score, data=data, train=train, test=test, scoring=scoring),
            params=groups_argument(estimator, data.groups),
            error_score="raise",
        )
    del result["score_time"]
    return {name.removeprefix("test_"): float(values[0]) for name, values in result.items()}


def _score(
    estimator: Any,
    X_train: Any,
    y_train: np.ndarray,
    *,
    data: TrialData,
    train: np.ndarray,
    test: np.ndarray,
    scoring: Scoring,
) -> dict[str, float]:
    if is_regressor(estimator):
        predict, score = partial(predict_numbers, estimator), score_regressor
    else:
        predict = partial(predict_classes, estimator, scoring=scoring)
        score = partial(score_classifier, estimator)
    sets: dict[str, Found] = {}
    if data.y_test is None:
        scored = np.union1d(train, test)
        found = predict(data.X if len(scored) == count_rows(data.X) else take_rows(data.X, scored))
        for name, rows in ("train", train), ("test", test):
            own = np.searchsorted(scored, rows)
            sets[name] = {key: values[own] for key, values in found.items()} | {"y": data.y[rows]}
    else:
        sets["train"] = predict(X_train) | {"y": data.y[train]}
        sets["test"] = predict(data.X_test) | {"y": data.y_test}
    if data.X_ood is not None:
        sets["ood"] = predict(data.X_ood)
    return score(sets, scoring)
