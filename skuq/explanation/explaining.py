"""Explain a fitted committee's answers, and test a batch against its training rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.sklearn_private import count_rows
from skuq.explanation.columns import as_table, kind_of_rows, trace_columns
from skuq.explanation.contributions import OWN, CellSwapper, find_contributions, strength
from skuq.explanation.examples import Examples, comparable
from skuq.explanation.likeness import N_NEIGHBOURS, Likeness
from skuq.explanation.reasons import Findings, Reasons
from skuq.explanation.results import Explanation, Shift
from skuq.explanation.shift import compare
from skuq.heldout.calibration import Answer
from skuq.heldout.decisions import Request
from skuq.heldout.predictor import Predictor
from skuq.heldout.prevalence import draw_shares
from skuq.sample.rows import Inputs

# Empty cells are named if they hold this much of a row's information.
_NOTABLE_LOSS = 0.05
_SMALLEST = 1e-300


class Explained(NamedTuple):
    """A model of one target, and the labelled rows that it kept."""

    predictor: Predictor
    examples: Examples
    # A classifier's answers for the rows to explain.
    labels: Any = None
    proba: Any = None


class Batch:
    """Some rows beside a model's examples. A pipeline's ``steps`` made them of X."""

    def __init__(self, model: Explained, X: Any, steps: Sequence[Any], rows: Inputs) -> None:
        self.model, self.X, self.steps, self.rows = model, X, steps, rows
        self.numbers = comparable(model.predictor.committee, rows)
        self.columns = trace_columns(X, [*steps, rows.encoder], self.numbers.shape[1])
        self.likeness = Likeness(model.examples, self.columns)

    def importance(self, model: Explained) -> np.ndarray:
        """Return each input column's share of what the columns say of a model's target."""
        shares, width = getattr(model.predictor.gaps, "importance", ()), len(self.columns.owners)
        shares = shares if len(shares) == width else [1 / width] * width
        return self.columns.add_up(np.array([shares]))[0]

    def findings(self, contributions: np.ndarray, is_filled: Any) -> tuple[Findings, np.ndarray]:
        """Also return the positions of the nearest labelled rows."""
        likeness, importance = self.likeness, self.importance(self.model)
        nearest, unusual = (
            likeness.neighbours(self.numbers, importance),
            likeness.unusual(self.numbers),
        )
        lacking = self._lacking(is_filled) * (importance + _NOTABLE_LOSS / len(importance))
        findings = Findings(
            likeness,
            self.numbers,
            np.nan_to_num(contributions),
            unusual,
            lacking,
            likeness.examples.y[nearest],
        )
        return findings, likeness.examples.positions[nearest]

    def contributions(self, model: Explained, fitted_on: Any) -> Any:
        """Return (rows, input columns) for one target's model."""
        (predictor, examples, labels, proba), used = model, self.columns.used
        if (given := None if self.rows.given is None else as_table(self.rows.given)) is not None:
            # Identifiers reach the user's model too.
            reaching = trace_columns(self.X, self.steps, given.shape[1])
            swap, used = (
                CellSwapper(self.rows.given, given, examples.given_cells, fitted_on),
                reaching.used,
            )
        if len(used) == 1:
            # With one column, the whole difference from knowing nothing is its doing.
            found = np.zeros((len(self.numbers), len(self.columns.names)))
            if labels is None:
                found[:, used] = _outputs(predictor, self.rows) - examples.y.mean()
            else:
                prior = np.broadcast_to(predictor.calibration.log_prior, proba.shape)
                found[:, used] = strength(np.log(proba + _SMALLEST), labels) - strength(
                    prior, labels
                )
            return found
        filled = None if given is not None else predictor.complete(Inputs(self.numbers))[0].numbers
        background = examples.numbers[examples.background]

        def ask(rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
            if filled is None:
                return _outputs(predictor, Inputs(None, swap(rows, donors[:, reaching.owners])))
            numbers = filled[rows].astype(np.result_type(filled, background), copy=False)
            donors = donors.take(self.columns.owners, axis=1).ravel()
            cells = np.flatnonzero(donors != OWN)
            numbers.put(cells, background[donors[cells], cells % background.shape[1]])
            return _outputs(predictor, Inputs(numbers))

        found = find_contributions(
            ask, Likeness(examples, self.columns), self.numbers, labels, used
        )
        return np.where(self.columns.add_up(np.isnan(self.numbers)) > 0, 0, found)

    def _lacking(self, is_filled: Any) -> np.ndarray:
        """Mark the empty cells that cost a row, or that a step has filled in."""
        is_empty = self.columns.add_up(np.isnan(self.numbers)) > 0
        if is_empty.any():
            completed, levels = self.model.predictor.complete(self.rows)
            is_empty &= ((levels > 0) | (completed.loss > _NOTABLE_LOSS))[:, None]
        if np.any(is_filled) and (cells := self.columns.cells) is not None:
            used = self.columns.used
            is_empty[:, used] |= cells.iloc[:, used].isna().to_numpy() & is_filled[:, None]
        return is_empty


def find_explanation(
    models: Sequence[Explained],
    X: Any,
    batch: Batch | None,
    reasons: Reasons,
    with_contributions: bool,
    is_filled: Any,
    fitted_on: Any,
) -> Explanation:
    """Of several targets, a contribution is the mean size of the effects, in their deviations."""
    table, findings = as_table(X), None
    names = pd.Index([kind_of_rows(X)]) if table is None else table.columns
    names = names if batch is None else batch.columns.names
    contributions = unusual = np.full((count_rows(X), len(names)), np.nan)
    neighbours = np.full((count_rows(X), N_NEIGHBOURS), -1)
    if batch is not None:
        if with_contributions:
            found = [batch.contributions(each, fitted_on) for each in models]
            spreads = np.array(
                [(each.labels is None and each.examples.y.std()) or 1 for each in models]
            )
            contributions = (
                found[0]
                if len(found) == 1
                else np.mean(np.abs(found) / spreads[:, None, None], axis=0)
            )
        findings, neighbours = batch.findings(contributions, is_filled)
        unusual = findings.unusual
    if hasattr(X, "columns") or (table is not None and not names.equals(table.columns)):
        index = X.index if isinstance(X, pd.DataFrame) else None
        contributions, unusual = (
            pd.DataFrame(each, index, names) for each in (contributions, unusual)
        )
    return Explanation(contributions, unusual, neighbours, reasons(findings))


def find_shift(batch: Batch, models: Sequence[Explained], false_alarm_rate: float) -> Shift:
    """A batch is shifted if it is unlike the labelled rows, and unlike the whole file too."""
    predictor, shares = batch.model.predictor, np.ones((1, 1))
    answer = predictor(batch.rows, Request(novelty=True))
    if isinstance(answer, Answer):
        shares = draw_shares(answer.proba, predictor.calibration.record)[1]
    test = partial(
        compare,
        numbers=batch.numbers,
        novelty=answer.novelty,
        importance=np.array(list(map(batch.importance, models))),
        false_alarm_rate=false_alarm_rate,
    )
    found = test(batch.likeness, shares=shares)
    if found and (file := batch.model.examples.file):
        found = max(
            found,
            test(Likeness(file, batch.columns), shares=np.ones((1, 1))),
            key=lambda each: each.p_value,
        )
    return found


def _outputs(predictor: Predictor, rows: Inputs) -> np.ndarray:
    answer = predictor(rows)
    return np.log(answer.proba + _SMALLEST) if isinstance(answer, Answer) else answer.mean[:, None]
