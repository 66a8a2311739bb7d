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
    evidence: np.ndarray
    # Each class's held-out evidence. With none, a class is in every set.
    sizes: np.ndarray
    by_class: bool = True

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Return each label's plausibility, given (folds, rows, classes) scores of new rows.

        A held-out row is compared with the new one under its own fold's model.
        """
        found = np.ones(scores.shape[1:])
        for size in np.unique(self.sizes[self.sizes > 0]):
            ratios = np.maximum(self.sizes[self.labels] / size, size / self.sizes[self.labels])
            columns = np.flatnonzero(self.sizes == size)
            found[:, columns] = self._p_value(scores[..., columns], ratios <= _SIMILAR_SIZE)
        for label in np.flatnonzero(self.sizes) if self.by_class else ():
            own = self._p_value(scores[..., label], self.labels == label)
            resolution = _FEWEST_OWN_ROWS_BELOW / (1 + self.sizes[label])
            found[:, label] = np.where(
                own > resolution + _TIE, own, np.minimum(found[:, label], resolution)
            )
        return found

    def _p_value(self, scores: np.ndarray, compared: np.ndarray) -> np.ndarray:
        no_better = np.zeros(scores.shape[1:])
        for fold, new in enumerate(scores):
            rows = np.flatnonzero(compared & (self.folds == fold))
            rows = rows[np.argsort(self.scores[rows])]
            below = np.append(0, self.evidence[rows].cumsum())
            no_better += below[np.searchsorted(self.scores[rows], new + _TIE, side="right")]
        return (1 + no_better) / (1 + self.evidence[compared].sum())


def fit_label_sets(
    scores: np.ndarray, y: np.ndarray, folds: np.ndarray, evidence: np.ndarray, n_classes: int = 0
) -> LabelSets:
    """Keep the held-out rows, whose evidence is above zero."""
    held = evidence > 0
    sizes = np.bincount(y, evidence, n_classes).round(6)
    return LabelSets(scores[held], folds[held], y[held], evidence[held], sizes)


def is_plausible(p_values: np.ndarray, confidence_level: float) -> np.ndarray:
    """Mark the labels that a set at this level holds."""
    return p_values > 1 - confidence_level + _TIE
