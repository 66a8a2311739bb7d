"""The second step of a fit: members on shared folds.

A *learner* is fitted into a *member*, which scores new rows. It also gives each training row its
*out-of-fold* scores, from a model that never saw that row's fold.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn import get_config
from sklearn.utils import gen_batches

from skuq._utils.parts import part
from skuq._utils.threads import one_blas_thread, side_by_side
from skuq.novelty.distances import OfSomeColumns
from skuq.novelty.patches import PATCHES
from skuq.novelty.score import Signal
from skuq.sample.folds import Folds
from skuq.sample.preparation import Sample, flat
from skuq.sample.rows import Inputs

# The names of the members that others must find, and of the distance in the networks' features.
NETWORKS, PROCESSES, MODEL, FEATURES = "networks", "processes", "model", "features"
# The distance by which a regressor without a variance of its own gets one.
RELEVANT = "relevant"
# From so many reference rows, in all and in each class, a fold's model is much like the whole one.
_ROWS_OF_A_STEADY_COMMITTEE, _ROWS_OF_A_STEADY_CLASS = 400, 40
# The kernels of so many rows stay in the cache. A user's own model gets more at once.
_ROWS_PER_CHUNK, _ROWS_FOR_A_WRAPPED_MODEL, _VALUES_PER_CHUNK = 512, 4096, 2**20

Arrays = dict[str, np.ndarray]
# Rows by the name of the view: "input" as numbers, "given" as they came, and the views' own.
Views = dict[str, Any]
View = Callable[[np.ndarray], Arrays]
Model = Callable[[Any], np.ndarray]


class Output(NamedTuple):
    """What a member says of some rows."""

    # (rows, classes) scores, or a regressor's (rows, outputs).
    scores: np.ndarray
    # The same from each fold's model, if it was asked for.
    by_fold: np.ndarray | None = None
    # How far the rows are from those that it learned, if it can tell.
    distances: Mapping[str, np.ndarray] = {}


class Outputs(NamedTuple):
    """What a committee says of some rows, by the member's or the distance's name."""

    scores: Arrays
    by_fold: Arrays
    distances: Arrays
    # The rows as numbers, and all views of new rows.
    numbers: Any = None
    views: Any = None
    # The class numbers of a trained model that keeps its own labels.
    labels: Any = None


class Member(Protocol):
    """A fitted learner."""

    def output(self, views: Views, by_fold: bool) -> Output: ...


# Takes some training rows of one fold: their views, their positions, and the fold's number.
OutOfFold = Callable[[Views, np.ndarray, int], Output]
# Takes the sample, and the views of its reference rows.
Learner = Callable[[Sample, Views], tuple[Member, OutOfFold]]


@part
class CrossFit:
    """A model for each fold and, for a member, one of all the rows. None stands for that one."""

    view: str
    by_fold: list[Any]
    whole: Any = None

    def output(self, views: Views, by_fold: bool) -> Output:
        rows = views[self.view]
        scores = self.whole(rows)
        if not by_fold:
            return Output(scores)
        if hasattr(self.whole, "together"):
            models = [each or self.whole for each in self.by_fold]
            return Output(scores, self.whole.together(models, rows))
        return Output(scores, np.stack([each(rows) if each else scores for each in self.by_fold]))


@dataclass(frozen=True)
class ClosedForm:
    """A learner whose models ``fit(rows, y, learned)`` makes from one view of the rows.

    That function gets all reference rows, and marks for those that it may learn from. Only scales
    may come from the others. Every class counts alike, whatever its size.
    """

    view: str
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Model]

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        folds, rows = sample.reference_folds, views[self.view]
        every_row = np.ones(len(rows), dtype=bool)

        def fit(learned: np.ndarray) -> Any:
            is_needed = learned is every_row or not learned.all()
            return self.fit(rows, folds.y, learned) if is_needed else None

        subsets = [every_row, *map(folds.learned, range(folds.n_folds))]
        whole, *by_fold = side_by_side(fit, subsets, len(rows))
        return CrossFit(self.view, by_fold, whole), (
            lambda views, _, fold: Output((by_fold[fold] or whole)(views[self.view]))
        )


class Distance(NamedTuple):
    """A distance that ``fit(rows, learned, outside)`` makes from one view of the rows."""

    view: str
    fit: Callable[[np.ndarray, np.ndarray, np.ndarray], Model]

    def __call__(self, folds: Folds, views: Views, is_time: np.ndarray | None = None) -> CrossFit:
        """Being later is not being novel, so a table's distance leaves out its times."""
        kept = None if is_time is None or self.view != "input" else np.flatnonzero(~is_time)
        rows, by_fold = views[self.view] if kept is None else views[self.view][:, kept], []
        for fold in range(folds.n_folds):
            learned, outside = folds.learned(fold), folds.of_row != fold
            # If one unit holds every row, its fold has nothing outside it.
            found = self.fit(rows, learned, outside if outside.any() else learned)
            by_fold.append(found if kept is None else OfSomeColumns(found, kept))
        return CrossFit(self.view, by_fold)


class Recipe(NamedTuple):
    """Who sits on a committee, and what is expected of them. A regressor's first member leads."""

    views: list[View]
    members: dict[str, Learner]
    # A StackingPrior, or a regressor's ForecastPrior.
    prior: Any
    distances: dict[str, Distance]
    # A signal with a member's name is how weakly that member's best class stands out.
    signals: dict[str, Signal]
    # The member that shows what more labels would add.
    probed: str | None = None
    # Whether the one member is the user's model, was trained elsewhere, and keeps its own labels.
    is_wrapper: bool = False
    is_trained: bool = False
    keeps_labels: bool = False
    # Warns of, or refuses, members that are wrong in a way that calibration cannot mend.
    check: "Callable[[Committee, Outputs, Sample], None] | None" = None


@part
class Committee:
    """The fitted views, members and distances."""

    views: list[View]
    members: dict[str, Any]
    distances: dict[str, CrossFit]
    # Whether the whole model may stand for each fold's, and one fold's distance for their mean.
    is_steady: bool = False
    is_wrapper: bool = False
    keeps_labels: bool = False

    def look(self, rows: Inputs) -> Views:
        """Return every view of rows that have no empty cell."""
        views = {} if rows.numbers is None else look(self.views, rows.numbers)
        given = flat(rows.numbers) if rows.given is None else rows.given
        return views | {"given": given, PATCHES: rows.patches}

    def __call__(
        self, rows: Inputs, by_fold: bool, distances: bool, exactly: bool = False
    ) -> Outputs:
        """Return what all members say of some new rows. A distance is the mean of the folds'.

        ``exactly`` says that the differences between the folds are wanted for their own sake.
        """
        views, is_quick = self.look(rows), self.is_steady and not exactly
        found = Outputs({}, {}, {}, rows.numbers, views)
        for name, member in self.members.items():
            is_spared = is_quick and isinstance(member, CrossFit) and member.view != "given"
            scores, of_folds, own = member.output(views, by_fold and not is_spared)
            found.scores[name] = scores
            found.distances.update(own)
            if by_fold:
                found.by_fold[name] = scores[None] if of_folds is None else of_folds
        if rows.numbers is None and distances:
            # Of input that cannot be read as numbers, only the model's output can be unusual.
            views["input"] = found.scores[MODEL]
            found = found._replace(numbers=views["input"])
        for name, each in self.distances.items() if distances else ():
            used = each.by_fold[:1] if self.is_steady else each.by_fold
            found.distances[name] = np.mean([of(views[each.view]) for of in used], axis=0)
        return self.with_labels(found, views["given"])

    def with_labels(self, outputs: Outputs, X: Any) -> Outputs:
        if not self.keeps_labels:
            return outputs
        return outputs._replace(labels=self.members[MODEL].whole.labels(X, outputs.scores[MODEL]))

    def in_chunks(self, task: Callable[[Inputs], Any], rows: Inputs) -> list[Any]:
        """Do a task that asks this committee on each chunk of the rows, in a bounded workspace."""
        found, size = dict[int, Any](), _chunk_size(rows.numbers, self.is_wrapper)

        def work(chunk: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                found[chunk.start] = task(rows if chunk == slice(0, n_rows) else rows.take(chunk))

        chunks = list(gen_batches(n_rows := rows.n_rows, size))
        if self.is_wrapper:
            list(map(work, chunks))
        elif NETWORKS in self.members:
            with one_blas_thread():
                self.members[NETWORKS].work(work, n_rows, size)
        else:
            side_by_side(work, chunks, n_rows)
        return [found[start] for start in sorted(found)]

    def on_all(self, rows: Inputs, by_fold: bool) -> Outputs:
        """Return the outputs and distances of up to a few thousand rows at once."""
        chunks = self.in_chunks(lambda chunk: self(chunk, by_fold, True), rows)
        scores, of_folds, distances = (
            {name: np.concatenate([each[name] for each in parts], axis) for name in parts[0]}
            for parts, axis in zip(zip(*chunks, strict=True), (0, 1, 0), strict=False)
        )
        labels = np.concatenate([each.labels for each in chunks]) if self.keeps_labels else None
        numbers = scores[MODEL] if rows.numbers is None else rows.numbers
        return Outputs(scores, of_folds, distances, numbers, labels=labels)

    def without(self, names: Collection[str]) -> "Committee":
        """Dismiss some members."""
        members = {name: each for name, each in self.members.items() if name not in names}
        return replace(self, members=members)


def look(views: Sequence[View], X: np.ndarray) -> Views:
    found = {"input": X}
    for view in views:
        found |= view(X)
    return found


@one_blas_thread()
def cross_fit(recipe: Recipe, sample: Sample) -> tuple[Committee, Outputs]:
    """Return the committee, and what it says of each training row without that row's fold."""
    X, folds, of_references = sample.X, sample.folds, look(recipe.views, sample.reference_X)
    fitted = {name: learner(sample, of_references) for name, learner in recipe.members.items()}
    if X is None:
        X = fitted[MODEL][1]({}, np.arange(len(folds.y)), 0).scores
        of_references = {"input": X[sample.references]}
    distances = {
        name: each(sample.reference_folds, of_references, sample.is_time)
        for name, each in recipe.distances.items()
    }
    found, scored = Outputs({}, {}, {}, X), X if sample.masked_X is None else sample.masked_X

    def enter(table: Arrays, rows: np.ndarray, by_name: Mapping[str, np.ndarray]) -> None:
        for name, values in by_name.items():
            if name not in table:
                table[name] = np.empty((len(X), *values.shape[1:]))
            table[name][rows] = values

    for fold in np.unique(folds.of_row):
        own = np.flatnonzero(folds.of_row == fold)
        for rows in (own[chunk] for chunk in gen_batches(len(own), _chunk_size(X, False))):
            views = look(recipe.views, scored[rows])
            for name, each in distances.items():
                enter(found.distances, rows, {name: each.by_fold[fold](views[each.view])})
            for name, (_, out_of_fold) in fitted.items():
                output = out_of_fold(views, rows, fold)
                enter(found.scores, rows, {name: output.scores})
                enter(found.distances, rows, output.distances)

    counts = np.bincount(sample.reference_folds.y, sample.reference_folds.sample_weight())
    is_steady = (
        counts.sum() >= _ROWS_OF_A_STEADY_COMMITTEE and counts.min() >= _ROWS_OF_A_STEADY_CLASS
    )
    members = {name: member for name, (member, _) in fitted.items()}
    committee = Committee(
        recipe.views, members, distances, bool(is_steady), recipe.is_wrapper, recipe.keeps_labels
    )
    if recipe.check:
        recipe.check(committee, found, sample)
    return committee, committee.with_labels(found, sample.given_X)


def _chunk_size(X: np.ndarray | None, is_wrapper: bool) -> int:
    most = _ROWS_FOR_A_WRAPPED_MODEL if is_wrapper else _ROWS_PER_CHUNK
    allowed = min(_VALUES_PER_CHUNK, get_config()["working_memory"] * 2**20 // 8)
    return most if X is None else int(np.clip(allowed // X[0].size, 1, most))
