"""How good a classifier is, by its held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import beta, norm

from skuq.committee import priors
from skuq.heldout.accepting import Limits
from skuq.heldout.record import Record

_UPPER_LEVEL = 0.975
_Z = float(norm.ppf(_UPPER_LEVEL))
_N_BINS, _SMALLEST_VARIANCE = 10, 1e-3
# Where one class has this share, the accuracy says little about the others, and does not lead.
_DOMINANT_SHARE = 0.75
_NOTABLE_GAIN = 0.005
_MOST_CLASSES_SHOWN, _MOST_SUSPECTS_SHOWN = 12, 5
# A row is a suspect if its label is less likely than this share of an even guess,
_SUSPECT_BELOW = 0.5
# and less probable than this. If one label in ten is wrong, most of the others are chance.
_CHANCE_FROM = 0.2


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """What a model's held-out rows say of it. It prints as a short scorecard.

    Attributes
    ----------
    accuracy : float
        The share of right predictions, at the class shares that the model assumes. Like the
        other figures, it is NaN if no row could be held out. The rows of a class that is too
        small to hold out count as mistakes.
    accuracy_interval : tuple of float
        Its 95% interval. The upper end allows that such a class is recognised.
    accuracy_of_guessing : float
        What always guessing the commonest class would reach.
    expected_gain : float
        A rough forecast of what twice the labels would add to the accuracy. It is NaN for a model
        that was trained elsewhere.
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
    errors_accepted : float
        The share of the accepted rows that is expected to be wrong.
    class_errors : DataFrame
        For each class, the share of its cases that may be accepted as something else (``rate``),
        and the share that is ``expected`` to be.
    label_scores : ndarray of shape (n_samples,)
        The held-out probability of each training row's label, as if all classes were equally
        common. The lowest is the likeliest to be wrong. NaN if the row was not held out.
    suspects : ndarray of int
        The positions of the rows whose labels look wrong, the likeliest first.
    remarks : tuple of str
        What else a reader should know, such as a column that gives the label away.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    accuracy_of_guessing: float
    expected_gain: float
    recall: pd.DataFrame
    mean_confidence: float
    calibration_error: float
    error_rate: float
    share_accepted: float
    errors_accepted: float
    class_errors: pd.DataFrame
    label_scores: np.ndarray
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
        if math.isnan(self.accuracy):
            lines = ["It takes at least 2 distinct rows of a class to tell how good a model is."]
        elif self.accuracy_of_guessing < min(self.accuracy_interval[0], _DOMINANT_SHARE):
            lines = [*self._on_accuracy(), *self._on_recall(), *self._on_accepting()]
        else:
            lines = [*self._on_recall(), *self._on_accuracy(), *self._on_accepting()]
        lines += self._on_more_labels()
        return "\n".join([*lines, *second_look("Labels", self.suspects, names), *self.remarks])

    def _on_accuracy(self) -> list[str]:
        low, high = self.accuracy_interval
        lines = [
            f"On rows that it had not seen, the model is right {self.accuracy:.0%} of the time "
            f"(95% interval {low:.0%} to {high:.0%}).",
            f"Always guessing the commonest class would be right {self.accuracy_of_guessing:.0%} "
            "of the time.",
            f"The model claims to be {self.mean_confidence:.0%} sure on average.",
        ]
        if n_untested := self.recall["recall"].isna().sum():
            lines.append(f"Classes too small to test ({n_untested}) count as never recognised.")
        return lines

    def _on_recall(self) -> list[str]:
        lines = ["How often each class is recognised, the hardest first:"]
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
        return lines

    def _on_more_labels(self) -> list[str]:
        if math.isnan(self.expected_gain):
            return []
        if self.expected_gain > _NOTABLE_GAIN:
            return [
                "More labels are likely to help: twice as many would add about "
                f"{self.expected_gain:.0%} to the accuracy."
            ]
        return [
            "More labels are unlikely to make it much more accurate, but they would make these "
            "figures surer, and may let more rows through."
        ]

    def _on_accepting(self) -> list[str]:
        rate = f"With at most {100 * self.error_rate:g}% errors"
        if not self.share_accepted:
            return [f"{rate}, no row can go through unseen yet. More labels may change that."]
        rates, losses = self.class_errors["rate"], self.class_errors["expected"]
        worst = (losses / rates).idxmax()
        return [
            f"{rate}, about {self.share_accepted:.0%} of new rows can go through unseen.",
            f"  About {self.errors_accepted:.1%} of those will be wrong.",
            f"  The class nearest to its limit is {worst}: about {losses[worst]:.1%} of its cases "
            f"will go through as something else, where {100 * rates[worst]:g}% may.",
        ]


def second_look(what: str, suspects: np.ndarray, names: Sequence[str] | None) -> list[str]:
    """Return a scorecard's line on the suspect rows, if there are any."""
    shown = [names[row] if names else f"row {row}" for row in suspects[:_MOST_SUSPECTS_SHOWN]]
    return [f"{what} worth a second look: {', '.join(shown)}."] if shown else []


def _estimate(share: float, count: float, errors_left: float) -> tuple[float, float, float]:
    """Return a share and its 95% interval: Wilson's lower end, and Clopper and Pearson's upper."""
    if count == 0:
        return math.nan, 0.0, 1.0
    share = float(np.clip(share, 0, 1))
    hits, errors = share * count, (1 - share) * count
    half = _Z * math.sqrt(hits * errors / count + _Z**2 / 4)
    low = (hits + _Z**2 / 2 - half) / (count + _Z**2)
    fewer = errors * errors_left
    high = beta.ppf(_UPPER_LEVEL, count - fewer + 1, fewer) if fewer > 1e-9 else 1
    return share, float(np.clip(low, 0, share)), float(high)


def _step_to_the_file(record: Record) -> tuple[float, np.ndarray | float, float]:
    """Return how much easier the file's rows are, in all and by class, and what a row is worth.

    The held-out rows still say how far the probabilities are off. The further the step, the less
    they say.
    """
    held, file, tested, n_classes = (
        record.held_out,
        record.population,
        record.tested,
        len(record.shares),
    )
    if file is None or not record.weight_in_class.any():
        return 0, 0, 1
    mean = np.average(tested.confidence, weights=tested.right + tested.wrong)
    step = float(np.average(file.confidence, weights=file.sample_weight) - mean)
    variance = np.average(np.square(held.confidence - mean), weights=held.sample_weight)
    by_class = file.expected_recall(n_classes) - held.expected_recall(n_classes)
    if record.unexplained and record.unexplained.is_elsewhere:
        step, by_class = min(step, 0), by_class.clip(max=0)
    worth = 1 / (1 + priors.Scorecard.doubt_of_a_step * step**2 / (variance + _SMALLEST_VARIANCE))
    return step, by_class, worth


def assess_record(
    record: Record,
    classes: np.ndarray,
    limits: Limits,
    rates: np.ndarray,
    label_scores: np.ndarray,
    positions: np.ndarray,
    remarks: tuple[str, ...],
) -> Assessment:
    """Sum up the held-out rows, and what accepting within these limits gives."""
    right, confidence = ~record.is_wrong, record.held_out.confidence
    sample_weight = record.held_out.sample_weight * record.weight_in_class.any()
    total, is_untested = sample_weight.sum(), record.weight_in_class == 0
    shares = sample_weight / total if total else np.full(len(right), np.nan)
    estimate = partial(
        _estimate, errors_left=priors.Scorecard.errors_left if record.is_cross_fitted else 1
    )
    easier, by_class, worth = _step_to_the_file(record)
    tested, untested = record.tested, shares @ (is_untested & ~right)
    count = (tested.right + tested.wrong).sum() if total else math.nan
    # Where no row has a label, the model may be always wrong, or as good as elsewhere.
    accuracy, low, _ = estimate(
        (1 - record.uncovered) * (tested.right.sum() / count + easier), worth * total
    )
    high = estimate((tested.right.sum() + untested * total) / count + easier, worth * total)[2]
    counts, hits = (
        np.bincount(record.labels, record.weight_in_class * each, len(classes))
        for each in (1, right)
    )
    recognised = map(estimate, hits / counts.clip(1e-12) + by_class, worth * counts)
    recall = pd.DataFrame(recognised, classes, ["recall", "low", "high"])
    recall.insert(0, "rows", counts.round().astype(int))
    # A few rows may all be right by luck, so the errors are at least those that the model expects.
    to_gain, mean_confidence = (
        record.share_to_gain,
        float(tested.confidence @ (tested.right + tested.wrong) / count + easier),
    )
    bins = np.ceil(confidence * _N_BINS).astype(int)
    order = np.argsort(label_scores, kind="stable")
    is_chance = record.proba[np.arange(len(right)), record.labels] >= _CHANCE_FROM
    # Copies share a score. A model from an early release has no positions.
    of_chance = label_scores[positions[is_chance & (positions >= 0)]]
    is_suspect = (label_scores < _SUSPECT_BELOW / len(classes)) & ~np.isin(label_scores, of_chance)
    return Assessment(
        accuracy=accuracy,
        accuracy_interval=(low, high),
        accuracy_of_guessing=float(record.shares.max()),
        expected_gain=float(np.maximum(1 - accuracy, 1 - mean_confidence))
        * (math.nan if to_gain is None else to_gain),
        recall=recall,
        mean_confidence=mean_confidence,
        calibration_error=float(np.abs(np.bincount(bins, shares * (confidence - right))).sum()),
        error_rate=float(rates.max()),
        share_accepted=limits.share_accepted,
        errors_accepted=limits.errors,
        class_errors=pd.DataFrame({"rate": rates, "expected": limits.losses}, classes),
        label_scores=label_scores,
        suspects=order[is_suspect[order]],
        remarks=remarks,
    )
