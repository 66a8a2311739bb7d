"""What ``skuq predict`` says of a batch as a whole, and of its rows whose answers are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from skuq._utils.cells import CellError
from skuq._utils.names import fold_label
from skuq.cli.new_rows import (
    NewRows,
    has_several_labels,
)
from skuq.heldout.prevalence import share_table
from skuq.io.several_labels import listed_labels, yes_or_no
from skuq.io.sources import match_labels
from skuq.preprocessing.tables.columns import read_columns

_MOST_CLASSES_SHOWN = 50
_ONLY_IF_RANDOM = "That speaks for the file only if they are a random part, and new to the model."


def on_the_batch(
    final: Any, found: pd.DataFrame, rates: dict[str, Any], shift: Any
) -> Iterator[str]:
    """Say how many rows are accepted or novel, and how many each class has."""
    n_novel = found["novel"].sum()
    novel = f"{n_novel:,} {'is' if n_novel == 1 else 'are'} unlike the training data."
    yield (
        f"{found['accept'].sum():,} can go through unseen, and {novel}"
        if "accept" in found
        else novel
    )
    if is_outlier_detector(final):
        expected = len(found) * rates["false_alarm_rate"]
        yield f"If all were good, up to {expected:,.0f} would be expected."
    elif shift.is_shifted:
        yield str(shift)
    if not is_classifier(final):
        return
    level = rates["confidence_level"]
    if has_several_labels(final):
        yield from ["So no answer is accepted."] * shift.matters
        yield f"How many rows have each label, with a {100 * level:g}% interval:"
        for name, each in zip(final.target_names_, final.estimators_, strict=True):
            own, record = found[f"p({name})"], each.calibration_.record
            shares = share_table(np.c_[1 - own, own], record, each.classes_, level)
            count, low, high = len(found) * shares.loc[1]
            yield (
                f"  {name}: about {count:,.0f} ({low:,.0f} to {high:,.0f}); "
                f"{found[f'accept({name})'].sum():,} answers can go through unseen"
            )
        return
    if shift.matters:
        yield "So no row is accepted. skuq audit can release them, after some random checks."
    proba = found.iloc[:, -len(final.classes_) :].to_numpy()
    counts = len(found) * share_table(proba, final.calibration_.record, final.classes_, level)
    yield f"How many rows each class has, with a {100 * level:g}% interval:"
    counts = counts.sort_values("share", ascending=False, kind="stable")
    for name, (count, low, high) in counts[:_MOST_CLASSES_SHOWN].iterrows():
        yield f"  {name}: about {count:,.0f} ({low:,.0f} to {high:,.0f})"
    if len(rest := counts["share"][_MOST_CLASSES_SHOWN:]):
        yield f"  {len(rest):,} other classes: about {rest.sum():,.0f} in all"


def on_known_answers(
    final: Any, known: pd.Series, found: pd.DataFrame, rows: NewRows
) -> Iterator[str]:
    """Say how the model did on the rows whose target the file has."""
    if has_several_labels(final):
        yield from _on_known_lists(known, found, rows, final)
    elif len(known) and {"label", "prediction"} & set(found):
        lines = _on_known_numbers if is_regressor(final) else _on_known_labels
        yield from lines(known, found.loc[known.index], rows)


def _on_known_labels(known: pd.Series, found: pd.DataFrame, rows: NewRows) -> Iterator[str]:
    said = found["label"].to_numpy(object)
    is_right = match_labels(known.to_numpy(), np.unique(said)) == said
    low, high = binomtest(int(is_right.sum()), len(known)).proportion_ci()
    yield (
        f"{len(known):,} row(s) have {known.name!r} filled in, and the model is right on "
        f"{is_right.sum():,}: {is_right.mean():.0%} (95% interval {low:.0%} to {high:.0%})."
    )
    if "accept" in found and (accepted := found["accept"].to_numpy()).any():
        n_wrong = (accepted & ~is_right).sum()
        yield f"It accepts {accepted.sum():,} of them, and {n_wrong:,} of those are wrong."
    yield f"{_ONLY_IF_RANDOM} skuq audit proves a rate for the others."


def _on_known_lists(
    known: pd.Series, found: pd.DataFrame, rows: NewRows, final: Any
) -> Iterator[str]:
    """Say how the model did on each of several labels, in lists or in columns of their own."""
    own = {fold_label(name): name for name in final.target_names_}
    columns = rows.further.loc[rows.index].rename(columns=fold_label).filter(own)
    marks = listed_labels(known, are_lists=True) if len(known) else yes_or_no(columns)
    if marks is None or not marks.notna().any(axis=None):
        return
    marks = marks.rename(columns=fold_label)
    for name, truth in marks.reindex(columns=own, fill_value=0 if len(known) else None).items():
        if len(truth := truth.dropna()):
            is_wrong = found.loc[truth.index, f"label({own[name]})"] != truth
            accepted = found.loc[truth.index, f"accept({own[name]})"]
            yield (
                f"For {own[name]!r}, it is right on {(~is_wrong).sum():,} of {len(truth):,} known "
                f"rows. It accepts {accepted.sum():,}, of which {is_wrong[accepted].sum():,} are "
                "wrong."
            )
    yield _ONLY_IF_RANDOM


def _on_known_numbers(known: pd.Series, found: pd.DataFrame, rows: NewRows) -> Iterator[str]:
    name = str(known.name)
    try:
        truth = read_columns(known.to_frame(name), {name: "number"}, {}, rows.read.decimal, None)[0]
    except CellError as error:
        yield f"The predictions are not compared with {name!r}, because of {error}"
        return
    (prediction, low, high), y = (
        found[["prediction", "low", "high"]].to_numpy().T,
        truth[name].to_numpy(),
    )
    yield (
        f"{len(y):,} row(s) have {name!r} filled in. The predictions are off by "
        f"{np.abs(prediction - y).mean():.3g} on average, and "
        f"{np.mean((low <= y) & (y <= high)):.0%} of the intervals hold the truth."
    )
    yield _ONLY_IF_RANDOM
