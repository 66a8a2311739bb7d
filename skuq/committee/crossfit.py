"""Members on shared folds.

A *seat* is fitted into a *member*, which has an opinion on new rows. It also gives each training
row the opinion of a model that never saw that row's fold.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.utils import gen_batches

from skuq._utils.parts import part
from skuq.committee.pool import Pool
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays, Opinions

# Beyond this, the closed-form members and the distances use a subset, so that time grows linearly.
MOST_REFERENCE_ROWS = 1000
# More classes do without kernels, and each keeps as many reference rows as one of these does.
MOST_CLASSES_FOR_KERNELS = 200
# From so many reference rows, in all and in each class, a fold's model is much like the whole one.
_ROWS_OF_A_STEADY_COMMITTEE, _ROWS_OF_A_STEADY_CLASS = 400, 40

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
    # The positions of the reference rows, and those rows of X.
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
        from skuq.training.threads import side_by_side  # A post-hoc estimator needs no torch.

        folds, rows = training.folds.take(training.references), seen[self.view]
        every_row = np.ones(len(rows), dtype=bool)

        def fit(learned: np.ndarray) -> Any:
            is_needed = learned is every_row or not learned.all()
            return self.fit(rows, folds.y, learned) if is_needed else None

        subsets = [every_row, *map(folds.learned, range(folds.n_folds))]
        whole, *by_fold = side_by_side(fit, subsets, len(rows))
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
    # Whether the whole model may stand for each fold's, and one fold's distance for their mean.
    is_steady: bool = False

    def consult(
        self, seen: Seen, by_fold: bool, with_distances: bool, parts: bool = False
    ) -> Opinions:
        """Return what all members say of new rows. A distance is the mean of the folds'.

        ``parts`` says that the differences between the folds are wanted for their own sake.
        """
        found, is_quick = Opinions({}, {}, {}), self.is_steady and not parts
        for name, member in self.members.items():
            is_spared = is_quick and isinstance(member, CrossFit) and member.view != "given"
            scores, of_folds, distances = member.opinion(seen, by_fold and not is_spared)
            found.scores[name] = scores
            if by_fold:
                found.by_fold[name] = scores[None] if of_folds is None else of_folds
            found.distances.update(distances)
        for name, each in self.distances.items() if with_distances else ():
            used = each.by_fold[:1] if self.is_steady else each.by_fold
            found.distances[name] = np.mean([of(seen[each.view]) for of in used], axis=0)
        return found

    def without(self, names: Collection[str]) -> "Committee":
        """Dismiss some members."""
        members = {name: each for name, each in self.members.items() if name not in names}
        return replace(self, members=members)


def choose_references(folds: Folds, rng: np.random.RandomState) -> np.ndarray:
    growth = max(1, (folds.y.max() + 1) / MOST_CLASSES_FOR_KERNELS)
    return folds.spread_subset(int(growth * MOST_REFERENCE_ROWS), rng)


def is_steady(folds: Folds) -> bool:
    counts = np.bincount(folds.y, folds.evidence())
    return bool(
        counts.sum() >= _ROWS_OF_A_STEADY_COMMITTEE and counts.min() >= _ROWS_OF_A_STEADY_CLASS
    )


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
    return Committee(list(views), members, distances, is_steady(folds.take(references))), found
