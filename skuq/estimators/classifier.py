"""A committee's probabilities, label sets and accepted rows."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.missing import without_the_pool
from skuq._utils.notes import note
from skuq._utils.targets import encode_classes
from skuq.active.picks import doubtful_picks
from skuq.committee.crossfit import Committee, Recipe, cross_fit
from skuq.estimators.base import CommitteeEstimator
from skuq.explanation.examples import with_the_file
from skuq.heldout.accepting import ERROR_RATE, error_rates, outcomes
from skuq.heldout.assessment import Assessment, assess_record
from skuq.heldout.calibration import Answer, Calibration, Stakes, calibrate
from skuq.heldout.decisions import Decisions, Request
from skuq.heldout.prevalence import class_costs, class_shares, share_table
from skuq.heldout.record import class_counts
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.sample.labels import split_labels
from skuq.sample.preparation import Sample, prepare
from skuq.sample.rows import Inputs

ErrorRate = float | Mapping[Any, float]


class CommitteeClassifier(ClassifierMixin, CommitteeEstimator):
    """The members' scores are stacked and calibrated."""

    class_prior: Any
    costs: Any

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the members, and calibrate them on held-out rows. Near-copies count once.

        Parameters
        ----------
        X : array-like
            For a low-shot estimator: a table, which may have empty cells, categories and dates;
            images of shape (N, H, W), (N, C, H, W) or (N, H, W, C); or whatever its ``encoder``
            takes. For a post-hoc estimator: whatever its model takes.
        y : array-like of shape (n_samples,)
            The labels. A row with None, NaN or ``missing_label`` is part of the pool.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        sample = self._prepare(X, y, groups)
        recipe = self._recipe(sample)
        committee, out_of_fold = cross_fit(recipe, sample)
        calibration = calibrate(committee, out_of_fold, sample, recipe, self._stakes(sample))
        return self._keep(sample, committee, calibration)

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        return dict.fromkeys(self.calibration_.dismissed, 0.0) | self.calibration_.stacking.factors

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return self._answer(X).proba

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of least expected cost or, for a trained model, its own.

        Without ``costs``, that is the most probable label.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        codes = self._answer(X).label
        return self.classes_[codes]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of right predictions.

        Parameters
        ----------
        X, y : array-like
            Rows like those given to ``fit``, and their labels. Rows without one are not counted.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The accuracy.
        """
        y, X, sample_weight = without_the_pool(y, self.missing_label, X, sample_weight)
        return super().score(X, y, sample_weight)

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
        return self._answer(X, Request(confidence_level=confidence_level)).sets

    def predict_accept(self, X: ArrayLike, error_rate: ErrorRate = ERROR_RATE) -> np.ndarray:
        """Mark the rows whose prediction can go through without a person.

        A row that :meth:`predict_novel` flags is never accepted. Where the labels are too few
        for the rate, no row is, and a note says why. :ref:`accepting` states what is promised.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        error_rate : float or dict, default=0.05
            The share of the accepted rows that may be wrong, and the share of each class's cases
            that may be accepted as something else. A dict gives the second by label. Classes that
            it leaves out get 0.05, and the first is then the largest of the classes' rates.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether each row is accepted.
        """
        return self._decide(X, Request(novelty=True), error_rate).accept

    def predict_decisions(
        self,
        X: ArrayLike,
        confidence_level: float = 0.9,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        error_rate: ErrorRate = ERROR_RATE,
    ) -> Decisions:
        """Return the predictions and every decision, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level, false_alarm_rate : float
            As in :meth:`predict_set` and :meth:`predict_novel`.
        error_rate : float or dict, default=0.05
            As in :meth:`predict_accept`.

        Returns
        -------
        Decisions
            A named tuple of ``label``, ``proba``, ``novelty``, ``sets``, ``novel`` and ``accept``.
        """
        check_argument("predict_set", "confidence_level", confidence_level, FRACTION)
        threshold = self.novelty_threshold(false_alarm_rate)
        request = Request(True, False, confidence_level, false_alarm_rate=false_alarm_rate)
        found = self._decide(X, request, error_rate)
        label, is_novel = self.classes_[found.label], found.novelty > threshold
        decisions = Decisions(label, found.proba, found.novelty, found.sets, is_novel, found.accept)
        return decisions._named(self.classes_.tolist())

    def assess(self, error_rate: ErrorRate = ERROR_RATE) -> Assessment:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        error_rate : float or dict, default=0.05
            The rate at which to count the rows that :meth:`predict_accept` would accept.

        Returns
        -------
        Assessment
            Accuracy, recall, calibration and suspect labels. It prints as a scorecard.
        """
        check_is_fitted(self)
        rates, calibration = error_rates(error_rate, self.classes_), self.calibration_
        limits, label_scores = calibration.limits(rates), np.exp(self.held_out_scores_)
        return assess_record(
            calibration.record,
            self.classes_,
            limits,
            rates,
            label_scores,
            self.training_positions_,
            self.remarks_,
        )

    def estimate_shares(self, X: Any, confidence_level: float = 0.9) -> pd.DataFrame:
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
        check_argument("estimate_shares", "confidence_level", confidence_level, FRACTION)
        proba = self.predict_proba(X)
        return share_table(proba, self.calibration_.record, self.classes_, confidence_level)

    def suggest_labels(self, X_pool: ArrayLike, n: int) -> np.ndarray:
        """Choose the rows whose labels would teach the model most.

        Before ``fit``, it chooses rows that cover the pool.

        Parameters
        ----------
        X_pool : array-like
            Unlabelled rows like those given to ``fit``.
        n : int
            How many to choose. Copies of a row, and rows that the model has learned, are never
            chosen, so a small pool may give fewer.

        Returns
        -------
        ndarray of int
            Positions in ``X_pool``, the best first.
        """
        check_argument("suggest_labels", "n", n, COUNT)
        if not self.__sklearn_is_fitted__():
            return self._first_picks(X_pool, n)
        places, rows = self._unlearned(X_pool, [self])
        return places[doubtful_picks([self._predictor], rows, n)] if len(places) else places

    def _recipe(self, sample: Sample) -> Recipe:
        raise NotImplementedError

    def _trained_classes(self, rows: Inputs, y: np.ndarray) -> np.ndarray | None:
        """Return the classes of a model that was trained elsewhere. They need not all be in y."""
        return None

    def _prepare(self, X: Any, y: Any, groups: Any) -> Sample:
        seed = self._start_fit()
        split = split_labels(y, self.missing_label, np.random.RandomState(seed))
        rows = self._read_training(X, split)
        known = self._trained_classes(rows, labels := column_or_1d(split.y, warn=True))
        self.classes_, codes = encode_classes(labels, known)
        return prepare(rows, codes, split, groups, self._cv, seed, is_trained=known is not None)

    def _stakes(self, sample: Sample) -> Stakes:
        counts = class_counts(sample.y, len(self.classes_), sample.origin.distinct.weights)
        self.class_count_, self.costs_ = (
            counts.round().astype(int),
            class_costs(self.costs, self.classes_),
        )
        shares = class_shares(self.class_prior, self.classes_, counts)
        return Stakes(shares, self.class_prior is not None, self.costs_)

    def _keep(self, sample: Sample, committee: Committee, calibration: Calibration) -> Self:
        scores = np.full(len(sample.y), np.nan)
        scores[calibration.record.weight_in_class > 0] = calibration.sets.scores
        self.held_out_scores_, self.class_prior_ = (
            sample.origin.spread(scores),
            calibration.record.shares,
        )
        super()._keep(sample, committee, calibration)
        if (record := calibration.record).unexplained and record.population and self.examples_:
            self.examples_ = with_the_file(
                self.examples_, sample, committee, record.population.novelty
            )
        for remark in (
            record.unexplained.remarks(record.weight_in_class.sum()) if record.unexplained else ()
        ):
            self.remarks_ += (remark,)
            note(remark)
        return self

    def _decide(self, X: Any, request: Request, error_rate: ErrorRate) -> Answer:
        check_is_fitted(self)
        rates = error_rates(error_rate, self.classes_)
        found = self._answer(X, request._replace(error_rates=rates))
        limits = self.calibration_.limits(rates, request.false_alarm_rate)
        if not (found.accept.any() or limits.share_accepted):
            note(self.calibration_.why_none(limits, rates, self.classes_))
        return found

    def _held_out_outcomes(self, error_rate: ErrorRate = ERROR_RATE) -> pd.DataFrame:
        """Return what became of the held-out rows, by their positions in the X given to fit."""
        limits = self.calibration_.limits(error_rates(error_rate, self.classes_))
        return outcomes(self.calibration_.record, limits, self.training_positions_)
