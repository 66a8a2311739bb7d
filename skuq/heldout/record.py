"""What a classifier keeps of its out-of-fold predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skuq._utils.parts import part

# Keeping every class's probability would make a model grow with the square of its classes.
_MOST_RIVALS = 10
_NOTABLE_SHARE = 0.05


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

    def followed_by(self, other: "Predictions") -> "Predictions":
        return Predictions(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def proba(self, n_classes: int) -> np.ndarray:
        """(rows, classes). The classes that are not kept divide the rest evenly."""
        rest = (1 - self.confidence - self.rival_proba.sum(axis=1)).clip(0)
        proba = np.outer(rest / max(1, n_classes - 1 - self.rivals.shape[1]), np.ones(n_classes))
        np.put_along_axis(proba, self.rivals, self.rival_proba, axis=1)
        proba[np.arange(len(proba)), self.predicted] = self.confidence
        return proba

    def expected_recall(self, n_classes: int) -> np.ndarray:
        """Return the share of each class's cases that is recognised, by the probabilities."""
        found = np.bincount(self.predicted, self.sample_weight * self.confidence, n_classes)
        missed = (self.sample_weight[:, None] * self.rival_proba).ravel()
        return found / (found + np.bincount(self.rivals.ravel(), missed, n_classes)).clip(1e-12)


@part
class Unexplained:
    """What the labels do not explain of the pool. It counts against the model's claims."""

    # How many held-out rows each of its rows stands for, of those too unclear to be labelled.
    skipped: np.ndarray
    # The share of the file that is like no labelled row, and may be of a class of its own.
    uncovered: float
    # Whether it seems to come from another source than the labelled rows.
    is_elsewhere: bool

    def remarks(self, n_held_out: float) -> Iterator[str]:
        if (
            share := self.skipped.sum() / (self.skipped.sum() + n_held_out + 1e-9)
        ) > _NOTABLE_SHARE:
            yield (
                f"The labels seem to leave out the least clear rows, about {share:.0%} of all. "
                "Those count as guesses in these figures."
            )
        if self.uncovered:
            yield (
                f"About {self.uncovered:.0%} of the rows form a group with hardly any label, which "
                "may be a class of its own. They count as mistakes. Label some suggested rows."
            )
        if self.is_elsewhere:
            yield (
                "The rows without a label seem to come from another source than the labelled "
                "ones, so they do not raise these figures. Label some of them, or leave them out."
            )


class Tested(NamedTuple):
    """Rows whose outcome is known, and how much each counts as right and as wrong."""

    confidence: np.ndarray
    novelty: np.ndarray
    right: np.ndarray
    wrong: np.ndarray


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
    # What is said of the whole file, if it has a pool: of that, and then of the held-out rows.
    population: Predictions | None = None
    # The share of the errors that twice the labels would remove, where more could be learned.
    share_to_gain: float | None = None
    unexplained: Unexplained | None = None

    @property
    def uncovered(self) -> float:
        return self.unexplained.uncovered if self.unexplained else 0

    @property
    def tested(self) -> "Tested":
        """The held-out rows, and the skipped ones. Of those, only a guess's share is right."""
        held, is_wrong = self.held_out, self.is_wrong
        found = Tested(
            held.confidence,
            held.novelty,
            held.sample_weight * ~is_wrong,
            held.sample_weight * is_wrong,
        )
        if self.population is None or self.unexplained is None:
            return found
        weights = self.unexplained.skipped
        pool, lucky = slice(len(weights)), weights / len(self.shares)
        skipped = (
            self.population.confidence[pool],
            self.population.novelty[pool],
            lucky,
            weights - lucky,
        )
        return Tested(*map(np.concatenate, zip(found, skipped, strict=True)))

    @property
    def novelty(self) -> np.ndarray:
        return self.held_out.novelty

    @property
    def proba(self) -> np.ndarray:
        return self.held_out.proba(len(self.shares))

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
