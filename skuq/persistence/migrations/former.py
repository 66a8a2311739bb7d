"""Parts that behave as those of 0.1 and 0.2 did. Only a migration makes them."""

import math

import numpy as np

from skuq._utils.notes import note
from skuq._utils.parts import part
from skuq.committee.crossfit import Committee
from skuq.heldout.accepting import Limits, find_limits
from skuq.heldout.calibration import Answer, Calibration
from skuq.heldout.decisions import Request
from skuq.heldout.sets import LabelSets
from skuq.novelty.score import NoveltyThreshold
from skuq.sample.gaps import Gaps
from skuq.sample.rows import Inputs

FIT_AGAIN = (
    "This model was fitted before skuq 0.3, which finds rows that belong together, answers "
    "without empty cells, and explains its answers. It kept no rows to compare new ones with. "
    "Fit it again to make its rates safer."
)


@part
class FormerCalibration(Calibration):
    """It accepts no row that the model did not accept when it was saved."""

    # (2, any) confidences, and the smallest rate at which the model went down to each.
    earlier_limits: np.ndarray

    def answer(self, committee: Committee, rows: Inputs, request: Request) -> Answer:
        if request.error_rates is not None:
            note(FIT_AGAIN)
        return super().answer(committee, rows, request)

    def _find_limits(self, rates: np.ndarray, highest_novelty: float) -> Limits:
        confidences, smallest_rates = self.earlier_limits
        least = float(confidences[smallest_rates <= rates.max()].min(initial=np.inf))
        return find_limits(self.record, rates, highest_novelty, least)


@part
class MedianGaps(Gaps):
    """An empty cell gets the median, and costs nothing. Its row is not accepted."""

    def complete(self, rows: Inputs) -> tuple[Inputs, np.ndarray]:
        is_empty = np.isnan(rows.numbers)
        numbers, is_filled = np.where(is_empty, self.medians, rows.numbers), is_empty.any(axis=1)
        rows = rows._replace(numbers=numbers, loss=np.zeros(len(numbers)), is_filled=is_filled)
        return rows, np.zeros(len(numbers), dtype=int)


@part
class PooledSets(LabelSets):
    """All classes' rows judge every label."""

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return self.ranks(scores)[0]


@part
class RankThreshold(NoveltyThreshold):
    """It lies on a held-out row's score, and never between two."""

    def at(self, false_alarm_rate: float) -> float:
        rank = math.ceil((len(self.scores) + 1) * (1 - false_alarm_rate) - 1e-9)
        return (
            float(np.sort(self.scores)[rank - 1])
            if rank <= len(self.scores)
            else super().at(false_alarm_rate)
        )
