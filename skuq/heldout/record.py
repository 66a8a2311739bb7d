"""What a classifier keeps of its out-of-fold predictions."""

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
    sample_weight: np.ndarray

    def expected_recall(self, n_classes: int) -> np.ndarray:
        """Return the share of each class's cases that is recognised, by the probabilities."""
        found = np.bincount(self.predicted, self.sample_weight * self.confidence, n_classes)
        missed = (self.sample_weight[:, None] * self.rival_proba).ravel()
        return found / (found + np.bincount(self.rivals.ravel(), missed, n_classes)).clip(1e-12)


@part
class Record:
    """The training rows' labels, and the predictions of models that never saw those rows."""

    labels: np.ndarray
    held_out: Predictions
    # How much a row counts within its class. It is zero where the row could not be held out.
    weight_in_class: np.ndarray
    # The classes' shares of new rows.
    shares: np.ndarray
    # Whether the predictions are from models of fewer rows than the one in use.
    is_cross_fitted: bool = True
    # What the model says of the pool.
    pool: Predictions | None = None
    # The share of the errors that twice the labels would remove, where more could be learned.
    share_to_gain: float | None = None

    @property
    def novelty(self) -> np.ndarray:
        return self.held_out.novelty

    @property
    def proba(self) -> np.ndarray:
        """(rows, classes). The classes that are not kept divide the rest evenly."""
        held, n_classes = self.held_out, len(self.shares)
        rest = (1 - held.confidence - held.rival_proba.sum(axis=1)).clip(0)
        proba = np.outer(rest / max(1, n_classes - 1 - held.rivals.shape[1]), np.ones(n_classes))
        np.put_along_axis(proba, held.rivals, held.rival_proba, axis=1)
        proba[np.arange(len(proba)), held.predicted] = held.confidence
        return proba

    @property
    def is_wrong(self) -> np.ndarray:
        return self.held_out.predicted != self.labels


def keep_predictions(
    proba: np.ndarray,
    predicted: np.ndarray,
    shares: np.ndarray,
    novelty: np.ndarray,
    sample_weight: np.ndarray,
) -> Predictions:
    """Sum up (rows, classes) probabilities."""
    rows, support = np.arange(len(proba)), proba / shares
    support[rows, predicted] = -1
    n_rivals = min(_MOST_RIVALS, len(shares) - 1)
    rivals = np.argpartition(-support, n_rivals, axis=1)[:, :n_rivals].copy()
    rival_proba = np.take_along_axis(proba, rivals, axis=1)
    return Predictions(
        predicted, proba[rows, predicted], rivals, rival_proba, novelty, sample_weight
    )


def class_counts(y: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Count each class's rows. One that a trained model knows, and y lacks, gets half a row."""
    return np.bincount(y, weights, n_classes).clip(0.5)


def effective(sample_weight: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Weigh rows by how common their like will be; uneven weights leave fewer effective rows."""
    weighted = sample_weight * importance
    return weighted * weighted.sum() / (weighted @ importance) if weighted.any() else weighted
