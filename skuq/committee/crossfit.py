"""Members on shared folds.

A *seat* is fitted into a *member*, which has an opinion on new rows. It also gives each training
row the opinion of a model that never saw that row's fold.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.utils import gen_batches

from skuq._utils.parts import part
from skuq.committee.pool import Pool
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays, Opinions

# Beyond this, the closed-form members and the distances use a subset, so that time grows linearly.
MOST_REFERENCE_ROWS = 1000

# Rows by the name of the view: "input" as numbers, "given" as they came, and the views' own.
Seen = dict[str, Any]
View = Callable[[np.ndarray], Arrays]
Model = Callable[[Any], np.ndarray]


class Training(NamedTuple):
    """The labelled rows, without their copies."""

    # A table without empty or wild cells, or images; and class numbers, or targets.
    X: np.ndarray
    y: np.ndarray
    # The same as the user gave them, for the user's own models.
    given_X: Any
    given_y: np.ndarray
    folds: Folds
    # The positions of at most MOST_REFERENCE_ROWS rows, and those rows of X.
    references: np.ndarray
    reference_X: np.ndarray
    seed: int
    rng: np.random.RandomState
    pool: Pool | None = None


class Opinion(NamedTuple):
    """What a member says of some rows."""

    # (rows, classes) scores, or a regressor's (rows, outputs).
    scores: np.ndarray
    # The same from each fold's model, if it was asked for.
    by_fold: np.ndarray | None = None
    # How far the rows are from those that it learned, if it can tell.
    distances: Mapping[str, np.ndarray] = {}


class Member(Protocol):
    """A fitted seat."""

    def opinion(self, seen: Seen, by_fold: bool) -> Opinion: ...


# Takes some training rows of one fold: their views, their positions, and the fold's number.
HeldOut = Callable[[Seen, np.ndarray, int], Opinion]
# Takes the training rows, and the views of the reference rows among them.
Seat = Callable[[Training, Seen], tuple[Member, HeldOut]]


@part
class CrossFit:
    """A model for each fold and, for a member, one of all the rows. None stands for that one."""

    view: str
    by_fold: list[Any]
    whole: Any = None

    def opinion(self, seen: Seen, by_fold: bool) -> Opinion:
        rows = seen[self.view]
        scores = self.whole(rows)
        if not by_fold:
            return Opinion(scores)
        return Opinion(scores, np.stack([each(rows) if each else scores for each in self.by_fold]))


@dataclass(frozen=True)
class ClosedForm:
    """The seat of a model that ``fit(rows, y, learned)`` makes from one view of the rows."""

    view: str
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Model]

    def __call__(self, training: Training, seen: Seen) -> tuple[Member, HeldOut]:
        folds, rows = training.folds.take(training.references), seen[self.view]
        whole = self.fit(rows, folds.y, np.ones(len(rows), dtype=bool))
        by_fold = [
            None if learned.all() else self.fit(rows, folds.y, learned)
            for learned in map(folds.learned, range(folds.n_folds))
        ]
        return CrossFit(self.view, by_fold, whole), (
            lambda seen, _, fold: Opinion((by_fold[fold] or whole)(seen[self.view]))
        )


class DistanceSeat(NamedTuple):
    """A distance that ``fit(rows, learned, outside)`` makes from one view of the rows."""

    view: str
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Model]

    def __call__(self, folds: Folds, seen: Seen) -> CrossFit:
        by_fold = []
        for fold in range(folds.n_folds):
            learned, outside = folds.learned(fold), folds.of_row != fold
            # If one unit holds every row, its fold has nothing outside it.
            by_fold.append(
                self.fit(seen[self.view], learned, outside if outside.any() else learned)
            )
        return CrossFit(self.view, by_fold)


@part
class Committee:
    """The fitted views, members and distances."""

    views: list[View]
    members: dict[str, Member]
    distances: dict[str, CrossFit]

    def consult(self, seen: Seen, by_fold: bool, with_distances: bool) -> Opinions:
        """Return what all members say of new rows. A distance is the mean of the folds'."""
        found = Opinions({}, {}, {})
        for name, member in self.members.items():
            found.scores[name], of_folds, distances = member.opinion(seen, by_fold)
            found.by_fold.update({} if of_folds is None else {name: of_folds})
            found.distances.update(distances)
        for name, each in self.distances.items() if with_distances else ():
            measured = [distance(seen[each.view]) for distance in each.by_fold]
            found.distances[name] = np.mean(measured, axis=0)
        return found

    def without(self, names: Collection[str]) -> "Committee":
        """Dismiss some members."""
        members = {name: each for name, each in self.members.items() if name not in names}
        return Committee(self.views, members, self.distances)


def look(views: Sequence[View], X: np.ndarray) -> Seen:
    """Return every view of the rows."""
    seen = {"input": X}
    for view in views:
        seen |= view(X)
    return seen


def cross_fit(
    training: Training,
    views: Sequence[View],
    seats: Mapping[str, Seat],
    distance_seats: Mapping[str, DistanceSeat],
    chunk_size: int,
) -> tuple[Committee, Opinions]:
    """Return the committee, and what it says of each training row without that row's fold."""
    folds, references = training.folds, training.references
    of_references = look(views, training.reference_X)
    seated = {name: seat(training, of_references) for name, seat in seats.items()}
    distances = {
        name: each(folds.take(references), of_references) for name, each in distance_seats.items()
    }
    found = Opinions({}, {}, {})

    def enter(table: Arrays, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        if name not in table:
            table[name] = np.empty((len(folds.y), *values.shape[1:]))
        table[name][rows] = values

    for fold in np.unique(folds.of_row):
        own = np.flatnonzero(folds.of_row == fold)
        for rows in (own[chunk] for chunk in gen_batches(len(own), chunk_size)):
            seen = look(views, training.X[rows])
            measured = {
                name: each.by_fold[fold](seen[each.view]) for name, each in distances.items()
            }
            for name, (_, held_out) in seated.items():
                opinion = held_out(seen, rows, fold)
                enter(found.scores, name, rows, opinion.scores)
                measured |= opinion.distances
            for name, values in measured.items():
                enter(found.distances, name, rows, values)
    members = {name: member for name, (member, _) in seated.items()}
    return Committee(list(views), members, distances), found
