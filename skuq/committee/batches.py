"""What a classifier says of a batch as a whole."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skuq._utils.blas import one_blas_thread
from skuq._utils.constraints import FRACTION, check_argument
from skuq.committee.estimator import FALSE_ALARM_RATE
from skuq.heldout.accepting import ERROR_RATE, error_rates
from skuq.heldout.batch_shares import draw_shares, held_out_proba, likelihoods_of, share_intervals


class Batches:
    """A base of the committee classifiers."""

    def estimate_shares(self: Any, X: Any, confidence_level: float = 0.9) -> pd.DataFrame:
        """Estimate how much of a batch is of each class.

        Counting the predictions, or adding up their probabilities, leans towards the training
        rows' shares. This does not, and its intervals allow for the few labels. It assumes that
        each class looks as it did in training, which :meth:`detect_shift` tests.

        Parameters
        ----------
        X : array-like
            The batch: rows like those given to ``fit``.
        confidence_level : float, default=0.9
            How often an interval should hold its class's true share of these rows.

        Returns
        -------
        DataFrame
            For each class its ``share``, and the interval's ends ``low`` and ``high``. Multiply
            by the number of rows to get counts.
        """
        check_is_fitted(self)
        check_argument("estimate_shares", "confidence_level", confidence_level, FRACTION)
        if self.judgement_.record is None:
            raise ValueError(
                "This model comes from skuq 0.1, which kept no held-out predictions to estimate "
                "shares by. Fit it again."
            )
        return self._shares_of(self.predict_proba(X), confidence_level)

    def _shares_of(self: Any, proba: np.ndarray, confidence_level: float = 0.9) -> pd.DataFrame:
        shares, draws = self._draw_shares(proba)
        low, high = share_intervals(shares, draws, len(proba), confidence_level)
        return pd.DataFrame({"share": shares, "low": low, "high": high}, self.classes_)

    def _draw_shares(self: Any, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likelihoods = likelihoods_of(proba, np.exp(self.judgement_.log_prior))
        with one_blas_thread():
            return draw_shares(likelihoods, self.judgement_.record)

    def _held_out_outcomes(self: Any, error_rate: Any = ERROR_RATE) -> pd.DataFrame:
        """Return what became of the held-out rows, by their positions in the X given to fit."""
        record, rates = self.judgement_.record, error_rates(error_rate, self.classes_)
        held, limits = record.held_out, self._limits(rates, FALSE_ALARM_RATE)
        proba = held_out_proba(record)
        is_own = record.labels[:, None] == np.arange(len(rates))
        outcomes = {
            "label": record.labels,
            "predicted": held.predicted,
            # The other class that fits best, however rare it is.
            "resembles": np.where(is_own, -1, proba / record.shares).argmax(axis=1),
            "accepted": limits.are_met(proba, held.predicted, held.novelty),
            "weight": record.evidence_in_class,
        }
        # A model from an older file did not keep the positions.
        positions = getattr(self, "training_positions_", np.full(len(record.labels), -1))
        return pd.DataFrame(outcomes, positions)[record.evidence_in_class > 0]
