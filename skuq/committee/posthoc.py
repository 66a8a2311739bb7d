"""What the two post-hoc estimators share: a committee of one, which takes any input."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, column_or_1d, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.constraints import check_argument
from skuq._utils.sklearn_private import Interval, count_rows
from skuq.committee.any_input import NumberReader, fit_reader, row_keys
from skuq.committee.estimator import CommitteeEstimator
from skuq.committee.inputs import Inputs, described
from skuq.committee.members.wrapped import is_network, trained_model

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
        member: Any = self.committee_.members[MODEL]
        return member.whole.model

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

    def _read_training(self, X: Any, y: Any) -> tuple[Inputs, np.ndarray]:
        validate_data(self, X, y, skip_check_array=True)
        X, targets = indexable(X, column_or_1d(y, warn=True))
        if len(targets) < 2:
            raise ValueError(f"Found {len(targets)} sample(s), and at least 2 are needed.")
        self.reader_, numbers = fit_reader(X)
        if self.reader_ is None:
            return Inputs(np.arange(len(targets))[:, None] + 0.5, X, row_keys(X)), targets
        return described(Inputs(numbers, X, row_keys(X)), X, self.reader_.encoder), targets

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
        member: Any = self.committee_.members[MODEL]
        return Inputs((self.reader_ or member.whole)(X), X)

    def _model(self, X: Any) -> tuple[Any, bool]:
        """Return the model to seat, and whether it is trained already."""
        trained = trained_model(self.estimator, X)
        if trained is None and self.__sklearn_tags__().input_tags.pairwise:
            raise ValueError("A precomputed kernel cannot be split into folds by its rows.")
        return (self.estimator, False) if trained is None else (trained, True)
