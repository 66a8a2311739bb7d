"""The audit itself: ask, learn, draw, and stop once the rate is proved."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, indexable

from skuq._utils.constraints import FRACTION, check_argument
from skuq._utils.notes import note
from skuq._utils.seeds import draw_seed
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.audit.bound import OPEN, UNCLEAR, UNSEEN
from skuq.audit.learning import (
    embedding_once,
    fitted_clone,
    is_frozen,
    joined,
    suggested,
    updated,
)
from skuq.audit.ledger import Ledger
from skuq.audit.planning import best_plan, can_be_proved, is_finished, take_step

_SMALLEST_ROUND, _GROWTH, _CANDIDATES_PER_PICK = 30, 0.15, 5
# A new fit pays once the answers have grown by this factor, unless only so few are left to give.
_GROWTH_TO_REFIT, _TOO_FEW_TO_REFIT = 1.1, 20
# A model whose plan is still to see every row after this share of them will hardly catch up.
_SHARE_TO_GIVE_UP = 0.25
# One class alone is learned once a second, as common as the rate, would have shown this often.
_CASES_TO_MISS = 5


class Audit:
    """Label a batch with few answers from a person, and prove how few of the labels are wrong.

    It asks about the doubtful rows, learns from the answers, and checks rows that it draws at
    random. The proof rests on those draws alone, so it holds for any model and any shift.
    :doc:`/audit` states it.

    Parameters
    ----------
    model : classifier
        Any with ``predict_proba``, fitted or not. It is never changed: clones learn the answers,
        unless it is a ``FrozenEstimator``.
    X : array-like
        The batch, as the model takes it.
    error_rate : float, default=0.05
        The share of the labels that may be wrong, among those that nobody sees.
    confidence_level : float, default=0.95
        How often an audit keeps to that rate, at the least.
    labelled : tuple of (X, y), default=None
        Rows that were labelled before, such as the model's own. Clones learn them with the
        answers. Without them, a fitted model is kept inside an :class:`UpdatedClassifier`.
    random_state : int or RandomState, default=None
        Fixes the draws. To audit again with another, until the result pleases, voids the proof.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skuq import Audit, LowShotClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> audit = Audit(LowShotClassifier(random_state=0), X, error_rate=0.1, random_state=0)
    >>> while len(rows := audit.ask()):
    ...     audit.tell(rows, y[rows])
    >>> bool(audit.accept.mean() > 0.8), audit.error_bound <= 0.1
    (True, True)
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        *,
        error_rate: float = 0.05,
        confidence_level: float = 0.95,
        labelled: tuple[Any, ArrayLike] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        check_argument("Audit", "error_rate", error_rate, FRACTION)
        check_argument("Audit", "confidence_level", confidence_level, FRACTION)
        check_argument("Audit", "labelled", labelled, tuple, list, None)
        if not hasattr(model, "predict_proba"):
            raise TypeError(f"An audit needs predict_proba, and {type(model).__name__} has none.")
        if np.ndim(getattr(model, "classes_", [])) > 1:
            raise ValueError(
                "An audit needs one label for each row, and the model gives several. Audit each "
                "of its estimators_ on its own."
            )
        if not count_rows(X):
            raise ValueError("X has no rows to audit.")
        self.error_rate, self.confidence_level = error_rate, confidence_level
        self._X, self._given = indexable(X)[0], model
        self._is_fitted = hasattr(model, "classes_")
        self._is_frozen = self._is_fitted and is_frozen(model)
        seed, n_rows = draw_seed(random_state), count_rows(X)
        self._ledger = Ledger.blank(n_rows, seed, float(error_rate), float(1 - confidence_level))
        # The model that chooses the rows; and the one last given out, with what it had learned.
        self._model = self._final = model if self._is_fitted else None
        self._final_answers = self._ledger.answers.copy()
        self._with_old_X, self._old_y = None, np.array([], dtype=object)
        if labelled is not None:
            check_consistent_length(*labelled)
            self._with_old_X, self._old_y = joined(labelled[0], self._X), _as_labels(labelled[1])
        classes = _as_labels(getattr(self._model, "classes_", []))
        self._old_classes = list(dict.fromkeys([*classes, *self._old_y[pd.notna(self._old_y)]]))
        self._codes_of(self._old_classes)

    def ask(self) -> np.ndarray:
        """Return the rows for a person to label now, or none once the audit is done.

        Until all of a round's rows have an answer, it returns those that are still open. Their
        order does not show which of them are the checks.

        Returns
        -------
        ndarray of int
            Positions in X.
        """
        ledger = self._ledger
        if not (ledger.answers == OPEN).any() and not self._is_done():
            with embedding_once():
                self._learn_if_it_pays()
                if not self._is_done():
                    ledger.n_rounds += 1
                    ledger.open(self._choose())
        return np.flatnonzero(ledger.answers == OPEN)

    def tell(self, rows: ArrayLike, answers: ArrayLike) -> None:
        """Take a person's answers. A later answer for a row corrects the earlier one.

        Parameters
        ----------
        rows : array-like of int
            Positions in X. They need not be all that were asked about, nor only those.
        answers : array-like
            A label for each, which may be a new class. None, where the person cannot tell,
            counts as an error of the model's.
        """
        ledger, rows, answers = self._ledger, np.atleast_1d(rows), _as_labels(answers)
        if rows.shape != answers.shape or rows.ndim != 1:
            raise ValueError(f"rows has shape {rows.shape}, but answers has {answers.shape}.")
        if not len(rows):
            return
        if rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(ledger.answers):
            raise ValueError(f"rows must be positions in X, from 0 to {len(ledger.answers) - 1}.")
        codes, is_clear = np.full(len(rows), UNCLEAR), pd.notna(answers)
        codes[is_clear] = self._codes_of(answers[is_clear].tolist())
        ledger.answers[rows] = codes
        # A class that was only a typo takes the model's labels with it.
        classes = ledger.codes_of(self._classes())
        ledger.labels[(ledger.answers == UNSEEN) & ~np.isin(ledger.labels, classes)] = UNSEEN

    def count_classes(self) -> pd.DataFrame:
        """Say how many rows of the batch each class has, once the audit is done.

        Returns
        -------
        DataFrame
            By class: the rows ``answered`` and ``accepted`` as it; the ends ``low`` and ``high``
            of its true count, which are proved; and a ``forecast`` of that count, with the share
            of it that is ``lost`` under other labels. Rows that nobody could label are left out.
        """
        if not self._is_done():
            raise ValueError("The audit is not done: answer the rows that ask() returns.")
        ledger, n_wrong = self._ledger, self._ledger.most_errors()
        answered, accepted = (
            np.bincount(codes, minlength=len(ledger.classes))
            for codes in (ledger.answers[ledger.answers >= 0], ledger.labels[ledger.unseen])
        )
        outlook = ledger.outlook()
        found = {
            "answered": answered,
            "accepted": accepted,
            "low": answered + (accepted - n_wrong).clip(0),
            "high": answered + (accepted + n_wrong).clip(0, accepted.sum()),
            "forecast": outlook.counts,
            "lost": outlook.losses.sum(axis=0) / outlook.counts.clip(1),
        }
        return pd.DataFrame(found, ledger.classes).loc[self._classes()].sort_index()

    @property
    def labels(self) -> np.ndarray:
        """A label for every row: a person's, or else the model's, or None before there is one."""
        ledger = self._ledger
        labels = ledger.names_of(np.where(ledger.answers >= 0, ledger.answers, ledger.labels))
        return np.array(labels.tolist())

    @property
    def accept(self) -> np.ndarray:
        """Whether each row goes through unseen. None does before the audit is done."""
        return (self._ledger.answers == UNSEEN) & self._is_done()

    @property
    def error_bound(self) -> float:
        """The share of the labels that can be wrong, among the rows not asked about so far."""
        ledger = self._ledger
        return ledger.most_errors() / max(len(ledger.unseen), 1) if ledger.has_labels else 1.0

    @property
    def answers_left(self) -> int:
        """A forecast of the answers still needed, if the model were to learn nothing more."""
        ledger = self._ledger
        n_open, n_asked = np.sum(ledger.answers == OPEN), np.sum(ledger.answers != UNSEEN)
        return 0 if self._is_done() else max(int(n_open + max(ledger.planned - n_asked, 0)), 1)

    @property
    def model(self) -> Any:
        """A model that has learned all answers so far, or None if none could be fitted yet.

        The proof is of :attr:`labels`, which may come from an earlier one.
        """
        answers = self._ledger.answers.clip(-1)
        is_behind = self._final is None or (self._final_answers != answers).any()
        if is_behind and self._can_learn():
            with embedding_once():
                if (taught := self._taught(is_final=True)) is not None:
                    self._final = taught
            self._final_answers = answers
        return self._final

    def _classes(self) -> list[Any]:
        codes = np.unique(self._ledger.answers[self._ledger.answers >= 0])
        return list(dict.fromkeys([*self._old_classes, *self._ledger.names_of(codes)]))

    def _codes_of(self, labels: list[Any]) -> np.ndarray:
        classes = list(dict.fromkeys([*self._ledger.classes, *labels]))
        if len({isinstance(each, str) for each in classes}) > 1:
            shown = ", ".join(map(repr, sorted(classes, key=lambda each: isinstance(each, str))))
            raise ValueError(f"The labels mix numbers with text: {shown}. Write all in one way.")
        return self._ledger.codes_of(labels)

    def _is_done(self) -> bool:
        return is_finished(self._ledger)

    def _can_learn(self) -> bool:
        labels = np.append(self._old_y, self._ledger.names_of(self._ledger.answers))
        labels = labels[pd.notna(labels)]
        has_looked = len(labels) * self.error_rate >= _CASES_TO_MISS
        return not self._is_frozen and (len(set(labels)) > 1 or has_looked)

    def _taught(self, is_final: bool = False) -> Any:
        """Fit a clone. One that fails, as on too few rows, must not cost the answers."""
        X, y, given = self._X, self._ledger.names_of(self._ledger.answers), self._given
        if self._with_old_X is not None:
            X, y = self._with_old_X, np.append(self._old_y, y)
        if not is_final:
            # The unseen rows lie among the answered ones, so they must not pass for later ones.
            order = np.random.default_rng(0).permutation(len(y))
            X, y = take_rows(X, order), y[order]
        try:
            if self._is_fitted and self._with_old_X is None:
                model = updated(given, X, y, is_final)
            else:
                model = fitted_clone(given, X, y)
            model.predict_proba(take_rows(self._X, [0]))
        except ValueError as error:
            note(f"The model cannot learn the answers so far, and the audit goes on: {error}")
            return None
        return model

    def _learn_if_it_pays(self) -> None:
        ledger = self._ledger
        n_answers = int((ledger.answers >= 0).sum())
        if not ledger.has_labels and self._is_fitted:
            self._consult(self._given, 0)
        if ledger.has_labels:
            is_new = ~ledger.proba[ledger.unseen].any(axis=0)
            has_news = n_answers > _GROWTH_TO_REFIT * ledger.learned.max()
            has_news |= is_new[ledger.answers[ledger.answers >= 0]].any()
            if not has_news or best_plan(ledger).answers < _TOO_FEW_TO_REFIT:
                return
        if self._can_learn() and (model := self._taught()) is not None:
            self._model = model
            self._consult(model, n_answers)

    def _consult(self, model: Any, n_learned: int) -> None:
        ledger = self._ledger
        is_lacking = (ledger.answers == UNCLEAR) & (ledger.labels < 0)
        rows = np.flatnonzero((ledger.answers == UNSEEN) | is_lacking)
        X, codes = take_rows(self._X, rows), ledger.codes_of(_as_labels(model.classes_))
        proba, labels = np.nan_to_num(model.predict_proba(X)), _as_labels(model.predict(X))
        if labels.ndim > 1:
            raise ValueError("An audit needs one label for each row, and the model gives several.")
        ledger.labels[rows], ledger.learned[rows] = ledger.codes_of(labels), n_learned
        ledger.proba[rows] = 0
        ledger.proba[np.ix_(rows, codes)] = proba

    def _choose(self) -> np.ndarray:
        """Draw a round's checks, and return its other rows. Rounds grow with the answers."""
        ledger, rate = self._ledger, self.error_rate
        rows, rng = ledger.unseen, np.random.default_rng([ledger.seed, ledger.n_rounds])
        n_rows, n_seen = len(ledger.answers), int((ledger.rounds > 0).sum())
        growth = 1 if self._is_frozen else _GROWTH
        size = int(max(_SMALLEST_ROUND, math.sqrt(n_rows / 2), growth * n_seen))
        ledger.planned = n_rows
        if not can_be_proved(ledger):
            note(f"{len(rows):,} rows are too few to prove {100 * rate:g}%, so all need an answer.")
            return rows
        if not ledger.has_labels:
            return suggested(self._given, self._X, rng.permutation(rows), size)
        plan = best_plan(ledger)
        ledger.planned = n_rows - len(rows) + math.ceil(plan.answers)
        if plan.handed.all() and n_seen >= _SHARE_TO_GIVE_UP * n_rows:
            note(
                f"The model is too often wrong to prove {100 * rate:g}%. Expect to answer all the "
                f"other {len(rows):,} rows, or start again with a higher error rate."
            )
            size = max(size, n_seen)
        handed, n = take_step(ledger, plan, size, rng)
        return suggested(self._model, self._X, handed[: _CANDIDATES_PER_PICK * n], n)


def _as_labels(labels: Any) -> np.ndarray:
    """Return Python's own values, with None for NaN and for blank text."""
    cells = np.atleast_1d(np.asarray(labels, dtype=object))
    values = [each.item() if isinstance(each, np.generic) else each for each in cells.flat]
    known = [None if pd.isna(each) or not str(each).strip() else each for each in values]
    return np.array(known, dtype=object).reshape(cells.shape)
