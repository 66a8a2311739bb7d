"""The decisions that any classifier with held-out scores offers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.notes import note
from skuq.heldout.assessment import Assessment, assess_record
from skuq.heldout.judgement import Judgement
from skuq.heldout.referring import FALSE_ALARM_RATE, ReferringMixin
from skuq.heldout.sets import is_plausible
from skuq.heldout.suggesting import by_margin

_NO_RECORD = "This model comes from skuq 0.1, which kept no held-out predictions. Fit it again."


class Decisions(NamedTuple):
    """All that a model says of some rows.

    Attributes
    ----------
    label, proba : ndarray
        As from ``predict`` and ``predict_proba``.
    novelty : ndarray
        The ``"novelty"`` measure.
    sets, novel, accept : ndarray of bool
        As from ``predict_set``, ``predict_novel`` and ``predict_accept``.
    """

    label: np.ndarray
    proba: np.ndarray
    novelty: np.ndarray
    sets: np.ndarray
    novel: np.ndarray
    accept: np.ndarray


class DecisionsMixin(ReferringMixin):
    """Needs ``judgement_``, ``held_out_scores_``, and further outputs of ``_predict``.

    They are "proba", "p_values" and "label", a class's number.
    """

    classes_: np.ndarray
    judgement_: Judgement
    held_out_scores_: np.ndarray

    def predict_set(self, X: ArrayLike, confidence_level: float = 0.9) -> np.ndarray:
        """Return each row's cross-conformal set of plausible labels.

        A set always holds the predicted label, and every class that has too few rows for this
        level. :ref:`label-sets` states the guarantee.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level : float, default=0.9
            How often a set should hold the true label.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            The sets, with columns in the order of ``classes_``.
        """
        check_argument("predict_set", "confidence_level", confidence_level, FRACTION)
        return _sets(self._predict(X, ["label", "p_values"]), confidence_level)

    def predict_accept(self, X: ArrayLike, error_rate: float = 0.05) -> np.ndarray:
        """Mark the rows whose prediction can go through without a person.

        A row that :meth:`predict_novel` flags is never accepted. Where the labels are too few
        for the rate, no row is, and a warning says how many it would take. :ref:`accepting`
        states what is promised.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        error_rate : float, default=0.05
            The share of the accepted rows that may be wrong.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether each row is accepted.
        """
        check_argument("predict_accept", "error_rate", error_rate, FRACTION)
        found = self._predict(X, ["proba", "label", "novelty"])
        return self._accept(found, error_rate, self.novelty_threshold())

    def predict_decisions(
        self,
        X: ArrayLike,
        confidence_level: float = 0.9,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        error_rate: float = 0.05,
    ) -> Decisions:
        """Return the predictions and every decision, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level, false_alarm_rate, error_rate : float
            As in :meth:`predict_set`, :meth:`predict_novel` and :meth:`predict_accept`.

        Returns
        -------
        Decisions
            A named tuple of ``label``, ``proba``, ``novelty``, ``sets``, ``novel`` and ``accept``.
        """
        check_argument("predict_set", "confidence_level", confidence_level, FRACTION)
        check_argument("predict_accept", "error_rate", error_rate, FRACTION)
        threshold = self.novelty_threshold(false_alarm_rate)
        found = self._predict(X, ["proba", "label", "novelty", "p_values"])
        return Decisions(
            label=self.classes_[found["label"].astype(int)],
            proba=found["proba"],
            novelty=found["novelty"],
            sets=_sets(found, confidence_level),
            novel=found["novelty"] > threshold,
            accept=self._accept(found, error_rate, threshold),
        )

    def assess(self, error_rate: float = 0.05) -> Assessment:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        error_rate : float, default=0.05
            The rate at which to count the rows that :meth:`predict_accept` would accept.

        Returns
        -------
        Assessment
            Accuracy, recall, calibration and suspect labels. It prints as a scorecard.
        """
        check_argument("assess", "error_rate", error_rate, FRACTION)
        is_familiar = self._held_out_familiar(self.novelty_threshold())
        record = self.judgement_.record
        if record is None:
            raise ValueError(_NO_RECORD)
        accepted = is_familiar & (
            record.confidence >= record.lowest_confidence(error_rate, is_familiar)
        )
        return assess_record(
            record, self.classes_, accepted, error_rate, np.exp(self.held_out_scores_)
        )

    def _most_doubtful_first(self, X: ArrayLike) -> np.ndarray:
        return by_margin(self._predict(X, ["proba"])["proba"])

    def _held_out_familiar(self, threshold: float) -> np.ndarray:
        return self.judgement_.alarm.scores <= threshold

    def _accept(
        self, found: dict[str, np.ndarray], error_rate: float, threshold: float
    ) -> np.ndarray:
        record, lowest = self.judgement_.record, np.inf
        if record is not None:
            lowest = record.lowest_confidence(error_rate, self._held_out_familiar(threshold))
        if lowest == np.inf:
            note(
                record.why_none_is_accepted(error_rate)
                if record
                else f"No row is accepted. {_NO_RECORD}"
            )
        confidence = found["proba"][np.arange(len(found["proba"])), found["label"].astype(int)]
        return (confidence >= lowest) & (found["novelty"] <= threshold)


def _sets(found: dict[str, np.ndarray], confidence_level: float) -> np.ndarray:
    sets = is_plausible(found["p_values"], confidence_level)
    sets[np.arange(len(sets)), found["label"].astype(int)] = True
    return sets
