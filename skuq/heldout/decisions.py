"""What can be asked of a committee, and what ``predict_decisions`` returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skuq.novelty.score import FALSE_ALARM_RATE


class Request(NamedTuple):
    """What is wanted besides the prediction. The rest is not computed."""

    novelty: bool = False
    # The epistemic and aleatoric parts of the uncertainty.
    parts: bool = False
    # Asks for label sets or intervals.
    confidence_level: float | None = None
    # Each class's. Asks which rows are accepted, among those familiar at the false alarm rate.
    error_rates: np.ndarray | None = None
    false_alarm_rate: float = FALSE_ALARM_RATE

    @property
    def is_plain(self) -> bool:
        return not (self.novelty or self.parts or self.confidence_level)


class _ClassFields(NamedTuple):
    label: np.ndarray
    proba: np.ndarray
    novelty: np.ndarray
    sets: np.ndarray
    novel: np.ndarray
    accept: np.ndarray


class _NumberFields(NamedTuple):
    prediction: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray
    novelty: np.ndarray
    novel: np.ndarray


class _NoveltyFields(NamedTuple):
    novelty: np.ndarray
    novel: np.ndarray


class _Tabular:
    """Lets a named tuple of arrays keep what their columns are called."""

    _names: Sequence[Any] | None = None

    def _named(self, names: Sequence[Any] | None) -> Self:
        self._names = names
        return self

    def _replace(self, /, **changes: Any) -> Self:
        return super()._replace(**changes)._named(self._names)  # type: ignore[misc]

    def to_frame(self: Any) -> pd.DataFrame:
        """Return a table with one row for each row of X.

        Returns
        -------
        DataFrame
            A field with a value for each class or target has a column for each, such as
            ``proba(cat)`` or ``low(yield)``.
        """
        columns = {}
        for field, values in self._asdict().items():
            if values.ndim == 1:
                columns[field] = values
                continue
            names = self._names or range(values.shape[1])
            if values.ndim == 3:
                names = [f"{name}={value}" for name in names for value in (0, 1)]
            flat = values.reshape(len(values), -1).T
            columns |= zip((f"{field}({name})" for name in names), flat, strict=True)
        return pd.DataFrame(columns)


class Decisions(_Tabular, _ClassFields):
    """All that a model says of some rows, as a named tuple.

    Of several labels, ``label``, ``proba`` and ``accept`` have a column for each.

    Attributes
    ----------
    label, proba : ndarray
        As from ``predict`` and ``predict_proba``.
    novelty : ndarray
        The ``"novelty"`` measure.
    sets, novel, accept : ndarray of bool
        As from ``predict_set``, ``predict_novel`` and ``predict_accept``.
    """


class RegressionDecisions(_Tabular, _NumberFields):
    """All that a regressor says of some rows, as a named tuple.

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


class NoveltyDecisions(_Tabular, _NoveltyFields):
    """All that a detector says of some rows, as a named tuple.

    Attributes
    ----------
    novelty : ndarray
        The ``"novelty"`` measure.
    novel : ndarray of bool
        As from ``predict_novel``.
    """
