"""Answer new rows with a committee and its calibration, whatever cells they lack."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from skuq._utils.missing import unless_filled
from skuq._utils.parts import part
from skuq._utils.threads import one_blas_thread
from skuq.committee.crossfit import MODEL, Committee
from skuq.heldout.calibration import Answer
from skuq.heldout.decisions import Request
from skuq.novelty.score import NoveltyThreshold
from skuq.sample.preparation import has_gaps, sample_with_gaps
from skuq.sample.rows import Inputs

# Fitting for a level of empty cells takes far longer than answering a row.
_for_gaps: WeakKeyDictionary[Any, dict[int, "Predictor"]] = WeakKeyDictionary()
_lock = threading.Lock()


class Predictor(NamedTuple):
    """A model of one target. ``refit`` makes one of another sample, without networks."""

    committee: Committee
    calibration: Any
    gaps: Any = None
    refit: Any = None

    def __call__(self, rows: Inputs, request: Request = Request()) -> Any:  # noqa: B008
        """Return an ``Answer`` or a ``RegressionAnswer``."""
        rows, levels = self.complete(rows)
        if not np.any(levels):
            return _finite(self._answer(rows, request))
        parts = [np.flatnonzero(levels == level) for level in np.unique(levels)]
        answers = [self._answer_at(levels[own[0]], rows.take(own), request) for own in parts]
        return _finite(_joined(answers, np.argsort(np.concatenate(parts))))

    def complete(self, rows: Inputs) -> tuple[Inputs, Any]:
        """Return the rows without empty cells, and their levels."""
        if not has_gaps(rows.numbers):
            return rows, 0
        if self.gaps is None:
            raise ValueError("Input X contains NaN, and this model has nothing to fill it with.")
        with one_blas_thread():
            return self.gaps.complete(rows)

    def _answer(self, rows: Inputs, request: Request) -> Any:
        answer = partial(self.calibration.answer, self.committee, request=request)
        found = _joined(self.committee.in_chunks(answer, rows))
        if request.error_rates is None:
            return found
        return found._replace(accept=unless_filled(found.accept, rows.is_filled))

    def _answer_at(self, level: int, rows: Inputs, request: Request) -> Any:
        if level == 0:
            return self._answer(rows, request)
        with _lock:
            if level not in (kept := _for_gaps.setdefault(self.gaps, {})):
                kept[level] = self.refit(sample_with_gaps(self.gaps, level))
        found = kept[level]._answer(rows, request)
        if not request.novelty:
            return found
        # The novelty moves to this model's scale, so that one threshold serves all rows.
        own, other = (
            each.calibration.threshold.at(request.false_alarm_rate) for each in (self, kept[level])
        )
        return found._replace(novelty=found.novelty - other + own)


@part
class JointCalibration:
    """A row is as novel as any target's model finds it, so that needs its own threshold."""

    threshold: NoveltyThreshold


class LabelsAnswer(NamedTuple):
    """What is said of several labels, in a column each. It begins as a classifier's ``Answer``."""

    proba: np.ndarray
    label: np.ndarray
    novelty: Any
    sets: Any
    accept: Any
    of_each: list[Answer]

    def measure(self, name: str) -> np.ndarray:
        """Measure the doubt of all labels together, as if they were independent."""
        if name == "novelty":
            return self.novelty
        values = np.array([each.measure(name) for each in self.of_each])
        return 1 - (1 - values).prod(axis=0) if name == "max_prob" else values.sum(axis=0)


class SeveralTargets(NamedTuple):
    """A predictor for each target. They are asked as one, and answer in a column each."""

    predictors: list[Predictor]
    # Whether they all wrap one model, which then runs once.
    is_joint: bool

    def __call__(self, rows: Inputs, request: Request = Request()) -> Any:  # noqa: B008
        """The request has a row of error rates for each label."""
        if self.is_joint:
            rows = rows._replace(
                given=self.predictors[0].committee.members[MODEL].whole.all_of(rows.given)
            )
        rates = repeat(None) if request.error_rates is None else request.error_rates
        answers = [
            predict(rows, request._replace(error_rates=own))
            for predict, own in zip(self.predictors, rates, strict=False)
        ]
        found = answers[0]._make(
            None if each[0] is None else np.stack(each, 1) for each in zip(*answers, strict=True)
        )
        if request.novelty:
            found = found._replace(novelty=found.novelty.max(axis=1))
        if isinstance(found, Answer):
            return LabelsAnswer(found.proba[..., 1], *found[1:5], answers)
        return found


def _joined(answers: Sequence[Any], order: np.ndarray | slice = slice(None)) -> Any:
    """Put answers for several sets of rows end to end, and then in this order."""
    fields = zip(*answers, strict=True)
    return answers[0]._make(
        None if each[0] is None else np.concatenate(each)[order] for each in fields
    )


def _finite(answer: Any) -> Any:
    """Refuse an answer that has overflowed."""
    for values in answer:
        if values is not None and not np.isfinite(values).all():
            raise ValueError(
                f"The output for row {np.argwhere(~np.isfinite(values))[0, 0]} of X is not finite. "
                "Its values are probably far too large: check their units."
            )
    return answer
