"""What twice the labels would add, from what half of them would take away."""

import numpy as np

from skuq._utils.groups import rank_within
from skuq._utils.sklearn_private import take_rows
from skuq.committee.crossfit import Outputs, Recipe, look
from skuq.committee.priors import Scorecard
from skuq.sample.preparation import Sample

# With fewer rows, in all or in a class, a model of half of them tells less than the prior does.
_FEWEST_ROWS, _FEWEST_ROWS_OF_A_CLASS = 80, 10


def share_of_errors_to_gain(recipe: Recipe, sample: Sample, out_of_fold: Outputs) -> float | None:
    """One member speaks for the committee. Two models of it each learn half a fold's rows."""
    if recipe.probed is None:
        return None
    rows = np.arange(len(sample.y)) if recipe.is_wrapper else sample.references
    folds, (usual, spread) = sample.folds.take(rows), Scorecard.gain
    counts = np.bincount(folds.y, folds.sample_weight() * folds.held_out)
    if counts.sum() < _FEWEST_ROWS or counts.min() < _FEWEST_ROWS_OF_A_CLASS:
        return usual
    _, firsts, unit_of_row = np.unique(folds.units, return_index=True, return_inverse=True)
    order = np.lexsort((folds.of_row[firsts], folds.y[firsts]))
    ranks = np.empty(len(firsts), dtype=int)
    ranks[order] = rank_within(folds.y[firsts][order])
    sides, parts = ranks[unit_of_row] % 2, ranks[unit_of_row] // 2 % folds.n_folds
    with_half, views = (
        np.empty_like(folds.y),
        look(recipe.views, sample.reference_X) if recipe.views else {},
    )
    for side in 0, 1:
        learned, judged = (sides == side) & (parts != folds.n_folds - 1), sides != side
        if len(np.unique(folds.y[learned])) < len(counts):
            return usual
        own, others = (
            {name: each[some] for name, each in views.items()} for some in (learned, judged)
        )
        try:
            member = recipe.members[recipe.probed](sample.part(rows[learned]), own)[0]
            others["given"] = take_rows(sample.given_X, rows[judged])
            with_half[judged] = member.output(others, False).scores.argmax(axis=1)
        except ValueError:
            # A wrapped model's own settings, such as its neighbours or folds, ask for more rows.
            return usual

    weights, were_wrong = folds.sample_weight() / folds.sample_weight().sum(), with_half != folds.y
    mended = were_wrong * 1.0 - (out_of_fold.scores[recipe.probed][rows].argmax(axis=1) != folds.y)
    errors = weights @ were_wrong + 1 / counts.sum()
    variance = (weights @ np.square(mended) + 1 / counts.sum()) / counts.sum() / errors**2
    trust = spread**2 / (spread**2 + Scorecard.diminishing**2 * variance)
    measured = Scorecard.diminishing * (weights @ mended) / errors
    return float(max(0, usual + trust * (measured - usual)))
