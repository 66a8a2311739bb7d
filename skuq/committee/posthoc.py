"""What the two post-hoc estimators share: a committee of one, which takes any input."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, column_or_1d, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.constraints import check_argument
from skuq._utils.sklearn_private import Interval, count_rows
from skuq.committee.any_input import NumberReader, fit_reader, row_keys
from skuq.committee.crossfit import Training
from skuq.committee.estimator import CommitteeEstimator
from skuq.committee.inputs import Inputs, described
from skuq.committee.members.wrapped import is_network, trained_model
from skuq.committee.pool import Split
from skuq.preprocessing.tables import find_counters

MODEL = "model"


class PostHocEstimator(MetaEstimatorMixin, CommitteeEstimator):
    """The core with the user's model as its one member."""

    estimator: Any
    cv: int
    reader_: NumberReader | None
    _most_rows_per_chunk = 4096

    @property
    def estimator_(self) -> Any:
        check_is_fitted(self)
        return self._member().whole.model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator) and not is_network(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _check_parameters(self) -> None:
        at_least_two = Interval(Integral, 2, None, closed="left")
        check_argument(type(self).__name__, "cv", self.cv, at_least_two)

    def _n_folds(self) -> int:
        return self.cv

    def _read_training(self, X: Any, split: Split) -> tuple[Inputs, np.ndarray]:
        validate_data(self, X, split.y, skip_check_array=True)
        X, targets = indexable(X, split.every_y)[0], column_or_1d(split.y, warn=True)
        if len(targets) < 2:
            raise ValueError(f"Found {len(targets)} sample(s), and at least 2 are needed.")
        self.reader_, numbers = fit_reader(X, split.every_y)
        if self.reader_ is None:
            inputs = Inputs(np.arange(split.n_rows)[:, None] + 0.5, X, row_keys(X))
        else:
            inputs = described(Inputs(numbers, X, row_keys(X)), X, self.reader_.encoder)
        return (inputs.take(split.rows_read) if split.has_a_pool else inputs), targets

    def _check_committee(self, training: Training) -> None:
        """Refuse a model that learns the order of a sorted file, which no held-out row shows."""
        X, member = training.given_X, self._member()
        counters = find_counters(X, training.given_y) if isinstance(X, pd.DataFrame) else {}
        for name in filter(counters.get, counters):
            backwards = X.copy()
            backwards[name] = X[name].array[::-1]
            if not np.allclose(member.whole(X), member.whole(backwards)):
                raise ValueError(
                    f"Column {name!r} may only count the rows, and it gives the target away. A "
                    "model that learns from a counter fails on later rows. If it is a counter, "
                    "drop it. If it is a measurement, shuffle the rows or name it for what it "
                    "measures, such as 'age' or 'size'."
                )

    def _member(self) -> Any:
        return self.committee_.members[MODEL]

    def _gaps_of(self, is_empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Nothing says what another's model makes of a gap that its held-out rows did not have."""
        if self.gaps_ is None:
            return super()._gaps_of(is_empty)
        is_blind = self.gaps_.are_unusual(is_empty)
        return is_blind.astype(float), is_blind

    def _read(self, X: Any, with_numbers: bool) -> Inputs:
        X = indexable(X)[0]
        if not count_rows(X):
            raise ValueError("X has no rows.")
        if not with_numbers:
            return Inputs(None, X)
        # Of input that cannot be read as numbers, only the model's output can be unusual.
        return Inputs((self.reader_ or self._member().whole)(X), X)

    def _model(self, X: Any) -> tuple[Any, bool]:
        """Return the model to seat, and whether it is trained already."""
        trained = trained_model(self.estimator, X)
        if trained is None and self.__sklearn_tags__().input_tags.pairwise:
            raise ValueError("A precomputed kernel cannot be split into folds by its rows.")
        return (self.estimator, False) if trained is None else (trained, True)
