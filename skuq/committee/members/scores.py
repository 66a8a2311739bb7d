"""Another system's scores as a member, mended of overconfidence and of a lean to some classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, linear_sum_assignment, minimize
from scipy.special import log_softmax, softmax
from scipy.stats import rankdata
from sklearn.metrics import confusion_matrix

from skuq._utils.names import fold, listed
from skuq._utils.notes import note
from skuq._utils.parts import part
from skuq.committee.crossfit import (
    MODEL,
    CrossFit,
    Distance,
    Member,
    OutOfFold,
    Output,
    Recipe,
    Views,
)
from skuq.committee.priors import Signals
from skuq.committee.recipes import posthoc_recipe
from skuq.novelty.distances import fit_range
from skuq.sample.preparation import Sample

# Between the two best logits of a model that is right nine times in ten.
_USUAL_MARGIN = 3
# How far a class's logit may lean: hardly, much, or so that the scores alone never choose it.
_SPREADS_OF_A_LEAN = 0.2, 1, 4
# The factor on scores of that margin, and the spread of its logarithm.
_USUAL_GAIN, _SPREAD_OF_A_GAIN = 0.6, 0.7
_FLOORS = 1e-12, 0.01


@part
class MendedScores:
    """Logits from the scores in some columns: one for each class, or one for two classes."""

    columns: np.ndarray
    # What a probability of 0 stands for. It is None for scores on another scale.
    floor: float | None
    centre: float
    gain: float
    offsets: np.ndarray
    log_shares: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        is_scored = ~np.isnan(X[:, self.columns]).all(axis=1, keepdims=True)
        return (self.offsets - self.gaps(X)) * is_scored + self.log_shares

    def gaps(self, X: np.ndarray) -> np.ndarray:
        """Return how far each class is behind the best. One without a score is with the last."""
        scores = X[:, self.columns]
        if self.floor is not None:
            scores = scores.clip(0, 1)
            others = np.log(1 - scores + self.floor) if len(self.columns) == 1 else 0
            scores = np.log(scores + self.floor) - others
        if len(self.columns) == 1:
            scores = np.column_stack([np.zeros(len(X)), scores - self.centre])
        scores = np.where(np.isnan(scores), np.fmin.reduce(scores, axis=1)[:, None], scores)
        scores = np.nan_to_num(scores * self.gain)
        return scores.max(axis=1, keepdims=True) - scores


@dataclass(frozen=True)
class MendScores:
    """A learner of the gain and the leans. Each fold has its own, so that none flatters itself."""

    columns: np.ndarray

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        X, y, folds = sample.given_X, sample.y, sample.folds
        plain = _on_a_usual_scale(X, y, self.columns)
        _refuse_another_order(plain.gaps(X), y)
        weights = folds.sample_weight() * ~np.isnan(X[:, self.columns]).all(axis=1)
        whole = _mended(plain, X, y, weights)
        by_fold = [_mended(plain, X, y, weights * folds.learned(k)) for k in range(folds.n_folds)]
        return CrossFit("given", by_fold, whole), lambda _, rows, k: Output(by_fold[k](X[rows]))


def scores_recipe(sample: Sample, columns: np.ndarray) -> Recipe:
    """A score is only novel off its scale. The rarest ones are often the surest."""
    return posthoc_recipe(sample, None, True, False)._replace(
        members={MODEL: MendScores(columns)},
        distances={"range": Distance("input", fit_range)},
        signals={"range": Signals.nearest_row},
        is_trained=False,
        check=None,
    )


def score_columns(names: Any, width: int, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and the columns that score them. Named columns may know more than y."""
    classes = np.unique(y)
    if width > 1 and (named := columns_named(names, classes)) is not None:
        if len(named) == width:
            return classes, named
        if isinstance(classes[0], str):
            more = np.setdiff1d(np.arange(width), named)
            note(f"No row is labelled {listed(names[more])}, whose columns are taken for classes.")
            classes = np.append(classes, np.asarray(names, dtype=classes.dtype.kind)[more])
            return np.sort(classes), np.append(named, more)[np.argsort(classes)]
    if len(classes) == max(width, 2):
        return classes, np.arange(width)
    if set(classes.tolist()) <= set(range(max(width, 2))):
        return np.arange(max(width, 2)), np.arange(width)
    raise ValueError(
        f"X has {width} column(s) of scores, and y holds {len(classes)} class(es): "
        f"{listed(classes, 10)}. Give a column for each class, in sorted order or named as the "
        "classes, or one column for two classes."
    )


def columns_named(names: Any, wanted: Any) -> np.ndarray | None:
    """Return the places of the wanted names, if the columns have them all."""
    own = pd.Index([] if names is None else [fold(str(name)) for name in names])
    places = own.get_indexer([fold(str(name)) for name in wanted]) if own.is_unique else [-1]
    return np.array(places) if min(places) >= 0 and len(set(places)) == len(wanted) else None


def _on_a_usual_scale(X: np.ndarray, y: np.ndarray, columns: np.ndarray) -> MendedScores:
    known = X[:, columns][~np.isnan(X[:, columns])]
    if not len(known):
        raise ValueError("None of the labelled rows has a score.")
    floor, counts = None, np.bincount(y, minlength=max(len(columns), 2)).clip(0.5)
    if known.min() >= 0 and known.max() <= 1:
        # Rounded probabilities say 0 for anything below half their last digit.
        both = np.append(known, 1 - known)
        floor = float(np.clip(both[both > 0].min() / 2, *_FLOORS))
    centre = float(np.median(known)) if floor is None else 0
    log_shares = np.log(counts / counts.sum())
    found = MendedScores(columns, floor, centre, 1, 0 * counts, log_shares)
    margin = np.partition(found.gaps(X), 1, axis=1)[:, 1].mean()
    gain = float(_USUAL_MARGIN / (margin or 1))
    return replace(found, gain=_USUAL_GAIN * (gain if floor is None else min(gain, 1)))


def _refuse_another_order(gaps: np.ndarray, y: np.ndarray) -> None:
    """By chance, some order of the columns gets up to about two rows of each class right."""
    width = gaps.shape[1]
    hits = confusion_matrix(y, (gaps - gaps.mean(axis=0)).argmin(axis=1), labels=range(width))
    pairs = linear_sum_assignment(hits, maximize=True)
    if width > 2 and hits[pairs].sum() > hits.trace() + 2 * width + len(y) / 5:
        raise ValueError(
            "The columns of scores are not in the order of the sorted classes, which they fit "
            f"far better as {pairs[1].tolist()}. Reorder them, or name them as the classes."
        )


def _mended(plain: MendedScores, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> MendedScores:
    """Average the best fits under each spread of the leans, by how well they explain the rows."""
    if len(plain.offsets) == 2 and weights[y == 0].any() and weights[y == 1].any():
        # Of two classes, the scores may speak for either, whichever of them sorts first.
        ranks = rankdata(-np.diff(plain.gaps(X))[:, 0])
        first, second = (np.average(ranks, weights=weights * (y == k)) for k in (0, 1))
        plain = replace(plain, gain=plain.gain if second >= first else -plain.gain)
    gaps, is_true = plain.gaps(X), y[:, None] == np.arange(n_classes := len(plain.offsets))

    def log_proba(values: np.ndarray) -> np.ndarray:
        return log_softmax(values[1:] - np.exp(values[0]) * gaps + plain.log_shares, axis=1)

    def cost(values: np.ndarray, spreads: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = (np.exp(logs := log_proba(values)) - is_true) * weights[:, None]
        slopes = np.append(-np.exp(values[0]) * np.sum(residuals * gaps), residuals.sum(axis=0))
        pull = values / spreads**2
        return pull @ values / 2 - weights @ logs[is_true], slopes + pull

    start, fits, costs = np.zeros(1 + n_classes), [], []
    for spread in _SPREADS_OF_A_LEAN:
        spreads, bounds = np.append(_SPREAD_OF_A_GAIN, [spread] * n_classes), Bounds(-20, 20)
        best = minimize(cost, start, (spreads,), "L-BFGS-B", jac=True, bounds=bounds)
        proba = np.exp(log_proba(best.x))
        curvature = np.diag(weights @ proba) - proba.T @ (proba * weights[:, None])
        # Laplace's approximation: the wider a spread, the more it must gain.
        price = np.linalg.slogdet(np.eye(n_classes) + spread**2 * curvature)[1] / 2
        fits.append(best.x)
        costs.append(best.fun + price)
    values = softmax(-np.array(costs)) @ fits
    return replace(plain, gain=float(plain.gain * np.exp(values[0])), offsets=values[1:])
