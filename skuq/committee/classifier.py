"""A committee's probabilities, label sets and accepted rows."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skuq._utils.classes import encode_classes
from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.missing import check_labels
from skuq._utils.notes import note
from skuq._utils.sklearn_private import count_rows
from skuq.committee.batches import Batches
from skuq.committee.crossfit import Committee, Seen, Training, cross_fit
from skuq.committee.estimator import FALSE_ALARM_RATE, FIT_AGAIN, CommitteeEstimator, Request
from skuq.committee.inputs import Inputs
from skuq.committee.pool import Pool
from skuq.committee.recipes import Recipe
from skuq.heldout.accepting import ERROR_RATE, Limits, error_rates, find_limits, why_none
from skuq.heldout.assessment import Assessment, assess_record
from skuq.heldout.copies import Distinct
from skuq.heldout.decisions import Decisions
from skuq.heldout.folds import Folds, make_folds
from skuq.heldout.judgement import Arrays, Judgement, Opinions, Unlabelled, judge
from skuq.heldout.sets import is_plausible
from skuq.heldout.shares import class_costs, class_counts, class_shares
from skuq.heldout.suggesting import by_margin
from skuq.heldout.weights import fit_weights
from skuq.metrics.uncertainty import FROM_PROBABILITIES

ErrorRate = float | Mapping[Any, float]
_NO_RECORD = "This model comes from skuq 0.1, which kept no held-out predictions. Fit it again."


class Answer(NamedTuple):
    """What a committee says of some rows. What was not needed is None."""

    proba: np.ndarray
    # The class's number.
    label: np.ndarray
    novelty: Any = None
    sets: Any = None
    accept: Any = None
    # The mutual information between the label and the fold.
    disagreement: Any = None


class CommitteeClassifier(Batches, ClassifierMixin, CommitteeEstimator):
    """The members' scores are weighed and added up."""

    class_prior: Any
    costs: Any
    judgement_: Judgement
    _prediction_name = "proba"

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        return dict.fromkeys(self.unseated_, 0.0) | self.judgement_.weights.factors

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
            Rows like those given to ``fit``, and their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The accuracy.
        """
        check_labels(y)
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
        return Decisions(label, found.proba, found.novelty, found.sets, is_novel, found.accept)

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
        rates, record = error_rates(error_rate, self.classes_), self.judgement_.record
        if record is None:
            raise ValueError(_NO_RECORD)
        limits, label_scores = self._limits(rates, FALSE_ALARM_RATE), np.exp(self.held_out_scores_)
        return assess_record(record, self.classes_, limits, rates, label_scores, self._remarks())

    def _recipe(self, training: Training) -> tuple[Training, Recipe]:
        """Choose the members. An estimator may also amend the training rows."""
        raise NotImplementedError

    def _share_to_gain(self, training: Training, recipe: Recipe, held_out: Arrays) -> float:
        """Return the share of the errors that twice the labels would remove."""
        raise NotImplementedError

    def _terms(self, scores: Arrays) -> Arrays:
        """Return what is weighed, given the members' scores."""
        return scores

    def _own_labels(self, committee: Committee, X: Any, scores: Arrays) -> np.ndarray | None:
        """Return the labels, if they are not just the most probable ones."""
        return None

    def _check_held_out(self, committee: Committee, held_out: Opinions, folds: Folds) -> None:
        """Warn of held-out scores that cannot be trusted."""

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        self.classes_, codes = encode_classes(y)
        return codes

    def _make_folds(self, y: np.ndarray, distinct: Distinct, rng: np.random.RandomState) -> Folds:
        counts = class_counts(y, len(self.classes_), distinct.weights)
        self.class_count_ = counts.round().astype(int)
        self.class_prior_ = class_shares(self.class_prior, self.classes_, counts)
        self.costs_ = class_costs(self.costs, self.classes_)
        return make_folds(y, distinct.units, self._n_folds(), rng)

    def _learn(self, training: Training) -> tuple[Committee, Judgement]:
        training, recipe = self._recipe(training)
        committee, held_out = cross_fit(
            training,
            recipe.views,
            recipe.members,
            recipe.distances,
            self._rows_per_chunk(training.X),
        )
        self._check_held_out(committee, held_out, training.folds)
        folds, terms = training.folds, self._terms(held_out.scores)
        weights = fit_weights(terms, folds.y, folds.evidence() * folds.held_out, recipe.prior)
        self.unseated_ = [name for name in committee.members if name not in weights.factors]
        self.committee_ = committee.without(self.unseated_)
        judgement = judge(
            held_out._replace(scores=terms),
            folds,
            weights,
            recipe.signals,
            self.class_prior_,
            self.costs_,
            self._own_labels(committee, training.given_X, held_out.scores),
            recipe.is_cross_fitted,
            training.pool and self._consult_on(training.pool),
        )
        if recipe.is_cross_fitted and judgement.record and not self._is_a_stand_in:
            share = self._share_to_gain(training, recipe, held_out.scores)
            judgement = replace(judgement, record=replace(judgement.record, share_to_gain=share))
        self.class_prior_ = np.exp(judgement.log_prior) if training.pool else self.class_prior_
        return self.committee_, judgement

    def _consult_on(self, pool: Pool) -> Unlabelled:
        chunks = {}

        def consult(rows: slice) -> None:
            seen = self._look(Inputs(pool.X, pool.given), rows)
            chunks[rows.start] = self.committee_.consult(seen, True, True)

        self._work(consult, len(pool.X), self._rows_per_chunk(pool.X))
        scores, by_fold, distances = (
            {name: np.concatenate([each[name] for each in parts], axis) for name in parts[0]}
            for parts, axis in zip(
                zip(*map(chunks.get, sorted(chunks)), strict=True), (0, 1, 0), strict=True
            )
        )
        return Unlabelled(
            Opinions(self._terms(scores), self._terms(by_fold), distances),
            self._own_labels(self.committee_, pool.given, scores),
            self.class_prior is None,
        )

    def _keep_held_out(self, judgement: Any, y: np.ndarray, stand_in: np.ndarray) -> None:
        scores = np.full(len(judgement.record.labels), np.nan)
        scores[judgement.record.evidence_in_class > 0] = judgement.sets.scores
        self.held_out_scores_ = scores[stand_in]

    def _answer_chunk(self, seen: Seen, request: Request) -> Answer:
        judgement, n_rows = self.judgement_, count_rows(seen["given"])
        opinions = self.committee_.consult(
            seen, not request.is_plain, request.novelty, request.parts
        )
        lost, is_blind = seen.get("lost", np.zeros(n_rows)), seen.get("is_blind", False)
        # Far from the training rows, or without its cells, no member's opinion is worth anything.
        trust = (seen.get("nearness", 1) * np.where(is_blind, 1, 1 - lost))[:, None]
        logits = judgement.weights(self._terms(opinions.scores)) * trust + judgement.log_prior
        own = self._own_labels(self.committee_, seen["given"], opinions.scores)
        label = (logits + np.log(self.costs_)).argmax(axis=1) if own is None else own
        found = Answer(softmax(logits, axis=1), label)
        if request.novelty:
            found = found._replace(novelty=judgement.novelty_of(opinions))
        if request.error_rates is not None:
            found = found._replace(accept=~np.broadcast_to(is_blind, n_rows))
        if request.confidence_level or request.parts:
            by_fold = judgement.weights(self._terms(opinions.by_fold)) * trust
        if level := request.confidence_level:
            sets = is_plausible(judgement.sets.p_values(log_softmax(by_fold, axis=2)), level)
            sets[np.arange(n_rows), found.label] = sets[lost >= 1] = True
            found = found._replace(sets=sets)
        if request.parts:
            draws = softmax(by_fold + judgement.log_prior, axis=2)
            gap = entr(draws.mean(axis=0)) - entr(draws).mean(axis=0)
            found = found._replace(disagreement=gap.sum(axis=1).clip(0))
        return found

    def _answer_in_chunks(self, inputs: Inputs, request: Request) -> Answer:
        found = super()._answer_in_chunks(inputs, request)
        if request.error_rates is None:
            return found
        limits = self._limits(request.error_rates, request.false_alarm_rate)
        passes = limits.are_met(found.proba, found.label, found.novelty)
        return found._replace(accept=found.accept & passes)

    def _limits(self, rates: np.ndarray, false_alarm_rate: float) -> Limits:
        return find_limits(self.judgement_.record, rates, self.novelty_threshold(false_alarm_rate))

    def _decide(self, X: Any, request: Request, error_rate: ErrorRate) -> Answer:
        check_is_fitted(self)
        rates, record = error_rates(error_rate, self.classes_), self.judgement_.record
        found = self._answer(X, request._replace(error_rates=rates))
        if record is None:
            note(f"No row is accepted. {_NO_RECORD}")
        elif self.is_outdated_:
            note(FIT_AGAIN)
        if record and not found.accept.any():
            limits = self._limits(rates, request.false_alarm_rate)
            if not limits.share_accepted:
                note(why_none(record, limits, rates, self.classes_))
        return found

    def _predict(self, X: Any, names: Collection[str]) -> Arrays:
        parts = bool({"expected_entropy", "mutual_information"} & set(names))
        answer = self._answer(X, Request("novelty" in names, parts))
        found = {name: measure(answer.proba) for name, measure in FROM_PROBABILITIES.items()}
        if parts:
            found["mutual_information"] = np.minimum(answer.disagreement, found["entropy"])
            found["expected_entropy"] = found["entropy"] - found["mutual_information"]
        return found | {"proba": answer.proba, "novelty": answer.novelty}

    def _most_doubtful_first(self, inputs: Inputs) -> np.ndarray:
        return by_margin(self._answer_inputs(inputs, Request()).proba)
