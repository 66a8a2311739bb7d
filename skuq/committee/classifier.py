"""A committee's probabilities, label sets and accepted rows."""

from collections.abc import Collection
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
from skuq.committee.crossfit import Committee, Seen, Training, cross_fit
from skuq.committee.estimator import FALSE_ALARM_RATE, CommitteeEstimator, Inputs, Need
from skuq.committee.recipes import Recipe
from skuq.heldout.assessment import Assessment, assess_record
from skuq.heldout.decisions import Decisions
from skuq.heldout.folds import Folds, make_folds
from skuq.heldout.judgement import Arrays, Judgement, Opinions, judge
from skuq.heldout.sets import is_plausible
from skuq.heldout.shares import class_counts, class_shares
from skuq.heldout.suggesting import by_margin
from skuq.metrics.uncertainty import FROM_PROBABILITIES

_NO_RECORD = "This model comes from skuq 0.1, which kept no held-out predictions. Fit it again."


class Answer(NamedTuple):
    """What a committee says of some rows. What was not needed is None."""

    proba: np.ndarray
    # The class's number.
    label: np.ndarray
    novelty: Any = None
    p_values: Any = None
    # The mutual information between the label and the fold.
    disagreement: Any = None


class CommitteeClassifier(ClassifierMixin, CommitteeEstimator):
    """The members' scores are weighed and added up."""

    class_prior: Any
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
        """Return the most probable label or, for a trained model, its own.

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
        return _sets(self._answer(X, Need.COVERAGE), confidence_level)

    def predict_accept(self, X: ArrayLike, error_rate: float = 0.05) -> np.ndarray:
        """Mark the rows whose prediction can go through without a person.

        A row that :meth:`predict_novel` flags is never accepted. Where the labels are too few
        for the rate, no row is, and a warning says how many it would take. :ref:`accepting`
        states what is promised.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        error_rate : float, default=0.05
            The share of the accepted rows that may be wrong.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether each row is accepted.
        """
        check_argument("predict_accept", "error_rate", error_rate, FRACTION)
        found = self._answer(X, Need.NOVELTY)
        return self._accept(found, error_rate, self.novelty_threshold())

    def predict_decisions(
        self,
        X: ArrayLike,
        confidence_level: float = 0.9,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        error_rate: float = 0.05,
    ) -> Decisions:
        """Return the predictions and every decision, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level, false_alarm_rate, error_rate : float
            As in :meth:`predict_set`, :meth:`predict_novel` and :meth:`predict_accept`.

        Returns
        -------
        Decisions
            A named tuple of ``label``, ``proba``, ``novelty``, ``sets``, ``novel`` and ``accept``.
        """
        check_argument("predict_set", "confidence_level", confidence_level, FRACTION)
        check_argument("predict_accept", "error_rate", error_rate, FRACTION)
        threshold = self.novelty_threshold(false_alarm_rate)
        found = self._answer(X, Need.NOVELTY | Need.COVERAGE)
        return Decisions(
            label=self.classes_[found.label],
            proba=found.proba,
            novelty=found.novelty,
            sets=_sets(found, confidence_level),
            novel=found.novelty > threshold,
            accept=self._accept(found, error_rate, threshold),
        )

    def assess(self, error_rate: float = 0.05) -> Assessment:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        error_rate : float, default=0.05
            The rate at which to count the rows that :meth:`predict_accept` would accept.

        Returns
        -------
        Assessment
            Accuracy, recall, calibration and suspect labels. It prints as a scorecard.
        """
        check_argument("assess", "error_rate", error_rate, FRACTION)
        is_familiar = self._held_out_familiar(self.novelty_threshold())
        record = self.judgement_.record
        if record is None:
            raise ValueError(_NO_RECORD)
        accepted = is_familiar & (
            record.confidence >= record.lowest_confidence(error_rate, is_familiar)
        )
        return assess_record(
            record, self.classes_, accepted, error_rate, np.exp(self.held_out_scores_)
        )

    def _recipe(self, training: Training) -> tuple[Training, Recipe]:
        """Choose the members. An estimator may also amend the training rows."""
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

    def _make_folds(self, y: np.ndarray, units: np.ndarray, rng: np.random.RandomState) -> Folds:
        counts = class_counts(y, len(self.classes_))
        self.class_count_ = counts.astype(int)
        self.class_prior_ = class_shares(self.class_prior, self.classes_, counts)
        return make_folds(y, units, self._n_folds(), rng)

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
        judgement = judge(
            held_out._replace(scores=self._terms(held_out.scores)),
            training.folds,
            recipe.prior,
            recipe.signals,
            self.class_prior_,
            self._own_labels(committee, training.given_X, held_out.scores),
            recipe.is_cross_fitted,
        )
        self.unseated_ = [
            name for name in committee.members if name not in judgement.weights.factors
        ]
        return committee.without(self.unseated_), judgement

    def _keep_held_out(self, judgement: Any, y: np.ndarray, stand_in: np.ndarray) -> None:
        scores = np.full(len(judgement.record.labels), np.nan)
        scores[judgement.record.evidence_in_class > 0] = judgement.sets.scores
        self.held_out_scores_ = scores[stand_in]

    def _answer_chunk(self, seen: Seen, need: Need) -> Answer:
        judgement = self.judgement_
        opinions = self.committee_.consult(seen, bool(need), Need.NOVELTY in need)
        # Far from the training rows, no member's opinion is worth anything.
        nearness = seen["nearness"][:, None] if "nearness" in seen else 1
        logits = judgement.weights(self._terms(opinions.scores)) * nearness + judgement.log_prior
        own = self._own_labels(self.committee_, seen["given"], opinions.scores)
        found = Answer(softmax(logits, axis=1), logits.argmax(axis=1) if own is None else own)
        if Need.NOVELTY in need:
            found = found._replace(novelty=judgement.novelty_of(opinions))
        if need & (Need.COVERAGE | Need.PARTS):
            by_fold = judgement.weights(self._terms(opinions.by_fold)) * nearness
        if Need.COVERAGE in need:
            found = found._replace(p_values=judgement.sets.p_values(log_softmax(by_fold, axis=2)))
        if Need.PARTS in need:
            draws = softmax(by_fold + judgement.log_prior, axis=2)
            gap = entr(draws.mean(axis=0)) - entr(draws).mean(axis=0)
            found = found._replace(disagreement=gap.sum(axis=1).clip(0))
        return found

    def _predict(self, X: Any, names: Collection[str]) -> Arrays:
        need = Need.NOVELTY if "novelty" in names else Need.NOTHING
        if {"expected_entropy", "mutual_information"} & set(names):
            need |= Need.PARTS
        answer = self._answer(X, need)
        found = {name: measure(answer.proba) for name, measure in FROM_PROBABILITIES.items()}
        if Need.PARTS in need:
            found["mutual_information"] = np.minimum(answer.disagreement, found["entropy"])
            found["expected_entropy"] = found["entropy"] - found["mutual_information"]
        return found | {"proba": answer.proba, "novelty": answer.novelty}

    def _most_doubtful_first(self, X: Any) -> np.ndarray:
        return by_margin(self._answer(X).proba)

    def _held_out_familiar(self, threshold: float) -> np.ndarray:
        return self.judgement_.alarm.scores <= threshold

    def _accept(self, found: Answer, error_rate: float, threshold: float) -> np.ndarray:
        record, lowest = self.judgement_.record, np.inf
        if record is not None:
            lowest = record.lowest_confidence(error_rate, self._held_out_familiar(threshold))
        if lowest == np.inf:
            note(
                record.why_none_is_accepted(error_rate)
                if record
                else f"No row is accepted. {_NO_RECORD}"
            )
        confidence = found.proba[np.arange(len(found.proba)), found.label]
        return (confidence >= lowest) & (found.novelty <= threshold)


def _sets(found: Answer, confidence_level: float) -> np.ndarray:
    sets = is_plausible(found.p_values, confidence_level)
    sets[np.arange(len(sets)), found.label] = True
    return sets
