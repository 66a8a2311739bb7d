"""The predictions and decisions that any regressor with held-out errors offers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import FRACTION, check_argument
from skuq.heldout.judgement import Arrays
from skuq.heldout.referring import FALSE_ALARM_RATE, ReferringMixin
from skuq.heldout.regression_assessment import RegressionAssessment, assess_errors
from skuq.heldout.residuals import RegressionJudgement

MEASURES = "total", "epistemic", "aleatoric", "novelty"
_FOR_AN_INTERVAL = "mean", "centre", "deviation", "margin"


class RegressionDecisions(NamedTuple):
    """All that a regressor says of some rows.

    Attributes
    ----------
    prediction, std : ndarray
        As from ``predict`` with ``return_std=True``.
    low, high : ndarray
        The ends from ``predict_interval``.
    novelty : ndarray
        The ``"novelty"`` measure.
    novel : ndarray of bool
        As from ``predict_novel``.
    """

    prediction: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray
    novelty: np.ndarray
    novel: np.ndarray


class IntervalsMixin(ReferringMixin):
    """Needs ``judgement_``, ``held_out_scores_``, and further outputs of ``_predict``.

    They are "mean", and those of ``RegressionJudgement.summarise``.
    """

    judgement_: RegressionJudgement
    held_out_scores_: np.ndarray

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the prediction and, if asked, its standard deviation.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        return_std : bool, default=False
            Whether to return the deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The prediction.
        std : ndarray of shape (n_samples,)
            Only with ``return_std=True``. For a skewed target, it is the mean of the deviations
            upwards and downwards, which :meth:`predict_interval` keeps apart.
        """
        found = self._predict(X, ["mean", "total"] if return_std else ["mean"])
        return (found["mean"], found["total"]) if return_std else found["mean"]

    def predict_interval(self, X: ArrayLike, confidence_level: float = 0.9) -> np.ndarray:
        """Return each row's interval, scaled by the errors on held-out rows.

        It always holds the prediction. :ref:`intervals` states what is promised.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level : float, default=0.9
            How often an interval should hold the true value.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        check_argument("predict_interval", "confidence_level", confidence_level, FRACTION)
        return self._ends(self._predict(X, _FOR_AN_INTERVAL), confidence_level)

    def predict_decisions(
        self,
        X: ArrayLike,
        confidence_level: float = 0.9,
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> RegressionDecisions:
        """Return the predictions, the intervals and the flags, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level, false_alarm_rate : float
            As in :meth:`predict_interval` and :meth:`predict_novel`.

        Returns
        -------
        RegressionDecisions
            A named tuple of ``prediction``, ``std``, ``low``, ``high``, ``novelty`` and ``novel``.
        """
        check_argument("predict_interval", "confidence_level", confidence_level, FRACTION)
        threshold = self.novelty_threshold(false_alarm_rate)
        found = self._predict(X, [*_FOR_AN_INTERVAL, "total", "novelty"])
        low, high = self._ends(found, confidence_level).T
        novelty = found["novelty"]
        return RegressionDecisions(
            found["mean"], found["total"], low, high, novelty, novelty > threshold
        )

    def assess(self, confidence_level: float = 0.9) -> RegressionAssessment:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        confidence_level : float, default=0.9
            The level of the intervals whose width is reported.

        Returns
        -------
        RegressionAssessment
            The errors, the intervals' width and suspect targets. It prints as a scorecard.
        """
        check_is_fitted(self)
        check_argument("assess", "confidence_level", confidence_level, FRACTION)
        record = self.judgement_.record
        found = {"mean": record.predicted, "centre": record.centre, "deviation": record.deviation}
        found["margin"] = np.zeros(len(record.y))
        widths = np.diff(self._ends(found, confidence_level))[:, 0]
        return assess_errors(record, widths, confidence_level, self.held_out_scores_)

    def _ends(self, found: Arrays, confidence_level: float) -> np.ndarray:
        multiplier = self.judgement_.errors.multiplier(confidence_level)
        low, high = self.judgement_.ends(found, multiplier).T
        return np.column_stack([np.minimum(low, found["mean"]), np.maximum(high, found["mean"])])

    def _most_doubtful_first(self, X: ArrayLike) -> np.ndarray:
        return np.argsort(-self._predict(X, ["epistemic"])["epistemic"], kind="stable")
