"""What the low-shot and post-hoc estimators share."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.arrays import check_pixel_range, check_row_shape, pixel_range
from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.measures import resolve_measures
from skuq._utils.notes import without_notes
from skuq._utils.seeds import draw_seed
from skuq.active.picks import first_picks
from skuq.committee.crossfit import Committee
from skuq.explanation.examples import keep_examples
from skuq.explanation.explaining import Batch, Explained, find_explanation, find_shift
from skuq.explanation.reasons import Reasons
from skuq.explanation.results import Explanation, Shift
from skuq.explanation.shift import rows_to_test
from skuq.heldout.decisions import Request
from skuq.heldout.predictor import Predictor, SeveralTargets
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.preprocessing.tables.frames import is_frame
from skuq.sample.columns import remarks_on
from skuq.sample.labels import Split
from skuq.sample.order import remark_on_runs
from skuq.sample.preparation import Sample
from skuq.sample.rows import (
    CHECKS,
    Inputs,
    are_new,
    choose_encoder,
    encode,
    encode_training,
    identify,
    in_training_order,
    refuse_texts,
)

_PARTS = {"expected_entropy", "mutual_information", "total", "epistemic", "aleatoric"}


class CommitteeEstimator(BaseEstimator):
    """It holds what ``fit``'s three steps leave: ``gaps_``, ``committee_`` and ``calibration_``.

    A task's class has ``fit`` and the methods of its own. An estimator says who sits on its
    committee (``_recipe``) and, unless it has an ``encoder``, how it reads its input.
    """

    random_state: Any
    _measures: ClassVar[tuple[str, ...]]
    # With metadata routing on, groups are never dropped on the way here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @property
    def measures_(self) -> tuple[str, ...]:
        check_is_fitted(self)
        return self._measures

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
        return self.predict_with_uncertainty(X, [measure])[1][measure]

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
        return self._measure(X, resolve_measures(self, measures))

    def _measure(self, X: Any, names: dict[str, str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        found = self._answer(
            X, Request("novelty" in names.values(), bool(_PARTS & {*names.values()}))
        )
        measured = {key: found.measure(name) for key, name in names.items()}
        spreads = [getattr(each.calibration_, "target_spread", 1) or 1 for each in self._models]
        for key in (key for key, values in measured.items() if values.ndim > 1):
            # Several targets count alike, each in its own deviations.
            measured[key] = np.sqrt(np.square(measured[key] / spreads).mean(axis=1))
        return found[0], measured

    def predict_novel(self, X: ArrayLike, false_alarm_rate: float | None = None) -> np.ndarray:
        """Flag the rows that are unlike the training data, to hand to a person.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        false_alarm_rate : float, default=None
            The share of familiar rows that may be flagged, on average over training sets. By
            default it is 0.05, or a detector's own.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether the ``"novelty"`` measure exceeds :meth:`novelty_threshold`.
        """
        threshold = self.novelty_threshold(false_alarm_rate)
        return self._answer(X, Request(novelty=True)).novelty > threshold

    def novelty_threshold(self, false_alarm_rate: float | None = None) -> float:
        """Return the novelty above which :meth:`predict_novel` flags a row.

        Parameters
        ----------
        false_alarm_rate : float, default=None
            As in :meth:`predict_novel`.

        Returns
        -------
        float
            The threshold.
        """
        check_is_fitted(self)
        if false_alarm_rate is None:
            false_alarm_rate = getattr(self, "false_alarm_rate", FALSE_ALARM_RATE)
        check_argument("predict_novel", "false_alarm_rate", false_alarm_rate, FRACTION)
        return self.calibration_.threshold.at(false_alarm_rate)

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

    def __sklearn_is_fitted__(self) -> bool:
        return "calibration_" in vars(self)

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _choose_encoder(self: Any, X: Any) -> Any:
        return choose_encoder(self.encoder, X)

    def _read_training(self, X: Any, split: Split) -> Inputs:
        """Return the labelled rows followed by the pool's, and learn how to read new ones."""
        self.encoder_ = self._choose_encoder(X)
        if self.encoder_ is None:
            refuse_texts(X)
        named = X.rename(columns=str) if self.encoder_ and isinstance(X, pd.DataFrame) else X
        validate_data(self, named, split.y, skip_check_array=True)
        rows = encode_training(
            self.encoder_, indexable(X, split.every_y)[0] if split.has_a_pool else X, split
        )
        labelled = rows.numbers[: len(split.labelled)] if split.has_a_pool else rows.numbers
        check_array(labelled, ensure_min_samples=2, estimator=self, **CHECKS)
        check_consistent_length(labelled, np.asarray(split.y))
        self.row_shape_, self.pixel_range_ = rows.numbers.shape[1:], pixel_range(rows.numbers)
        if self.encoder_ is None:
            self.n_features_in_ = rows.numbers.shape[1]
        return rows

    def _read(self, X: Any, with_numbers: bool = True) -> Inputs:
        X = self._in_training_order(X)
        if self.encoder_ is None:
            check_row_shape(X, expected=self.row_shape_, estimator=type(self).__name__)
            rows = Inputs(validate_data(self, X, reset=False, **CHECKS))
        else:
            rows = encode(self.encoder_, X)
        check_pixel_range(rows.numbers, self.pixel_range_)
        return rows

    def _start_fit(self) -> int:
        """Forget the last fit, which a failed one must not leave behind, and return the seed."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._check_parameters()
        return draw_seed(self.random_state)

    def _keep(
        self, sample: Sample, committee: Committee, calibration: Any, novelty: np.ndarray
    ) -> Self:
        """``novelty`` is that of the sample's rows, each held out."""
        origin, self.gaps_, self.committee_ = sample.origin, sample.gaps, committee
        self.examples_ = keep_examples(sample, committee, novelty)
        self.identities_, self.training_positions_ = (
            np.unique(origin.rows.identities),
            origin.positions,
        )
        self.folds_, self.held_out_novelty_ = map(origin.spread, (sample.folds.of_row, novelty))
        copies = np.bincount(origin.distinct.original)
        self.held_out_weights_ = origin.spread(sample.folds.sample_weight(by_class=False) / copies)
        self.n_unlabelled_ = origin.split.n_rows - len(origin.y)
        self.deciding_column_, self.remarks_ = (
            sample.deciding_column,
            remarks_on(sample.deciding_column),
        )
        self.remarks_ += () if origin.runs is None else (remark_on_runs(origin.runs),)
        self.calibration_ = calibration
        return self

    @property
    def _models(self) -> list[Any]:
        """This model or, with several targets, the one of each."""
        return vars(self).get("estimators_", [self])

    @property
    def _predictor(self) -> Any:
        if "estimators_" in vars(self):
            return SeveralTargets([each._predictor for each in self._models], self.is_joint_)
        return Predictor(
            self.committee_, self.calibration_, self.gaps_, getattr(self, "_refit", None)
        )

    def _answer(self, X: Any, request: Request = Request()) -> Any:  # noqa: B008
        check_is_fitted(self)
        return self._predictor(self._read(X, with_numbers=not request.is_plain), request)

    def _unlearned(self, X: Any, models: Sequence[Any]) -> tuple[np.ndarray, Inputs]:
        """Return the distinct rows of X that not all of these models have learned, and where."""
        rows = identify(X := self._in_training_order(X), self._read(X))
        if rows.numbers is None and not is_frame(X):
            # Such input is known by nothing but its place.
            return np.arange(rows.n_rows), rows
        places = np.flatnonzero(are_new(rows.identities, *(each.identities_ for each in models)))
        return places, rows if len(places) in (0, rows.n_rows) else rows.take(places)

    def _first_picks(self, X: Any, n: int) -> np.ndarray:
        return first_picks(X, n, getattr(self, "encoder", "auto"), draw_seed(self.random_state))

    def _in_training_order(self, X: Any) -> Any:
        return in_training_order(X, getattr(self, "feature_names_in_", None))

    def _reasons(self, decisions: Any, rates: dict[str, Any]) -> tuple[Reasons, list[Any]]:
        """Return what words the decisions, and each model's class numbers and probabilities."""
        raise NotImplementedError

    def _explained(self, said: Iterable[Any] = repeat(())) -> list[Explained]:
        """Return the models that kept examples, the best labelled first, if all did."""
        check_is_fitted(self)
        if not all(each.examples_ for each in self._models):
            return []
        found = [
            Explained(each._predictor, each.examples_, *own)
            for each, own in zip(self._models, said, strict=False)
        ]
        return sorted(found, key=lambda each: -len(each.examples.y))

    def _explain(
        self: Any,
        X: Any,
        steps: Sequence[Any],
        rows: Any,
        decisions: Any,
        rates: dict[str, Any],
        contributions: bool,
        is_filled: Any = None,
    ) -> Explanation:
        """Explain decisions on X, which a pipeline's ``steps`` have turned into ``rows``."""
        reasons, said = self._reasons(decisions, rates)
        models = self._explained(said)
        X, names = (
            X if steps else self._in_training_order(X),
            getattr(self, "feature_names_in_", None),
        )
        # Deciding has given the notes on these rows.
        with without_notes():
            batch = Batch(models[0], X, steps, self._read(rows)) if models else None
            return find_explanation(models, X, batch, reasons, contributions, is_filled, names)

    def _detect_shift(self, X: Any, steps: Sequence[Any], rows: Any, rate: float) -> Shift:
        check_argument("detect_shift", "false_alarm_rate", rate, FRACTION)
        if not (models := self._explained()):
            return Shift(False, [], math.nan)
        X = X if steps else self._in_training_order(X)
        return find_shift(Batch(models[0], X, steps, self._read(rows_to_test(rows))), models, rate)
