"""The core: from rows to folds to a judged committee, and from new rows to its answers."""

from collections.abc import Callable
from enum import Flag, auto
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.preprocessing import scale
from sklearn.utils import gen_batches, indexable
from sklearn.utils.validation import check_is_fitted

from skuq._utils.blas import one_blas_thread
from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.measures import MeasuresMixin
from skuq._utils.missing import check_labels, filled_medians
from skuq._utils.seeds import draw_seed
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq._utils.wild import tame_wild_cells
from skuq.committee.crossfit import MOST_REFERENCE_ROWS, Committee, Seen, Training, look
from skuq.heldout.copies import drop_copies
from skuq.heldout.folds import Folds
from skuq.heldout.suggesting import CANDIDATES_PER_PICK, spread_picks

FALSE_ALARM_RATE = 0.05
_VALUES_PER_CHUNK = 2**20


class Need(Flag):
    """What is wanted besides the prediction. The rest is not computed."""

    NOTHING = 0
    NOVELTY = auto()
    # Label sets or intervals.
    COVERAGE = auto()
    # The epistemic and aleatoric parts of the uncertainty.
    PARTS = auto()


class Inputs(NamedTuple):
    """Rows as a committee takes them."""

    # A table, maybe with empty cells, or images. None where nothing needs them.
    numbers: Any
    # What the user's own models get, unless it is the numbers.
    given: Any = None
    # What tells rows apart, where the numbers only sum them up.
    keys: np.ndarray | None = None


class CommitteeEstimator(MeasuresMixin, BaseEstimator):
    """A task says how members are judged. An estimator reads the input and seats the members."""

    random_state: Any
    committee_: Committee
    judgement_: Any
    _most_rows_per_chunk: ClassVar[int]
    # With metadata routing on, groups are never dropped on the way here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the members, and judge them on held-out rows. Copies of a row count once.

        Parameters
        ----------
        X : array-like
            For a low-shot estimator: a table, which may have empty cells, categories and dates;
            images of shape (N, H, W), (N, C, H, W) or (N, H, W, C); or whatever its ``encoder``
            takes. For a post-hoc estimator: whatever its model takes.
        y : array-like of shape (n_samples,)
            The labels, or the targets in their own units. A skewed target needs no logarithm.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects.

        Returns
        -------
        self
            The fitted estimator.
        """
        # A fit that fails must not leave the last one's committee under the new labels.
        if self.__sklearn_is_fitted__():
            del self.judgement_
        self._check_parameters()
        check_labels(y)
        inputs, given_y = self._read_training(X, y)
        encoded = self._encode_target(inputs, given_y)
        distinct = drop_copies(inputs.numbers, encoded, groups, inputs.keys)
        rows = distinct.rows

        numbers = inputs.numbers if len(rows) == len(encoded) else inputs.numbers[rows]
        self.medians_ = filled_medians(numbers) if numbers.ndim == 2 else None
        numbers = self._filled(numbers)
        targets = self._tamed(numbers, encoded[rows])
        numbers = tame_wild_cells(numbers, targets)
        seed = draw_seed(self.random_state)
        rng = np.random.RandomState(seed)
        folds = self._make_folds(targets, distinct.units, rng)
        references = folds.spread_subset(MOST_REFERENCE_ROWS, rng)
        given_X = _flat(numbers) if inputs.given is None else take_rows(inputs.given, rows)
        training = Training(numbers, targets, given_X, given_y[rows], folds, references, seed, rng)
        with one_blas_thread():
            self.committee_, judgement = self._learn(training)

        self.folds_ = folds.of_row[distinct.stand_in]
        self.held_out_novelty_ = judgement.alarm.scores[distinct.stand_in]
        self._keep_held_out(judgement, encoded, distinct.stand_in)
        self.judgement_ = judgement
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "judgement_" in vars(self)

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
        return self._answer(X, Need.NOVELTY).novelty > threshold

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
        candidates = self._read(take_rows(indexable(X_pool)[0], doubtful), with_numbers=True)
        return doubtful[spread_picks(self._positions(self._look(candidates, slice(None))), n)]

    # What an estimator fills in.

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _read_training(self, X: Any, y: Any) -> tuple[Inputs, np.ndarray]:
        raise NotImplementedError

    def _read(self, X: Any, with_numbers: bool) -> Inputs:
        raise NotImplementedError

    def _n_folds(self) -> int:
        raise NotImplementedError

    def _positions(self, seen: Seen) -> np.ndarray:
        """Return a vector for each row, by which rows are alike or not."""
        return scale(seen["input"])

    def _work(self, on_rows: Callable[[slice], None], n_rows: int, chunk_size: int) -> None:
        for rows in gen_batches(n_rows, chunk_size):
            on_rows(rows)

    # What a task fills in.

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y

    def _make_folds(self, y: np.ndarray, units: np.ndarray, rng: np.random.RandomState) -> Folds:
        raise NotImplementedError

    def _learn(self, training: Training) -> tuple[Committee, Any]:
        """Return the fitted committee, and what its held-out rows settle."""
        raise NotImplementedError

    def _keep_held_out(self, judgement: Any, y: np.ndarray, stand_in: np.ndarray) -> None:
        """Set the attributes that have an entry for each row of the user's."""
        raise NotImplementedError

    def _answer_chunk(self, seen: Seen, need: Need) -> Any:
        """Return a named tuple of arrays, with None for what is not needed."""
        raise NotImplementedError

    def _most_doubtful_first(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    # The shared machinery.

    def _answer(self, X: Any, need: Need = Need.NOTHING) -> Any:
        check_is_fitted(self)
        inputs = self._read(X, with_numbers=bool(need))
        answers = {}

        def answer(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                answers[rows.start] = self._answer_chunk(self._look(inputs, rows), need)

        if inputs.numbers is None:
            self._work(answer, count_rows(inputs.given), self._most_rows_per_chunk)
        else:
            self._work(answer, len(inputs.numbers), self._rows_per_chunk(inputs.numbers))
        chunks = [answers[start] for start in sorted(answers)]
        return type(chunks[0])(*map(_joined, zip(*chunks, strict=True)))

    def _look(self, inputs: Inputs, rows: slice) -> Seen:
        if inputs.numbers is None:
            return {"given": take_rows(inputs.given, rows)}
        seen = look(self.committee_.views, self._filled(inputs.numbers[rows]))
        given = _flat(seen["input"]) if inputs.given is None else take_rows(inputs.given, rows)
        return seen | {"given": given}

    def _filled(self, X: np.ndarray) -> np.ndarray:
        if X.dtype.kind != "f" or not np.isnan(X.min()):
            return X
        if self.medians_ is None:
            raise ValueError("Input X contains NaN, and this model has nothing to fill it with.")
        return np.where(np.isnan(X), self.medians_, X)

    def _rows_per_chunk(self, X: np.ndarray) -> int:
        allowed = min(_VALUES_PER_CHUNK, get_config()["working_memory"] * 2**20 // 8)
        return int(np.clip(allowed // X[0].size, 1, self._most_rows_per_chunk))


def _flat(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


def _joined(chunks: tuple[Any, ...]) -> np.ndarray | None:
    if chunks[0] is None:
        return None
    values = np.concatenate(chunks)
    if not np.isfinite(values).all():
        raise ValueError(
            f"The output for row {np.argwhere(~np.isfinite(values))[0, 0]} of X is not finite. "
            "Its values are probably far too large: check their units."
        )
    return values
