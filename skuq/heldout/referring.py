"""Which rows to refer to a person: the unfamiliar ones, and those worth a label."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.sklearn_private import take_rows
from skuq.heldout.suggesting import CANDIDATES_PER_PICK, spread_picks

FALSE_ALARM_RATE = 0.05


class ReferringMixin:
    """Needs ``judgement_.alarm``, and a ``_predict`` that gives "novelty" and "place".

    A place is a vector by which rows are alike or not.
    """

    judgement_: Any
    _predict: Callable[[Any, Collection[str]], dict[str, np.ndarray]]

    def predict_novel(self, X: ArrayLike, false_alarm_rate: float = FALSE_ALARM_RATE) -> np.ndarray:
        """Flag the rows that are unlike the training data, to hand to a person.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        false_alarm_rate : float, default=0.05
            The share of familiar rows that may be flagged, on average over training sets.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether the ``"novelty"`` measure exceeds :meth:`novelty_threshold`.
        """
        threshold = self.novelty_threshold(false_alarm_rate)
        return self._predict(X, ["novelty"])["novelty"] > threshold

    def novelty_threshold(self, false_alarm_rate: float = FALSE_ALARM_RATE) -> float:
        """Return the novelty above which :meth:`predict_novel` flags a row.

        Parameters
        ----------
        false_alarm_rate : float, default=0.05
            The share of familiar rows that may be flagged.

        Returns
        -------
        float
            The threshold.
        """
        check_is_fitted(self)
        check_argument("predict_novel", "false_alarm_rate", false_alarm_rate, FRACTION)
        return self.judgement_.alarm.threshold(false_alarm_rate)

    def suggest_labels(self, X_pool: ArrayLike, n: int) -> np.ndarray:
        """Choose the rows whose labels would teach the model most.

        Parameters
        ----------
        X_pool : array-like
            Unlabelled rows like those given to ``fit``.
        n : int
            How many to choose. A smaller pool is returned whole.

        Returns
        -------
        ndarray of int
            Positions in ``X_pool``, the best first.
        """
        check_argument("suggest_labels", "n", n, COUNT)
        doubtful = self._most_doubtful_first(X_pool)
        if len(doubtful) <= n:
            return doubtful
        doubtful = doubtful[: CANDIDATES_PER_PICK * n]
        places = self._predict(take_rows(indexable(X_pool)[0], doubtful), ["place"])["place"]
        return doubtful[spread_picks(places, n)]

    def _most_doubtful_first(self, X: ArrayLike) -> np.ndarray:
        raise NotImplementedError
