"""How an estimator offers its measures of uncertainty."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted


class MeasuresMixin:
    """Needs a ``_predict`` that gives the prediction and each of ``_measures``, by their names."""

    _prediction_name: ClassVar[str]

    def predict_uncertainty(self, X: ArrayLike, measure: str = "auto") -> np.ndarray:
        """Return one value per row; higher means less sure.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        measure : str, default="auto"
            One of ``measures_``; ``"auto"`` is the first.

        Returns
        -------
        ndarray of shape (n_samples,)
            The uncertainty.
        """
        name = resolve_measures(self, measure)[measure]
        return self._predict(X, [name])[name]

    def predict_with_uncertainty(
        self, X: ArrayLike, measures: Sequence[str] = ("auto",)
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Predict, and compute several measures, in one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        measures : sequence of str, default=("auto",)
            Measures that ``predict_uncertainty`` accepts.

        Returns
        -------
        prediction : ndarray
            A classifier's ``predict_proba`` or a regressor's ``predict``.
        uncertainty : dict of ndarray
            Each measure, under the name it was asked by.
        """
        names = resolve_measures(self, measures)
        found = self._predict(X, {self._prediction_name, *names.values()})
        return found[self._prediction_name], {key: found[name] for key, name in names.items()}

    @property
    def measures_(self) -> tuple[str, ...]:
        check_is_fitted(self)
        return self._measures()

    def _measures(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _predict(self, X: Any, names: Collection[str]) -> dict[str, np.ndarray]:
        raise NotImplementedError


def resolve_measures(estimator: Any, asked: str | Sequence[str]) -> dict[str, str]:
    """Map each measure that was asked for to its name in ``measures_``."""
    offered, names = estimator.measures_, [asked] if isinstance(asked, str) else asked
    for name in names:
        if name != "auto" and name not in offered:
            raise ValueError(
                f"{type(estimator).__name__} has no measure {name!r}. "
                f"It offers 'auto', {', '.join(map(repr, offered))}."
            )
    return {name: offered[0] if name == "auto" else name for name in names}
