"""What a detector's held-out rows settle: the novelty, its threshold, and the scorecard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from skuq._utils.parts import part
from skuq.committee.crossfit import Committee, Outputs, Recipe
from skuq.heldout.assessment import second_look
from skuq.heldout.decisions import Request
from skuq.novelty.patches import PATCHES, worst_patches
from skuq.novelty.score import Novelty, NoveltyThreshold, fit_novelty
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs

# A row that lacks this share of its columns cannot pass for good, and gets a novelty above any.
_MOST_LOSS, _UNJUDGED = 0.5, 1e3
# A suspect lies this many robust deviations above the median, however few the rows.
_SUSPECT_FROM = 4


class DetectorAnswer(NamedTuple):
    """A detector predicts nothing but the novelty."""

    novelty: np.ndarray

    def measure(self, name: str) -> np.ndarray:
        return self.novelty


@part
class DetectorCalibration:
    novelty: Novelty
    threshold: NoveltyThreshold

    def answer(self, committee: Committee, rows: Inputs, request: Request) -> DetectorAnswer:
        """Answer rows that have no empty cell."""
        signs = committee(rows, False, True).distances
        if PATCHES in self.novelty.names:
            signs[PATCHES] = worst_patches(rows.patches)
        is_unjudged = rows.loss is not None and rows.loss > _MOST_LOSS
        return DetectorAnswer(self.novelty(signs) + _UNJUDGED * is_unjudged)

    def oddest_good_patches(self, threshold: float) -> float:
        """Return the distance from which a photo's worst patches get it flagged on their own."""
        novelty, place = self.novelty, self.novelty.names.index(PATCHES)
        excess = min(threshold / novelty.weights[place], threshold + novelty.handicaps[place])
        return float(np.exp(novelty.centres[place] + excess / novelty.gains[place]))


def calibrate_detector(out_of_fold: Outputs, sample: Sample, recipe: Recipe) -> DetectorCalibration:
    signs, folds = out_of_fold.distances, sample.folds
    novelty = fit_novelty(signs, recipe.signals, len(np.unique(folds.units)))
    return DetectorCalibration(novelty, NoveltyThreshold(novelty(signs), folds.sample_weight()))


@dataclass(frozen=True, repr=False, eq=False)
class DetectorAssessment:
    """What a detector's held-out rows say of it. It prints as a short scorecard.

    Attributes
    ----------
    n_rows, n_independent : int
        The good rows that were learned, and how many they count as once copies and rows that
        belong together count as one.
    false_alarm_rate : float
        The share of good rows that may be flagged.
    suspects : ndarray of int
        The positions of the training rows that stand far out from the others, the oddest first.
    remarks : tuple of str
        What else a reader should know.
    """

    n_rows: int
    n_independent: int
    false_alarm_rate: float
    suspects: np.ndarray
    remarks: tuple[str, ...]

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, names: Sequence[str] | None = None) -> str:
        """Return the scorecard in plain words.

        Parameters
        ----------
        names : sequence of str, default=None
            What to call each training row. By default its position, from 0.

        Returns
        -------
        str
            The scorecard.
        """
        rate, count = self.false_alarm_rate, self.n_independent
        counted = f", which count as {count:,}" if count < self.n_rows else ""
        lines = [
            f"It has learned {self.n_rows:,} good examples{counted}, and is set to flag at most "
            f"{100 * rate:g}% of further good ones."
        ]
        if count < (needed := int(np.ceil(1 / rate - 1 - 1e-9))):
            lines.append(
                f"With fewer than {needed:,}, that limit is a cautious estimate. More good "
                "examples would let it notice smaller faults."
            )
        lines.append("Good examples cannot show how many faults it finds. Try it on known ones.")
        return "\n".join([*lines, *second_look("Examples", self.suspects, names), *self.remarks])


def assess_detector(
    threshold: NoveltyThreshold, novelty: np.ndarray, rate: float, remarks: Any
) -> DetectorAssessment:
    """``novelty`` is that of each row of the user's, or NaN for one that was not learned."""
    scores, count = threshold.scores, round(threshold.sample_weight.sum())
    # A few rows show their spread poorly, and the farthest of many lies further out.
    reach = max(_SUSPECT_FROM, stats.t.isf(0.05 / count, max(count / 2 - 1, 1)))
    spread = stats.median_abs_deviation(scores, scale="normal") or 1
    order = np.argsort(-novelty, kind="stable")
    suspects = order[novelty[order] > np.median(scores) + reach * spread]
    return DetectorAssessment(int(np.isfinite(novelty).sum()), count, rate, suspects, remarks)
