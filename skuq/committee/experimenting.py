"""A regressor's choice of the rows to label next: to learn most, or to find the best targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skuq._utils.blas import one_blas_thread
from skuq._utils.constraints import COUNT, check_argument
from skuq._utils.names import listed
from skuq.committee.estimator import Request
from skuq.committee.experiments import Outlook, pick_experiments
from skuq.committee.inputs import Inputs, are_new
from skuq.heldout.suggesting import CANDIDATES_PER_PICK, spread_picks

_SIGNS = {"max": 1, "min": -1}


class Experimenting:
    """A base of the committee regressors."""

    def suggest_labels(self: Any, X_pool: ArrayLike, n: int, goal: Any = None) -> np.ndarray:
        """Choose the rows whose targets would teach the model most, or the next experiments.

        Before ``fit``, it chooses rows that cover the pool, whatever the goal.

        Parameters
        ----------
        X_pool : array-like
            Unlabelled rows like those given to ``fit``.
        n : int
            How many to choose. Copies of a row, and rows that the model has learned, are never
            chosen, so a small pool may give fewer.
        goal : {"max", "min"}, dict or list, default=None
            Choose the rows that promise most to beat the highest or the lowest target so far. Of
            several targets, each counts alike, in its own deviations. A dict by the targets' names
            gives each its own goal and ignores the rest; a list does so by position, with None to
            ignore one. By default, the model learns most about all of them.

        Returns
        -------
        ndarray of int
            Positions in ``X_pool``, the best first.
        """
        check_argument("suggest_labels", "n", n, COUNT)
        _check_goal(goal)
        if not self.__sklearn_is_fitted__():
            return super().suggest_labels(X_pool, n)  # type: ignore[misc]
        if goal is not None and self.is_outdated_:
            raise ValueError("goal needs a model that was fitted by skuq 0.3. Fit it again.")
        signs = _signs(goal, getattr(self, "target_names_", None))
        wanted = np.flatnonzero(signs)
        models = [getattr(self, "estimators_", [self])[each] for each in wanted]
        inputs = self._read_for_each(X_pool, models, True)
        digests = models[0]._digests(X_pool, inputs[0])
        rows = np.flatnonzero(are_new(digests, [each.digests_ for each in models]))
        if not len(rows):
            return rows
        if len(rows) < digests.shape[1]:
            inputs = [each.take(rows) for each in inputs]
        if goal is None:
            return rows[_most_telling(models, inputs, n)]
        known = self.targets_[:, wanted] if len(signs) > 1 else self.tried_.y[:, None]
        with one_blas_thread():
            outlooks = [
                Outlook(model.tried_, model._as_tried(each), sign)
                for model, each, sign in zip(models, inputs, signs[wanted], strict=True)
            ]
            return rows[pick_experiments(outlooks, known, n)]


def _most_telling(models: Sequence[Any], inputs: Sequence[Inputs], n: int) -> np.ndarray:
    """Pick doubtful rows that are unlike each other."""
    doubt = np.zeros(len(inputs[0].numbers))
    for model, each in zip(models, inputs, strict=True):
        epistemic = model._answer_inputs(each, Request(parts=True)).epistemic
        doubt += np.square(epistemic / (model.judgement_.target_spread or 1))
    doubtful = np.argsort(-doubt, kind="stable")[: CANDIDATES_PER_PICK * n]
    if len(doubtful) <= n:
        return doubtful
    positions = [
        model._positions(model._look(each, doubtful))
        for model, each in zip(models, inputs, strict=True)
    ]
    return doubtful[spread_picks(np.hstack(positions), n)]


def _check_goal(goal: Any) -> None:
    goals = goal.values() if isinstance(goal, Mapping) else goal
    goals = list(goals) if isinstance(goal, Mapping | list | tuple) else [goal]
    are_known = all(each is None or (isinstance(each, str) and each in _SIGNS) for each in goals)
    if goal is not None and not (are_known and any(goals)):
        raise ValueError(
            f'goal must be None, "max" or "min", or a dict or a list of those by target. '
            f"Got {goal!r}."
        )


def _signs(goal: Any, names: list[str] | None) -> np.ndarray:
    """Return for each target 1 to seek high values, -1 for low ones, and 0 to ignore it."""
    count = len(names) if names else 1
    if goal is None:
        return np.ones(count, dtype=int)
    if isinstance(goal, Mapping) and names:
        by_name = {str(name): each for name, each in goal.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(f"goal names {listed(unknown)}, but the targets are {listed(names)}.")
        goal = [by_name.get(name) for name in names]
    elif isinstance(goal, Mapping):
        goal = list(goal.values())
    elif isinstance(goal, str):
        goal = [goal] * count
    if len(goal) != count:
        raise ValueError(f"goal has {len(goal)} entries, but the model has {count} target(s).")
    return np.array([_SIGNS.get(each, 0) for each in goal])
