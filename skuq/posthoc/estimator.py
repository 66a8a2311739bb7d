"""What the two post-hoc estimators share: copies, folds, and distances between inputs."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, column_or_1d, gen_batches, get_tags, indexable
from sklearn.utils.validation import validate_data

from skuq._utils.constraints import check_argument
from skuq._utils.missing import check_labels
from skuq._utils.sklearn_private import Interval, take_rows
from skuq.base.measures import MeasuresMixin
from skuq.heldout.copies import Distinct, drop_copies
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays
from skuq.lowshot.committee import Seat, fit_committee
from skuq.posthoc import outputs
from skuq.posthoc.places import Places, fit_places, row_keys

_ROWS_PER_CHUNK = 1024
# A larger value's squared distance could overflow, and its row would go unflagged.
_LARGEST_VALUE = 1e100


class PostHocEstimator(MeasuresMixin, MetaEstimatorMixin, BaseEstimator):
    """Base of the estimators that add decisions to another model."""

    estimator: Any
    cv: int
    places_: Places | None
    judgement_: Any
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __sklearn_is_fitted__(self) -> bool:
        return "judgement_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator) and not outputs.is_network(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _start_fit(self, X: Any, y: ArrayLike) -> tuple[Any, np.ndarray]:
        if self.__sklearn_is_fitted__():
            del self.judgement_
        check_argument(
            type(self).__name__, "cv", self.cv, Interval(Integral, 2, None, closed="left")
        )
        validate_data(self, X, y, skip_check_array=True)
        check_labels(y)
        X, targets = indexable(X, column_or_1d(y, warn=True))
        if len(targets) < 2:
            raise ValueError(f"Found {len(targets)} sample(s), and at least 2 are needed.")
        return X, targets

    def _distinct_rows(
        self, X: Any, y: np.ndarray, groups: ArrayLike | None
    ) -> tuple[Any, np.ndarray, Distinct]:
        """Return X without its copies, the same as rows of numbers, and what became of each row."""
        self.places_, places = fit_places(X)
        if places is None:
            places = np.arange(len(y))[:, None] + 0.5
        distinct = drop_copies(places, y, groups, row_keys(X))
        return take_rows(X, distinct.rows), places[distinct.rows], distinct

    def _fit_copies(
        self, X: Any, y: np.ndarray, folds: Folds, run: Callable[[Any, Any], np.ndarray]
    ) -> tuple[Any, list[Any], np.ndarray]:
        """Return a model of all the rows, one for each fold, and each row's held-out output."""
        if self.__sklearn_tags__().input_tags.pairwise:
            raise ValueError("A precomputed kernel cannot be split into folds by its rows.")

        def fitted(is_learned: np.ndarray) -> Any:
            rows = np.flatnonzero(is_learned)
            return outputs.fit_copy(self.estimator, take_rows(X, rows), y[rows], folds.units[rows])

        whole, by_fold, found = fitted(np.ones(len(y), dtype=bool)), [], []
        for fold in range(folds.n_folds):
            learned, own = folds.learned(fold), np.flatnonzero(folds.of_row == fold)
            by_fold.append(whole if learned.all() else fitted(learned))
            if len(own):
                found.append(run(by_fold[-1], take_rows(X, own)))
        by_row = np.argsort(np.argsort(folds.of_row, kind="stable"))
        return whole, by_fold, np.concatenate(found)[by_row]

    def _fit_distances(
        self, places: np.ndarray, folds: Folds, references: np.ndarray, seats: Mapping[str, Seat]
    ) -> Arrays:
        """Return each training row's distances from the rows outside its fold."""
        self.n_folds_ = folds.n_folds
        self.committee_ = fit_committee(places[references], folds.take(references), [], {}, seats)
        return self.committee_.held_out(places, folds, _ROWS_PER_CHUNK)[1]

    def _distances(self, places: np.ndarray) -> list[Arrays]:
        """Return new rows' distances, for each fold."""
        if len(too_large := np.flatnonzero(np.abs(places).max(axis=1) > _LARGEST_VALUE)):
            raise ValueError(
                f"Row {too_large[0]} of X holds a value above {_LARGEST_VALUE:g}. Check its units."
            )
        chunks = [{"input": places[rows]} for rows in gen_batches(len(places), _ROWS_PER_CHUNK)]
        by_fold = []
        for fold in range(self.n_folds_):
            found = [self.committee_.fold_distances(seen, fold) for seen in chunks]
            by_fold.append({name: np.hstack([each[name] for each in found]) for name in found[0]})
        return by_fold
