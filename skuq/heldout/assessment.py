"""How good a model is, by its held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import beta, norm

from skuq.heldout.accepting import Record

_UPPER_LEVEL = 0.975
_Z = float(norm.ppf(_UPPER_LEVEL))
# The model in use has learned from more rows than a fold's, and may keep only this share of the
# errors. The intervals' upper ends allow for that.
_ERRORS_LEFT = 0.9
_N_BINS = 10
_MOST_CLASSES_SHOWN, _MOST_SUSPECTS_SHOWN = 12, 5
# A row is a suspect if its label is less likely than this share of an even guess.
_SUSPECT_BELOW = 0.5


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """What a model's held-out rows say of it. It prints as a short scorecard.

    Attributes
    ----------
    accuracy : float
        The share of right predictions, at the class shares that the model assumes. Like the
        other figures, it is NaN if no row could be held out.
    accuracy_interval : tuple of float
        Its 95% interval.
    recall : DataFrame
        For each class, its held-out ``rows``, the share of them that is recognised
        (``recall``), and that share's 95% interval (``low`` and ``high``).
    mean_confidence : float
        The mean probability of the predicted label. It is near the accuracy if the
        probabilities are honest.
    calibration_error : float
        The expected calibration error. On a few rows, chance alone makes it large.
    error_rate, share_accepted : float
        The share of rows that ``predict_accept`` would accept at that rate.
    label_scores : ndarray of shape (n_samples,)
        The held-out probability of each training row's label, as if all classes were equally
        common. The lowest is the likeliest to be wrong. NaN if the row was not held out.
    suspects : ndarray of int
        The positions of the rows whose labels look wrong, the likeliest first.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    recall: pd.DataFrame
    mean_confidence: float
    calibration_error: float
    error_rate: float
    share_accepted: float
    label_scores: np.ndarray
    suspects: np.ndarray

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
        if math.isnan(self.accuracy):
            return "It takes at least 2 distinct rows of a class to tell how good a model is."
        low, high = self.accuracy_interval
        lines = [
            f"On rows that it had not seen, the model is right {self.accuracy:.0%} of the time "
            f"(95% interval {low:.0%} to {high:.0%}).",
            f"It claims to be {self.mean_confidence:.0%} sure on average.",
            "How often each class is recognised, the hardest first:",
        ]
        hardest = self.recall.sort_values("recall", kind="stable")
        for label, (_, recall, low, high) in hardest[:_MOST_CLASSES_SHOWN].iterrows():
            figures = (
                "too few rows to tell"
                if math.isnan(recall)
                else f"{recall:.0%} ({low:.0%} to {high:.0%})"
            )
            lines.append(f"  {label}: {figures}")
        if len(hardest) > _MOST_CLASSES_SHOWN:
            lines.append(f"  and {len(hardest) - _MOST_CLASSES_SHOWN} more")
        rate = f"With at most {100 * self.error_rate:g}% errors"
        if self.share_accepted:
            lines.append(
                f"{rate}, about {self.share_accepted:.0%} of new rows can go through unseen."
            )
        else:
            lines.append(f"{rate}, no row can go through unseen yet. More labels may change that.")
        return "\n".join(lines + second_look("Labels", self.suspects, names))


def second_look(what: str, suspects: np.ndarray, names: Sequence[str] | None) -> list[str]:
    """Return a scorecard's line on the suspect rows, if there are any."""
    shown = [names[row] if names else f"row {row}" for row in suspects[:_MOST_SUSPECTS_SHOWN]]
    return [f"{what} worth a second look: {', '.join(shown)}."] if shown else []


def _estimate(hits: float, count: float, errors_left: float) -> tuple[float, float, float]:
    """Return a share and its 95% interval: Wilson's lower end, and Clopper and Pearson's upper."""
    if count == 0:
        return math.nan, 0.0, 1.0
    share, errors = float(hits / count), max(count - hits, 0)
    half = _Z * math.sqrt(hits * errors / count + _Z**2 / 4)
    low = (hits + _Z**2 / 2 - half) / (count + _Z**2)
    fewer = errors * errors_left
    high = beta.ppf(_UPPER_LEVEL, count - fewer + 1, fewer) if fewer > 1e-9 else 1
    return share, float(np.clip(low, 0, share)), float(high)


def assess_record(
    record: Record,
    classes: np.ndarray,
    accepted: np.ndarray,
    error_rate: float,
    label_scores: np.ndarray,
) -> Assessment:
    """Sum up the held-out rows, of which ``accepted`` would have gone through."""
    right, total = record.predicted == record.labels, record.evidence.sum()
    shares = record.evidence / total if total else np.full(len(right), np.nan)
    estimate = partial(_estimate, errors_left=_ERRORS_LEFT if record.is_cross_fitted else 1)
    accuracy, low, high = estimate(record.evidence @ right, total)
    counts, hits = (
        np.bincount(record.labels, record.evidence_in_class * each, len(classes))
        for each in (1, right)
    )
    recall = pd.DataFrame(map(estimate, hits, counts), classes, ["recall", "low", "high"])
    recall.insert(0, "rows", counts.round().astype(int))
    bins = np.ceil(record.confidence * _N_BINS).astype(int)
    order = np.argsort(label_scores, kind="stable")
    return Assessment(
        accuracy=accuracy,
        accuracy_interval=(low, high),
        recall=recall,
        mean_confidence=float(shares @ record.confidence),
        calibration_error=float(
            np.abs(np.bincount(bins, shares * (record.confidence - right))).sum()
        ),
        error_rate=error_rate,
        share_accepted=float(shares @ accepted),
        label_scores=label_scores,
        suspects=order[label_scores[order] < _SUSPECT_BELOW / len(classes)],
    )
