"""One trial: draw, fit and score."""

from functools import partial
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.model_selection import cross_validate
from sklearn.utils import check_consistent_length, column_or_1d

from skuq._utils.groups import group_numbers, groups_argument
from skuq._utils.missing import check_labels
from skuq.model_selection.scoring import (
    Found,
    Scoring,
    predict_classes,
    predict_numbers,
    score_classifier,
    score_regressor,
)
from skuq.model_selection.subsampler import check_drawable, draw_rows, rows_left


class TrialData:
    """The data that all trials share. Without a test set, they test on the rows not drawn."""

    def __init__(
        self,
        X: Any,
        y: Any,
        X_test: Any = None,
        y_test: Any = None,
        X_ood: Any = None,
        groups: Any = None,
    ) -> None:
        if (X_test is None) != (y_test is None):
            raise ValueError("Pass both X_test and y_test, or neither.")
        check_consistent_length(X, y)
        check_consistent_length(X_test, y_test)
        check_labels(y)
        check_labels(y_test, "y_test")
        self.X, self.X_test, self.X_ood = X, X_test, X_ood
        self.y = column_or_1d(y)
        self.groups = None if groups is None else group_numbers(groups, len(self.y))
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
        return draw_rows(strata, size, trial, seed, self.groups)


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
    estimator = clone(estimator)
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
            data.y,
            cv=[(train, train)],
            scoring=partial(_score, data=data, train=train, scoring=scoring),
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
    scoring: Scoring,
) -> dict[str, float]:
    if is_regressor(estimator):
        predict, score = partial(predict_numbers, estimator), score_regressor
    else:
        predict = partial(predict_classes, estimator, scoring=scoring)
        score = partial(score_classifier, estimator)
    sets: dict[str, Found] = {}
    if data.y_test is None:
        found = predict(data.X) | {"y": data.y}
        sets["train"] = {name: values[train] for name, values in found.items()}
        test = rows_left(train, len(data.y), data.groups)
        sets["test"] = {name: values[test] for name, values in found.items()}
    else:
        sets["train"] = predict(X_train) | {"y": y_train}
        sets["test"] = predict(data.X_test) | {"y": data.y_test}
    if data.X_ood is not None:
        sets["ood"] = predict(data.X_ood)
    return score(sets, scoring)
