"""The core: from rows to folds to a judged committee, and from new rows to its answers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.preprocessing import scale
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skuq._utils.blas import one_blas_thread
from skuq._utils.constraints import COUNT, FRACTION, check_argument
from skuq._utils.groups import group_numbers, join_groups
from skuq._utils.measures import MeasuresMixin
from skuq._utils.missing import filled_medians
from skuq._utils.seeds import draw_seed
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq._utils.wild import tame_wild_cells
from skuq.committee.crossfit import Committee, Seen, Training, choose_references, look
from skuq.committee.explaining import Explaining
from skuq.committee.first_picks import first_picks
from skuq.committee.gaps import Gaps, fit_gaps
from skuq.committee.inputs import Inputs, are_new, digests_of
from skuq.committee.pool import MOST_POOL_ROWS, Pool, Split, is_a_pool, split_labels
from skuq.heldout.columns import deciding_column, explained_shares
from skuq.heldout.copies import Distinct, drop_copies
from skuq.heldout.folds import Folds
from skuq.heldout.suggesting import CANDIDATES_PER_PICK, spread_picks
from skuq.novelty.threshold import FALSE_ALARM_RATE as FALSE_ALARM_RATE

FIT_AGAIN = (
    "This model was fitted before skuq 0.3, which finds rows that belong together and answers "
    "without empty cells. Fit it again to make its rates safer."
)
_VALUES_PER_CHUNK = 2**20
# Attributes that start so have an entry for each row of the user's.
_BY_ROW = "held_out_"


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


class CommitteeEstimator(Explaining, MeasuresMixin, BaseEstimator):
    """A task says how members are judged. An estimator reads the input and seats the members."""

    random_state: Any
    missing_label: Any
    committee_: Committee
    judgement_: Any
    medians_: Any
    gaps_: Gaps | None
    deciding_column_: str | None
    _most_rows_per_chunk: ClassVar[int]
    _is_a_stand_in = False
    # With metadata routing on, groups are never dropped on the way here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the members, and judge them on held-out rows. Near-copies count once.

        Parameters
        ----------
        X : array-like
            For a low-shot estimator: a table, which may have empty cells, categories and dates;
            images of shape (N, H, W), (N, C, H, W) or (N, H, W, C); or whatever its ``encoder``
            takes. For a post-hoc estimator: whatever its model takes.
        y : array-like of shape (n_samples,)
            The labels, or the targets in their own units. A skewed target needs no logarithm.
            A row with None, NaN or ``missing_label`` is part of the pool of unlabelled rows.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        # A fit that fails must not leave the last one's committee under the new labels.
        if self.__sklearn_is_fitted__():
            del self.judgement_
        self._check_parameters()
        seed = draw_seed(self.random_state)
        split = split_labels(y, self.missing_label, np.random.RandomState(seed))
        return self._fit_inputs(*self._read_training(X, split), split, groups, seed)

    def _fit_inputs(
        self, every_row: Inputs, given_y: np.ndarray, split: Split, groups: Any, seed: int
    ) -> Self:
        """Fit on the labelled rows, which the pool's follow."""
        n_labelled, n_read = len(given_y), len(every_row.numbers)
        inputs = every_row.take(np.arange(n_labelled)) if split.has_a_pool else every_row
        encoded = self._encode_target(inputs, given_y)
        if groups is not None:
            groups = group_numbers(groups, split.n_rows)[split.labelled]
        if inputs.groups is not None:
            groups = join_groups(np.arange(n_labelled) if groups is None else groups, inputs.groups)
        compared = inputs.numbers if inputs.with_gaps is None else inputs.with_gaps
        distinct = drop_copies(compared, encoded, groups, inputs.keys)
        training = self._training(inputs, encoded, given_y, distinct, seed)
        if split.has_a_pool:
            pool = self._pool(every_row.take(np.arange(n_labelled, n_read)), len(training.y))
            training = training._replace(pool=pool)
        with one_blas_thread():
            self._weigh_columns(training, inputs)
            self.committee_, judgement = self._learn(training)
            self._check_committee(training)

        self.folds_ = split.spread(training.folds.of_row[distinct.stand_in])
        self.held_out_novelty_ = judgement.alarm.scores[distinct.stand_in]
        self._keep_held_out(judgement, encoded, distinct.stand_in)
        for name in [name for name in vars(self) if name.startswith(_BY_ROW)]:
            setattr(self, name, split.spread(getattr(self, name)))
        self.n_unlabelled_ = split.n_rows - n_labelled
        self.is_outdated_, self.judgement_ = False, judgement
        self._remember_rows(training, inputs, distinct.rows, split.labelled[distinct.rows])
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
        return self._answer(X, Request(novelty=True)).novelty > threshold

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
            encoder = getattr(self, "encoder", "auto")
            return first_picks(X_pool, n, encoder, draw_seed(self.random_state))
        inputs = self._read(X_pool, with_numbers=True)
        doubtful = self._most_doubtful_first(inputs)
        is_new = are_new(self._digests(X_pool, inputs), [self.digests_])
        doubtful = doubtful[is_new[doubtful]][: CANDIDATES_PER_PICK * n]
        if len(doubtful) <= n:
            return doubtful
        return doubtful[spread_picks(self._positions(self._look(inputs, doubtful)), n)]

    # What an estimator fills in.

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _read_training(self, X: Any, split: Split) -> tuple[Inputs, np.ndarray]:
        """Return the labelled rows followed by the pool's, and the labels."""
        raise NotImplementedError

    def _read(self, X: Any, with_numbers: bool) -> Inputs:
        raise NotImplementedError

    def _n_folds(self) -> int:
        raise NotImplementedError

    def _check_committee(self, training: Training) -> None:
        """Refuse members that are wrong in a way that the held-out rows cannot show."""

    def _digests(self, X: Any, inputs: Inputs) -> np.ndarray:
        """Return what tells new rows from each other, and from those that were learned."""
        return digests_of(inputs)

    def _positions(self, seen: Seen) -> np.ndarray:
        """Return a vector for each row, by which rows are alike or not."""
        return scale(seen["input"])

    def _work(self, on_rows: Callable[[slice], None], n_rows: int, chunk_size: int) -> None:
        for rows in gen_batches(n_rows, chunk_size):
            on_rows(rows)

    def _completed(self, X: np.ndarray) -> np.ndarray:
        """Return new rows without empty cells; X itself if it has none."""
        return self._filled(X)

    def _gaps_of(self, is_empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how much of each row's evidence is lost, and whether the model is blind to that.

        A model from a file of format 1 or 2 knows nothing of its columns' importance.
        """
        return np.zeros(len(is_empty)), np.asarray(is_empty.any(axis=1))

    # What a task fills in.

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y

    def _make_folds(self, y: np.ndarray, distinct: Distinct, rng: np.random.RandomState) -> Folds:
        raise NotImplementedError

    def _learn(self, training: Training) -> tuple[Committee, Any]:
        """Return the fitted committee, and what its held-out rows settle."""
        raise NotImplementedError

    def _keep_held_out(self, judgement: Any, y: np.ndarray, stand_in: np.ndarray) -> None:
        """Set the attributes that have an entry for each labelled row."""
        raise NotImplementedError

    def _answer_chunk(self, seen: Seen, request: Request) -> Any:
        """Return a named tuple of arrays, with None for what is not needed."""
        raise NotImplementedError

    def _most_doubtful_first(self, inputs: Inputs) -> np.ndarray:
        raise NotImplementedError

    # The shared machinery.

    def _training(
        self, inputs: Inputs, y: np.ndarray, given_y: np.ndarray, distinct: Distinct, seed: int
    ) -> Training:
        rows = distinct.rows
        numbers = inputs.numbers if len(rows) == len(y) else inputs.numbers[rows]
        self.digests_ = np.unique(digests_of(inputs))
        self.medians_ = filled_medians(numbers) if numbers.ndim == 2 else None
        numbers = self._filled(numbers)
        targets = self._tamed(numbers, y[rows])
        numbers = tame_wild_cells(numbers, targets)
        rng = np.random.RandomState(seed)
        folds = self._make_folds(targets, distinct, rng)
        references = choose_references(folds, rng)
        given = flat(numbers) if inputs.given is None else take_rows(inputs.given, rows)
        return Training(
            numbers,
            targets,
            given,
            given_y[rows],
            folds,
            references,
            numbers[references],
            seed,
            rng,
        )

    def _pool(self, inputs: Inputs, n_labelled: int) -> Pool | None:
        is_new = are_new(digests_of(inputs), [self.digests_])
        if not is_a_pool(is_new.sum(), n_labelled):
            return None
        inputs = inputs.take(np.flatnonzero(is_new)[:MOST_POOL_ROWS])
        numbers = self._filled(inputs.numbers)
        return Pool(numbers, flat(numbers) if inputs.given is None else inputs.given)

    def _weigh_columns(self, training: Training, inputs: Inputs) -> None:
        self.gaps_, self.deciding_column_ = None, None
        if training.X.ndim > 2:
            return
        units = training.folds.units[training.references]
        X, y = training.reference_X, training.y[training.references]
        shares, rows = explained_shares(X, y), np.unique(units, return_index=True)[1]
        self.gaps_ = fit_gaps(shares, np.isnan(inputs.numbers).mean(axis=0))
        if inputs.sources is not None:
            self.deciding_column_ = deciding_column(X[rows], y[rows], shares, inputs.sources)

    def _remarks(self) -> tuple[str, ...]:
        """Return what a scorecard should add to its figures."""
        found = []
        if self.deciding_column_ is not None:
            found.append(
                f"Column {self.deciding_column_!r} alone nearly gives the answer. If it restates "
                "the target, or is not known in time for new rows, leave it out."
            )
        if self.is_outdated_:
            found.append(FIT_AGAIN)
        return tuple(found)

    def _answer(self, X: Any, request: Request = Request()) -> Any:  # noqa: B008
        check_is_fitted(self)
        return self._answer_inputs(self._read(X, with_numbers=not request.is_plain), request)

    def _answer_inputs(self, inputs: Inputs, request: Request) -> Any:
        return finite(self._answer_in_chunks(inputs, request))

    def _answer_in_chunks(self, inputs: Inputs, request: Request) -> Any:
        answers = {}

        def answer(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                answers[rows.start] = self._answer_chunk(self._look(inputs, rows), request)

        if inputs.numbers is None:
            self._work(answer, count_rows(inputs.given), self._most_rows_per_chunk)
        else:
            self._work(answer, len(inputs.numbers), self._rows_per_chunk(inputs.numbers))
        return joined([answers[start] for start in sorted(answers)])

    def _look(self, inputs: Inputs, rows: slice | np.ndarray) -> Seen:
        if inputs.numbers is None:
            return {"given": take_rows(inputs.given, rows)}
        numbers = inputs.numbers[rows]
        seen = look(self.committee_.views, self._completed(numbers))
        if seen["input"] is not numbers:
            seen["lost"], seen["is_blind"] = self._gaps_of(np.isnan(numbers))
        given = flat(seen["input"]) if inputs.given is None else take_rows(inputs.given, rows)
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


def flat(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


def joined(answers: Sequence[Any], order: np.ndarray | slice = slice(None)) -> Any:
    """Put answers for several sets of rows end to end, and then in this order."""
    fields = zip(*answers, strict=True)
    return type(answers[0])(
        *(None if parts[0] is None else np.concatenate(parts)[order] for parts in fields)
    )


def finite(answer: Any) -> Any:
    """Refuse an answer that has overflowed."""
    for values in answer:
        if values is not None and not np.isfinite(values).all():
            raise ValueError(
                f"The output for row {np.argwhere(~np.isfinite(values))[0, 0]} of X is not finite. "
                "Its values are probably far too large: check their units."
            )
    return answer
