"""The closed-form side of the committee: views of the rows, members, and distances."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skuq._utils.parts import part
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays
from skuq.lowshot.distances import Distance
from skuq.lowshot.members import Member

# Beyond this, all but the networks' training works on a subset, so that time grows linearly.
MOST_REFERENCE_ROWS = 1000

View = Callable[[np.ndarray], Arrays]


class Seat(NamedTuple):
    """The view that a member or a distance looks at, and the function that fits it."""

    view: str
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Member | Distance]


@part
class CrossFit:
    """One model for each fold and, for a member, one of all the rows."""

    view: str
    by_fold: list[Member | Distance]
    whole: Member | Distance | None = None


@part
class Committee:
    """All that needs no gradient descent."""

    views: list[View]
    members: dict[str, CrossFit]
    distances: dict[str, CrossFit]

    def look(self, X: np.ndarray) -> Arrays:
        """Return every view of the rows."""
        return _look(self.views, X)

    def scores(self, seen: Arrays) -> Arrays:
        """Return each member's (rows, classes) scores, from its model of all the rows."""
        return {
            name: each.whole(seen[each.view]) for name, each in self.members.items() if each.whole
        }

    def fold_scores(self, seen: Arrays, fold: int) -> Arrays:
        """Return each member's scores, from one fold's model."""
        return _run(self.members, seen, fold)

    def fold_distances(self, seen: Arrays, fold: int) -> Arrays:
        """Return each distance from one fold's rows."""
        return _run(self.distances, seen, fold)

    def held_out(self, X: np.ndarray, folds: Folds, chunk_size: int) -> tuple[Arrays, Arrays]:
        """Return every training row's scores and distances under its own fold's models."""
        scores = {name: np.empty((len(X), folds.y.max() + 1)) for name in self.members}
        distances = {name: np.empty(len(X)) for name in self.distances}
        for fold in range(folds.n_folds):
            own = np.flatnonzero(folds.of_row == fold)
            for start in range(0, len(own), chunk_size):
                rows = own[start : start + chunk_size]
                seen = self.look(X[rows])
                for name, values in self.fold_scores(seen, fold).items():
                    scores[name][rows] = values
                for name, values in self.fold_distances(seen, fold).items():
                    distances[name][rows] = values
        return scores, distances


def _look(views: Sequence[View], X: np.ndarray) -> Arrays:
    seen = {"input": X}
    for view in views:
        seen |= view(X)
    return seen


def _run(models: Mapping[str, CrossFit], seen: Arrays, fold: int) -> Arrays:
    return {name: each.by_fold[fold](seen[each.view]) for name, each in models.items()}


def fit_committee(
    X: np.ndarray,
    folds: Folds,
    views: Sequence[View],
    members: Mapping[str, Seat],
    distances: Mapping[str, Seat],
) -> Committee:
    """Fit every seat on every fold of the reference rows."""
    seen, every_row = _look(views, X), np.ones(len(X), dtype=bool)
    learned = [folds.learned(fold) for fold in range(folds.n_folds)]

    def fit_member(seat: Seat) -> CrossFit:
        whole = seat.fit(seen[seat.view], folds.y, every_row)
        by_fold = [
            whole if rows.all() else seat.fit(seen[seat.view], folds.y, rows) for rows in learned
        ]
        return CrossFit(seat.view, by_fold, whole)

    def fit_distance(seat: Seat) -> CrossFit:
        outside = [folds.of_row != fold for fold in range(folds.n_folds)]
        pairs = zip(learned, outside, strict=True)
        # If one unit holds every row, its fold has nothing outside it.
        by_fold = [
            seat.fit(seen[seat.view], own, rest if rest.any() else own) for own, rest in pairs
        ]
        return CrossFit(seat.view, by_fold)

    return Committee(
        list(views),
        {name: fit_member(seat) for name, seat in members.items()},
        {name: fit_distance(seat) for name, seat in distances.items()},
    )
