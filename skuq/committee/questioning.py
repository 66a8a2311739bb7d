"""Put rows to a fitted committee with some of their cells changed, and keep rows to that end."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import indexable

from skuq._utils.missing import filled_medians
from skuq._utils.sklearn_private import count_rows, take_rows
from skuq.committee.crossfit import Training, look
from skuq.committee.inputs import Inputs
from skuq.explanation.columns import as_table, trace_columns
from skuq.explanation.contributions import OWN, Ask, find_contributions, strength
from skuq.explanation.examples import Examples
from skuq.explanation.given_cells import Borrower, keep_cells
from skuq.explanation.likeness import Likeness
from skuq.preprocessing.tables.frames import as_frame, is_frame

# A model keeps all its labelled rows up to these limits, and else its reference rows.
_MOST_ROWS, _MOST_VALUES = 10_000, 2**21
_MOST_LENDERS, _IMAGES_PER_CHUNK = 64, 256
# Empty cells are named if they hold this much of a row's evidence.
_NOTABLE_LOSS = 0.05
_SMALLEST = 1e-300


def remember_rows(
    model: Any, training: Training, inputs: Inputs, rows: np.ndarray, positions: np.ndarray
) -> Examples | None:
    if getattr(model, "reader_", True) is None:
        return None
    given = None if inputs.given is None else as_table(training.given_X)
    kept, numbers = training.references, training.reference_X
    fits = len(rows) <= _MOST_ROWS and training.X.size <= _MOST_VALUES
    if fits and len(kept) < len(rows):
        kept, numbers = np.arange(len(rows)), training.X
    is_empty = np.isnan(inputs.numbers[rows[kept]]) if numbers.ndim == 2 else None
    if numbers.ndim > 2:
        numbers = _image_features(model, numbers)
    elif given is not None and _is_folded(model, given, numbers):
        numbers = _unfolded(model, given.iloc[kept])
        is_empty = np.isnan(numbers)
        numbers = np.where(is_empty, filled_medians(numbers), numbers)
    folds = training.folds.take(kept)
    lenders = folds.spread_subset(_MOST_LENDERS, np.random.RandomState(training.seed))
    return Examples(
        numbers,
        is_empty if is_empty is not None and is_empty.any() else None,
        positions[kept],
        training.y[kept],
        folds.evidence(),
        model.held_out_novelty_[positions[kept]],
        lenders,
        None if given is None else keep_cells(given.iloc[kept[lenders]], model.reader_.encoder),
    )


def _image_features(model: Any, images: np.ndarray) -> np.ndarray:
    parts = np.array_split(images, -(-len(images) // _IMAGES_PER_CHUNK))
    found = [look(model.committee_.views, part)["direction"] for part in parts]
    return np.vstack(found, dtype=np.float32)


def _is_folded(model: Any, table: Any, numbers: np.ndarray) -> bool:
    """A post-hoc estimator folds a wide table's columns together, which loses their names."""
    encoder = model.reader_.encoder
    width = table.shape[1] if encoder is None else len(encoder.source_columns())
    return bool(table.shape[1] > 1 and width != numbers.shape[1])


def _unfolded(model: Any, table: Any) -> np.ndarray:
    encoder = model.reader_.encoder
    return np.asarray(table if encoder is None else encoder.transform(table), dtype=float)


class Questioning:
    """Some rows, as a model of one target reads them. A pipeline's ``steps`` made them of X."""

    def __init__(
        self, model: Any, X: Any, steps: Sequence[Any], rows: Any, most_rows: int | None = None
    ) -> None:
        if most_rows and count_rows(rows) > most_rows:
            sample = np.random.default_rng(0).choice(count_rows(rows), most_rows, replace=False)
            rows = take_rows(as_frame(rows) if is_frame(rows) else indexable(rows)[0], sample)
        self.model, self.X, self.steps = model, X, steps
        self.inputs = inputs = model._read(rows, with_numbers=True)
        self.given: Any = None if inputs.given is None else as_table(inputs.given)
        self.numbers = inputs.numbers
        if self.numbers.ndim > 2:
            self.numbers = _image_features(model, self.numbers)
        elif self.given is not None and _is_folded(model, self.given, self.numbers):
            self.numbers = _unfolded(model, self.given)
        encoder = model.encoder_ if inputs.given is None else model.reader_.encoder
        self.columns = trace_columns(X, [*steps, encoder], self.numbers.shape[1])
        self.likeness = Likeness(model.examples_, self.columns)

    @property
    def importance(self) -> np.ndarray:
        """Each input column's share of what the columns say of the target."""
        shares = getattr(self.model.gaps_, "importance", np.zeros(0))
        if len(shares) != len(self.columns.owners):
            shares = np.full(len(self.columns.owners), 1 / len(self.columns.owners))
        return self.columns.add_up(shares[None])[0]

    def answer_with_novelty(self) -> Any:
        return _answer(self.model, self.inputs, novelty=True)

    def lacking(self, is_filled: np.ndarray | None) -> np.ndarray:
        """Return (rows, input columns): the importance of the empty cells that cost a row.

        ``is_filled`` marks the rows in which a step of a pipeline has filled some in.
        """
        is_empty, read = self.columns.add_up(np.isnan(self.numbers)) > 0, self.inputs.numbers
        if is_empty.any():
            lost, is_blind = self.model._gaps_of(np.isnan(read))
            is_empty &= ((lost > _NOTABLE_LOSS) | is_blind)[:, None]
        if is_filled is not None and self.columns.cells is not None:
            used = self.columns.used
            is_empty[:, used] |= (
                self.columns.cells.iloc[:, used].isna().to_numpy() & is_filled[:, None]
            )
        return np.asarray(is_empty * (self.importance + _NOTABLE_LOSS / len(self.columns.names)))

    def contributions(self, models: list[Any], labels: np.ndarray | None, decided: Any) -> Any:
        """Of several targets, return the mean size of the effects, in each one's deviations."""
        found = [self._contributions(each, labels, decided) for each in models]
        if len(found) == 1:
            return found[0]
        spreads = [each.examples_.y.std() or 1 for each in models]
        return np.mean([np.abs(each) / by for each, by in zip(found, spreads, strict=True)], axis=0)

    def _contributions(self, model: Any, labels: np.ndarray | None, decided: Any) -> np.ndarray:
        likeness, used = Likeness(model.examples_, self.columns), self.columns.used
        if self.given is not None:
            ask, used = self._ask_as_given(model)
        elif len(used) > 1:
            ask = partial(self._ask_as_numbers, model, model._completed(self.numbers))
        if len(used) == 1:
            # With one column, the whole difference from knowing nothing is its doing.
            found = np.zeros((len(self.numbers), len(self.columns.names)))
            if labels is None:
                gains = _outputs(model, self.inputs) - model.examples_.y.mean()
            else:
                prior = np.broadcast_to(model.judgement_.log_prior, decided.proba.shape)
                gains = strength(np.log(decided.proba + _SMALLEST), labels) - strength(
                    prior, labels
                )
            found[:, used] = gains
            return found
        found = find_contributions(ask, likeness, self.numbers, labels, used)
        return np.where(self.columns.add_up(np.isnan(self.numbers)) > 0, 0, found)

    def _ask_as_numbers(
        self, model: Any, filled: np.ndarray, rows: np.ndarray, lenders: np.ndarray
    ) -> np.ndarray:
        lent = model.examples_.numbers[model.examples_.lenders]
        numbers = filled[rows].astype(np.result_type(filled, lent), copy=False)
        lenders = lenders.take(self.columns.owners, axis=1).ravel()
        cells = np.flatnonzero(lenders != OWN)
        numbers.put(cells, lent[lenders[cells], cells % lent.shape[1]])
        return _outputs(model, Inputs(numbers))

    def _ask_as_given(self, model: Any) -> tuple[Ask, np.ndarray]:
        """Also return the input columns that reach the user's model, identifiers included."""
        reaching = trace_columns(self.X, self.steps, self.given.shape[1])
        fitted_on = getattr(model, "feature_names_in_", None)
        borrow = Borrower(self.inputs.given, self.given, model.examples_.given_cells, fitted_on)

        def ask(rows: np.ndarray, lenders: np.ndarray) -> np.ndarray:
            return _outputs(model, Inputs(None, borrow(rows, lenders[:, reaching.owners])))

        return ask, reaching.used


def _answer(model: Any, inputs: Inputs, novelty: bool = False) -> Any:
    from skuq.committee.estimator import Request  # Its estimator is built on this module.

    return model._answer_inputs(inputs, Request(novelty=novelty))


def _outputs(model: Any, inputs: Inputs) -> np.ndarray:
    answer = _answer(model, inputs)
    return np.log(answer.proba + _SMALLEST) if is_classifier(model) else answer.mean[:, None]
