"""Why a committee answers as it does, and whether a batch is like its training rows."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.notes import Note, note
from skuq._utils.sklearn_private import count_rows
from skuq.committee.crossfit import Training
from skuq.committee.inputs import Inputs
from skuq.committee.questioning import Questioning, remember_rows
from skuq.explanation import Explanation, Shift, shift
from skuq.explanation.columns import as_table, kind_of_rows
from skuq.explanation.examples import Examples
from skuq.explanation.likeness import N_NEIGHBOURS
from skuq.explanation.reasons import Evidence, reasons_for_labels, reasons_for_numbers
from skuq.heldout.accepting import ERROR_RATE

_FIT_AGAIN = (
    "This model was fitted before skuq 0.3, and kept no rows to compare new ones with. Fit it "
    "again to learn which columns and labelled rows are behind its answers."
)


class Explaining:
    """A base of every committee estimator."""

    # None if the input cannot be read as numbers. A model from an older file lacks the attribute.
    examples_: Examples | None

    def explain(self: Any, X: Any, *, contributions: bool = True, **rates: Any) -> Explanation:
        """Say which cells speak for each answer, which are unusual, and which rows are alike.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        contributions : bool, default=True
            Whether to find the contributions, which take nearly all of the time. Without, they
            are NaN, and ``why`` does not say which columns speak for an answer.
        **rates : float
            As for :meth:`predict_decisions`. They settle which rows need a person, and so the
            words in ``why``.

        Returns
        -------
        Explanation
            With ``contributions``, ``unusual``, ``neighbours`` and ``why``.
        """
        return self._explain(X, (), X, self.predict_decisions(X, **rates), rates, contributions)

    def detect_shift(self: Any, X: Any, false_alarm_rate: float = 0.05) -> Shift:
        """Tell whether a batch as a whole is unlike the labelled rows, and in which columns.

        Every row of a batch can look familiar while the batch does not, as after a sensor has
        drifted. Other shares of the same classes are no shift.

        Parameters
        ----------
        X : array-like
            The batch: rows like those given to ``fit``.
        false_alarm_rate : float, default=0.05
            The share of the batches like the labelled rows that may be taken for shifted.

        Returns
        -------
        Shift
            With ``is_shifted``, ``columns`` and ``p_value``. It prints as a sentence.
        """
        return self._detect_shift(X, (), X, false_alarm_rate)

    def _remember_rows(
        self: Any, training: Training, inputs: Inputs, rows: np.ndarray, positions: np.ndarray
    ) -> None:
        """Keep what explanations need.

        ``inputs`` are the labelled rows as they were read. For each row of ``training``, ``rows``
        holds its position in those, and ``positions`` that in the X given to ``fit``.
        """
        self.training_positions_ = positions
        self.examples_ = remember_rows(self, training, inputs, rows, positions)

    def _one_target_models(self) -> list[Any]:
        """Return the model itself or else one for each target, the best labelled first."""
        check_is_fitted(self)
        models = getattr(self, "estimators_", [self])
        if not all(getattr(each, "examples_", None) for each in models):
            return []
        return sorted(models, key=lambda each: -len(each.examples_.y))

    def _explain(
        self: Any,
        X: Any,
        steps: Sequence[Any],
        rows: Any,
        decisions: Any,
        rates: dict[str, Any],
        with_contributions: bool,
        is_filled: np.ndarray | None = None,
    ) -> Explanation:
        """Explain decisions on X, which a pipeline's ``steps`` have turned into ``rows``."""
        labels, evidence, table = None, None, as_table(X)
        if is_classifier(self):
            labels = pd.Index(self.classes_).get_indexer(decisions.label)
        if models := self._one_target_models():
            # Deciding has given the notes on these rows.
            with warnings.catch_warnings(action="ignore", category=Note):
                asked = Questioning(models[0], X, steps, rows)
                contributions = np.full((count_rows(X), len(asked.columns.names)), np.nan)
                if with_contributions:
                    contributions = asked.contributions(models, labels, decisions)
            likeness, unusual = asked.likeness, asked.likeness.unusual(asked.numbers)
            nearest = likeness.neighbours(asked.numbers, asked.importance)
            neighbours, names = likeness.examples.positions[nearest], likeness.columns.names
            nearby = likeness.examples.y[nearest]
            evidence = Evidence(
                likeness,
                asked.numbers,
                np.nan_to_num(contributions),
                unusual,
                asked.lacking(is_filled),
                nearby,
            )
        else:
            if not hasattr(getattr(self, "estimators_", [self])[0], "examples_"):
                note(_FIT_AGAIN)
            names = pd.Index([kind_of_rows(X)]) if table is None else table.columns
            contributions = unusual = np.full((count_rows(X), len(names)), np.nan)
            neighbours = np.full((count_rows(X), N_NEIGHBOURS), -1)
        if labels is None:
            why = reasons_for_numbers(decisions, evidence)
        else:
            accepts_any = self.judgement_.record is not None and bool(
                self.assess(rates.get("error_rate", ERROR_RATE)).share_accepted
            )
            why = reasons_for_labels(decisions, self.classes_, labels, accepts_any, evidence)
        is_mixed = table is not None and not names.equals(table.columns)
        if is_mixed or hasattr(X, "columns"):
            index = X.index if isinstance(X, pd.DataFrame) else None
            contributions, unusual = (
                pd.DataFrame(each, index, names) for each in (contributions, unusual)
            )
        return Explanation(contributions, unusual, neighbours, why)

    def _detect_shift(
        self: Any, X: Any, steps: Sequence[Any], rows: Any, false_alarm_rate: float
    ) -> Shift:
        check_argument("detect_shift", "false_alarm_rate", false_alarm_rate, FRACTION)
        if not (models := self._one_target_models()):
            return Shift(False, [], math.nan)
        asked = Questioning(models[0], X, steps, rows, shift.MOST_ROWS)
        answer = asked.answer_with_novelty()
        shares = self._draw_shares(answer.proba)[1] if is_classifier(self) else np.ones((1, 1))
        return shift.compare(
            asked.likeness, asked.numbers, answer.novelty, shares, false_alarm_rate
        )
