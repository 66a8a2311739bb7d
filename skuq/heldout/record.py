"""What a classifier keeps of its held-out predictions."""

import numpy as np

from skuq._utils.parts import part

# Keeping every class's probability would make a model grow with the square of its classes.
_MOST_RIVALS = 10


@part
class Predictions:
    """What was said of some rows, and how much each of them counts."""

    predicted: np.ndarray
    confidence: np.ndarray
    # (rows, a few): the other classes that a row speaks for most, and their probabilities.
    rivals: np.ndarray
    rival_proba: np.ndarray
    novelty: np.ndarray
    evidence: np.ndarray

    def expected_recall(self, n_classes: int) -> np.ndarray:
        """Return the share of each class's cases that is recognised, by the probabilities."""
        found = np.bincount(self.predicted, self.evidence * self.confidence, n_classes)
        missed = (self.evidence[:, None] * self.rival_proba).ravel()
        return found / (found + np.bincount(self.rivals.ravel(), missed, n_classes)).clip(1e-12)


@part
class Record:
    """The training rows' labels, and the predictions of models that never saw those rows."""

    labels: np.ndarray
    held_out: Predictions
    # How much a row counts within its class. It is zero where the row could not be held out.
    evidence_in_class: np.ndarray
    # The classes' shares of new rows.
    shares: np.ndarray
    # Whether the predictions are from models of fewer rows than the one in use.
    is_cross_fitted: bool = True
    # Of a model from an older file, which must accept no row that it did not accept then:
    # (2, any) confidences, and the smallest rate at which it went down to each.
    earlier_limits: np.ndarray | None = None
    # What the model says of the pool.
    pool: Predictions | None = None
    # The share of the errors that twice the labels would remove, where more could be learned.
    share_to_gain: float | None = None

    def least_confidence(self, rate: float) -> float:
        if self.earlier_limits is None:
            return 0
        confidences, rates = self.earlier_limits
        return float(confidences[rates <= rate].min(initial=np.inf))

    @property
    def is_wrong(self) -> np.ndarray:
        return self.held_out.predicted != self.labels


def keep_predictions(
    proba: np.ndarray,
    predicted: np.ndarray,
    shares: np.ndarray,
    novelty: np.ndarray,
    evidence: np.ndarray,
) -> Predictions:
    """Sum up (rows, classes) probabilities."""
    rows, support = np.arange(len(proba)), proba / shares
    support[rows, predicted] = -1
    n_rivals = min(_MOST_RIVALS, len(shares) - 1)
    rivals = np.argpartition(-support, n_rivals, axis=1)[:, :n_rivals].copy()
    rival_proba = np.take_along_axis(proba, rivals, axis=1)
    return Predictions(predicted, proba[rows, predicted], rivals, rival_proba, novelty, evidence)
