"""Which predictions can go through unseen, at a stated rate of errors among them."""

import math

import numpy as np
from scipy.special import betainc

from skuq._utils.parts import part

_LEVEL_OF_THE_BOUND = 0.8
# The probabilities are themselves uncertain, so they may expect only this share of the rate.
_SHARE_OF_THE_RATE = 0.7


@part
class Record:
    """Each row's label and held-out prediction, and how much it counts in all and in its class."""

    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    evidence: np.ndarray
    evidence_in_class: np.ndarray
    # Whether the predictions are from models of fewer rows than the one in use.
    is_cross_fitted: bool = True

    def lowest_confidence(self, error_rate: float, is_familiar: np.ndarray) -> float:
        """Return the confidence down to which rows can be accepted; infinity if there is none.

        Among the held-out rows that are as sure, the Clopper-Pearson bound of the errors and the
        share of errors that the probabilities expect are both well within the rate.
        """
        rows = np.flatnonzero((self.evidence > 0) & is_familiar)
        rows = rows[np.argsort(-self.confidence[rows], kind="stable")]
        weights, confidence = self.evidence[rows], self.confidence[rows]
        counts = weights.cumsum()
        errors = (weights * (self.predicted != self.labels)[rows]).cumsum()
        chance_within = betainc(errors + 1, (counts - errors).clip(1e-9), error_rate)
        expected = (weights * (1 - confidence)).cumsum() / counts / _SHARE_OF_THE_RATE
        # Equally sure rows are accepted together, so only the last of them can be the limit.
        is_last = np.diff(confidence, append=-1) < 0
        passes = (chance_within >= _LEVEL_OF_THE_BOUND) & (expected <= error_rate) & is_last
        return float(confidence[passes][-1]) if passes.any() else math.inf

    def why_none_is_accepted(self, error_rate: float) -> str:
        """Say how many labelled rows it would take."""
        needed = math.ceil(math.log(1 - _LEVEL_OF_THE_BOUND) / math.log(1 - error_rate))
        count = round(float(self.evidence.sum()))
        found = (
            f"there are only {count}"
            if count < needed
            else f"the model is not that good on the {count} that it has"
        )
        return (
            f"No row is accepted: an error rate of {100 * error_rate:g}% takes at least {needed} "
            f"labelled rows that are surely and rightly predicted when held out, and {found}."
        )
