"""A committee's probabilities, label sets and accepted rows."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.missing import without_the_pool
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq._utils.targets import encode_classes
from skuq.active.picks import doubtful_picks
from skuq.committee.crossfit import Committee, Recipe, cross_fit
from skuq.committee.detector_recipes import detector_recipe
from skuq.committee.members.related import with_related_labels
from skuq.committee.recipes import posthoc_recipe
from skuq.estimators.base import CommitteeEstimator
from skuq.estimators.several import Fitter, fit_each, has_several
from skuq.explanation.examples import with_the_file
from skuq.explanation.reasons import Reasons, reasons_for_labels, reasons_for_several_labels
from skuq.heldout.accepting import ERROR_RATE, error_rates, outcomes
from skuq.heldout.assessment import Assessment, assess_record
from skuq.heldout.calibration import Calibration, Stakes, calibrate
from skuq.heldout.decisions import Decisions, Request
from skuq.heldout.prevalence import class_costs, class_shares, share_table
from skuq.heldout.record import class_counts
from skuq.heldout.regression_assessment import TargetsAssessment
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.sample.gaps import Gaps
from skuq.sample.labels import Split, read_targets, split_labels
from skuq.sample.preparation import Sample, prepare
from skuq.sample.rows import Inputs

ErrorRate = float | Mapping[Any, float]


class CommitteeClassifier(ClassifierMixin, CommitteeEstimator):
    """The members' scores are stacked and calibrated.

    With several labels for a row, it reads the rows once and holds a copy of itself for each.
    """

    missing_label: Any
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
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels. A row with None, NaN or ``missing_label`` is part of the pool. Where a row
            can have several labels, each has a column of 0 and 1.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        seed = self._start_fit()
        _refuse_lists_of_labels(y, self.missing_label)
        if has_several(y):
            fit_each(self, X, y, groups, seed)
            self.classes_ = np.array([each.classes_ for each in self._models])
            return self
        split = split_labels(y, self.missing_label, np.random.RandomState(seed))
        sample = self._prepare(self._read_training(X, split), split, groups, self._cv, seed)
        return self._learn(*self._with_the_input(X, sample, self._recipe(sample)))

    def _prepare(self, rows: Inputs, split: Split, groups: Any, cv: Any, seed: int) -> Sample:
        known = self._trained_classes(rows, labels := column_or_1d(split.y, warn=True))
        self.classes_, codes = encode_classes(labels, known)
        return prepare(rows, codes, split, groups, cv, seed, is_trained=known is not None)

    def _with_the_input(self, X: Any, sample: Sample, recipe: Recipe) -> tuple[Sample, Recipe]:
        """Add any member that needs more of X than its numbers."""
        return sample, recipe

    def _learn(self, sample: Sample, recipe: Recipe) -> Self:
        committee, out_of_fold = cross_fit(recipe, sample)
        calibration = calibrate(committee, out_of_fold, sample, recipe, self._stakes(sample))
        return self._keep_calibrated(sample, committee, calibration)

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        if len(self._models) > 1:
            return pd.DataFrame([each.weights_ for each in self._models]).fillna(0).mean().to_dict()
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
            Probabilities, in the order of ``classes_``. Of several labels, that of each.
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
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The labels.
        """
        return self._labels(self._answer(X).label)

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
            The accuracy. A row with several labels is right if all that it is known by are.
        """
        if has_several(y):
            truth = read_targets(y, self.missing_label, np.random.RandomState(0), fewest=0)
            is_right = ((truth.values == self.predict(X)) | np.isnan(truth.values)).all(axis=1)
            weights = None if sample_weight is None else np.asarray(sample_weight)[truth.labelled]
            return float(np.average(is_right[truth.labelled], weights=weights))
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
            The sets, with columns in the order of ``classes_``. Of several labels, the shape is
            (n_samples, n_labels, 2): whether each may be 0, and whether it may be 1.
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
            Of several labels, both hold for each on its own, and a dict gives both by its name.

        Returns
        -------
        ndarray of bool, of shape (n_samples,) or (n_samples, n_labels)
            Whether each row, or each of its labels, is accepted.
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
        label, is_novel = self._labels(found.label), found.novelty > threshold
        decisions = Decisions(label, found.proba, found.novelty, found.sets, is_novel, found.accept)
        return decisions._named(getattr(self, "target_names_", None) or self.classes_.tolist())

    def assess(self, error_rate: ErrorRate = ERROR_RATE) -> Any:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        error_rate : float or dict, default=0.05
            The rate at which to count the rows that :meth:`predict_accept` would accept.

        Returns
        -------
        Assessment or TargetsAssessment
            Accuracy, recall, calibration and suspect labels; with several labels, those of each.
            It prints as a scorecard.
        """
        rates = self._rates(error_rate)
        found = [each._assess(own) for each, own in zip(self._models, rates, strict=True)]
        if len(found) == 1:
            return found[0]
        return TargetsAssessment(dict(zip(self.target_names_, found, strict=True)))

    def _assess(self, rates: np.ndarray) -> Assessment:
        calibration = self.calibration_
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
            For each class or label its ``share``, and the interval's ends ``low`` and ``high``.
            Multiply by the number of rows to get counts.
        """
        check_argument("estimate_shares", "confidence_level", confidence_level, FRACTION)
        proba = self.predict_proba(X)
        if len(self._models) == 1:
            return share_table(proba, self.calibration_.record, self.classes_, confidence_level)
        tables = (
            share_table(
                np.c_[1 - own, own], each.calibration_.record, each.classes_, confidence_level
            )
            for each, own in zip(self._models, proba.T, strict=True)
        )
        return pd.DataFrame([each.loc[1] for each in tables], self.target_names_)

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
        places, rows = self._unlearned(X_pool, self._models)
        predictors = [each._predictor for each in self._models]
        return places[doubtful_picks(predictors, rows, n)] if len(places) else places

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _recipe(self, sample: Sample) -> Recipe:
        raise NotImplementedError

    def _trained_classes(self, rows: Inputs, y: np.ndarray) -> np.ndarray | None:
        """Return the classes of a model that was trained elsewhere. They need not all be in y."""
        return None

    def _fitters(self, rows: Inputs, Y: np.ndarray, names: list[str]) -> tuple[list[Fitter], bool]:
        for name, values in zip(names, Y.T, strict=True):
            if len(others := values[~np.isnan(values) & ~np.isin(values, (0, 1))]):
                raise ValueError(
                    f"y has several columns, so each is a label that holds or not. But {name!r} "
                    f"has {others[0]:g}, and not 0 or 1. Fit a model for each column of classes."
                )
        models = [self._for_label(names, place) for place in range(len(names))]
        others = (np.delete(Y[~np.isnan(y)], place, axis=1) for place, y in enumerate(Y.T))
        pairs = zip(models, others, strict=True)
        return [partial(each._fit_label, own) for each, own in pairs], False

    def _for_label(self, names: list[str], place: int) -> Self:
        """Return a copy that takes one label for the second of two classes."""
        model = copy.copy(self)
        for name in "class_prior", "costs":
            value = _by_label(name, getattr(self, name), names)[place]
            setattr(model, name, None if value is None else {1: value})
        return model

    def _fit_label(
        self, others: np.ndarray, rows: Inputs, split: Split, groups: Any, cv: Any, seed: int
    ) -> Self:
        split = split._replace(y=(y := split.y.astype(np.int64)))
        if np.ptp(y) or self._trained_classes(rows, y) is not None:
            sample = self._prepare(rows, split, groups, cv, seed)
            return self._learn(sample, with_related_labels(self._recipe(sample), sample, others))
        # A label that never varies, as in a search's folds, is as likely as one more row makes it.
        self.classes_, marks = np.arange(2), np.append(y, 1 - y[0])
        guess = DummyClassifier().fit(marks[:, None], marks)
        sample = prepare(rows, y, split, groups, cv, seed, is_trained=True)
        if gaps := sample.gaps:
            sample = replace(sample, gaps=Gaps(gaps.medians, gaps.importance, gaps.shares_empty))
        recipe = posthoc_recipe(sample, guess, True, True)
        if sample.X is not None:
            own = detector_recipe(sample)
            recipe = recipe._replace(views=own.views, distances=own.distances, signals=own.signals)
        return self._learn(sample, recipe)

    def _stakes(self, sample: Sample) -> Stakes:
        counts = class_counts(sample.y, len(self.classes_), sample.origin.distinct.weights)
        self.class_count_, self.costs_ = (
            counts.round().astype(int),
            class_costs(self.costs, self.classes_),
        )
        shares = class_shares(self.class_prior, self.classes_, counts)
        return Stakes(shares, self.class_prior is not None, self.costs_)

    def _keep_calibrated(
        self, sample: Sample, committee: Committee, calibration: Calibration
    ) -> Self:
        scores = np.full(len(sample.y), np.nan)
        scores[calibration.record.weight_in_class > 0] = calibration.sets.scores
        self.held_out_scores_, self.class_prior_ = (
            sample.origin.spread(scores),
            calibration.record.shares,
        )
        self._keep(
            sample,
            committee.without(calibration.dismissed),
            calibration,
            calibration.record.novelty,
        )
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

    def _rates(self, error_rate: ErrorRate) -> list[np.ndarray]:
        """Return the classes' rates for each model."""
        check_is_fitted(self)
        if len(self._models) == 1:
            return [error_rates(error_rate, self.classes_)]
        if hasattr(error_rate, "items"):
            error_rate = {str(name): rate for name, rate in error_rate.items()}
        return list(error_rates(error_rate, np.array(self.target_names_))[:, None].repeat(2, 1))

    def _labels(self, codes: np.ndarray) -> np.ndarray:
        return self._models[0].classes_[codes]

    def _decide(self, X: Any, request: Request, error_rate: ErrorRate) -> Any:
        rates, names = self._rates(error_rate), getattr(self, "target_names_", None)
        found = self._answer(X, request._replace(error_rates=np.squeeze(rates)))
        if names:
            is_familiar = found.novelty <= self.novelty_threshold(request.false_alarm_rate)
            found = found._replace(accept=found.accept & is_familiar[:, None])
        for place, accept in enumerate(found.accept.reshape(len(found.accept), -1).T):
            model, own = self._models[place], rates[place]
            limits = model.calibration_.limits(own, request.false_alarm_rate)
            if not (accept.any() or limits.share_accepted):
                why = model.calibration_.why_none(limits, own, model.classes_)
                note(f"Label {names[place]!r}: {why}" if names else why)
        return found

    def _reasons(self, decisions: Any, rates: dict[str, Any]) -> tuple[Reasons, list[Any]]:
        if len(self._models) > 1:
            both = np.stack([1 - decisions.proba.T, decisions.proba.T], axis=-1)
            said = list(zip(decisions.label.T, both, strict=True))
            return partial(reasons_for_several_labels, decisions, self.target_names_), said
        labels = pd.Index(self.classes_).get_indexer(decisions.label)
        limits = self.calibration_.limits(self._rates(rates.get("error_rate", ERROR_RATE))[0])
        arguments = decisions, self.classes_, labels, limits.share_accepted > 0
        return partial(reasons_for_labels, *arguments), [(labels, decisions.proba)]

    def _held_out_outcomes(self, error_rate: ErrorRate = ERROR_RATE) -> pd.DataFrame:
        """Return what became of the held-out rows, by their positions in the X given to fit."""
        limits = self.calibration_.limits(error_rates(error_rate, self.classes_))
        return outcomes(self.calibration_.record, limits, self.training_positions_)


def _refuse_lists_of_labels(y: Any, missing_label: Any) -> None:
    cells = np.atleast_1d(np.asarray(y, dtype=object))
    first = cells.flat[0] if cells.size else None
    is_a_word = isinstance(first, str) and first.isalpha() and first != missing_label
    if isinstance(first, list | tuple | set) or (is_a_word and has_several(cells)):
        raise ValueError(
            f"y holds {first!r}. Several labels for a row take a column of 0 and 1 for each, as "
            "scikit-learn's MultiLabelBinarizer makes of lists."
        )


def _by_label(parameter: str, given: Any, names: list[str]) -> list[Any]:
    """Return a parameter's value for each of several labels, or None."""
    if given is not None and not hasattr(given, "items"):
        if len(given) != len(names):
            raise ValueError(f"{parameter} has {len(given)} values, for {len(names)} labels.")
        return list(given)
    values = {} if given is None else {str(name): each for name, each in given.items()}
    if unknown := values.keys() - set(names):
        raise ValueError(
            f"{parameter} names {listed(sorted(unknown))}, but the labels are {listed(names, 10)}."
        )
    return [values.get(name) for name in names]
