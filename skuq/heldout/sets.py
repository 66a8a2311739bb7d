"""Cross-conformal label sets that cover each class."""

import numpy as np

from skuq._utils.parts import part

# A class's own rows judge a label, until it scores worse than all but this many of them.
_FEWEST_OWN_ROWS_BELOW = 2
# Further out, classes of up to this many times or this fraction of its size lend their rows.
_SIMILAR_SIZE = 1.25
# Scores and p-values this close are equal, whatever the rounding.
_TIE = 1e-10


@part
class LabelSets:
    """The held-out rows' scores for their own labels. A higher score is more plausible."""

    scores: np.ndarray
    folds: np.ndarray
    labels: np.ndarray
    sample_weight: np.ndarray
    # Each class's held-out weight. With none, a class is in every set.
    sizes: np.ndarray

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Return each label's plausibility, given (folds, rows, classes) scores of new rows."""
        (pooled, own), resolution = self.ranks(scores), _FEWEST_OWN_ROWS_BELOW / (1 + self.sizes)
        return np.where(own > resolution + _TIE, own, np.minimum(pooled, resolution))

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Return the p-values among the rows of similar classes, and among each class's own.

        A held-out row is compared with the new one under its own fold's model. One slice of
        scores stands for every fold.
        """
        classes, order = np.arange(len(self.sizes)), np.argsort(self.scores)
        no_better, totals = np.zeros((2, *scores.shape[1:])), np.zeros((2, 1, len(classes)))
        for fold, new in enumerate(scores):
            rows = order if len(scores) == 1 else order[self.folds[order] == fold]
            labels = self.labels[rows, None]
            own, other = self.sizes[labels], self.sizes
            is_similar = (own <= _SIMILAR_SIZE * other) & (other <= _SIMILAR_SIZE * own)
            # How much each row counts for each label: among similar classes, and in its own.
            counts = self.sample_weight[rows, None] * np.stack([is_similar, labels == classes])
            below = np.zeros((2, len(rows) + 1, len(classes)))
            np.cumsum(counts, axis=1, out=below[:, 1:])
            no_better += below[:, self.scores[rows].searchsorted(new + _TIE, "right"), classes]
            totals += below[:, -1:]
        return (1 + no_better) / (1 + totals)


def fit_label_sets(
    scores: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    sample_weight: np.ndarray,
    n_classes: int = 0,
) -> LabelSets:
    """Keep the held-out rows, whose weight is above zero."""
    held = sample_weight > 0
    sizes = np.bincount(y, sample_weight, n_classes).round(6)
    return LabelSets(scores[held], folds[held], y[held], sample_weight[held], sizes)


def is_plausible(p_values: np.ndarray, confidence_level: float) -> np.ndarray:
    """Mark the labels that a set at this level holds."""
    return p_values > 1 - confidence_level + _TIE
