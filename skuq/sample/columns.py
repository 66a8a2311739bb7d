"""What single columns say of the target: how much, and whether one of them gives it away."""

import numpy as np

from skuq._utils.targets import explained_variance

_MOST_SUSPECTS = 20
# From 0 for chance to 1 for all: how alike the targets of a deciding column's neighbours are.
_NEARLY_ALL_CLASSES, _NEARLY_ALL_NUMBERS = 0.85, 0.97
# In nats, on top of the choice among the columns: what makes such an order more than luck.
_BEYOND_LUCK, _NATS_IN_A_NUMBER = 10, 1.5


def explained_by_rank(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's explained variance, with far values drawn in.

    The distance from the middle counts too, so that a column is not overlooked for acting at
    both its ends.
    """
    centred = X - np.median(X, axis=0).astype(float)
    scale = np.abs(centred).mean(axis=0)
    tamed, codes = np.arcsinh(centred / np.where(scale > 0, scale, 1)), np.unique_inverse(y)[1]
    targets = [codes * 1.0, np.abs(codes - codes.mean())] if y.dtype.kind == "f" else [codes]
    found = [explained_variance(each, y) for each in (tamed, np.abs(tamed)) for y in targets]
    return np.max(found, axis=0).clip(0, 1)


def deciding_column(
    X: np.ndarray, y: np.ndarray, shares: np.ndarray, sources: np.ndarray
) -> str | None:
    """Name an input column that nearly decides alone: sorted by it, neighbours share a target.

    The rows are independent of each other. ``sources`` names each column's input column.
    """
    order = np.random.RandomState(0).permutation(len(y))
    X, y = X[order], y[order]
    if y.dtype.kind == "f":
        y = np.unique(y, return_inverse=True)[1].astype(float)
        by_chance, at_best, enough = 2 * y.var(), 0.0, _NEARLY_ALL_NUMBERS
        nats = len(y) * _NATS_IN_A_NUMBER * (y.max() > 0)
    else:
        counts = np.unique(y, return_counts=True)[1]
        by_chance = 1 - counts @ (counts - 1) / max(1, len(y) * (len(y) - 1))
        at_best, enough = (len(counts) - 1) / max(1, len(y) - 1), _NEARLY_ALL_CLASSES
        nats = -counts @ np.log(counts / len(y)) - np.log(np.arange(1, len(counts) + 1)).sum()
    if nats < _BEYOND_LUCK + np.log(X.shape[1]) or by_chance <= at_best:
        return None
    found = {}
    for name in dict.fromkeys(sources[np.argsort(-shares)[:_MOST_SUSPECTS]]):
        columns = X[:, sources == name]
        # Several columns are a category's marks, or else a text's features.
        if columns.shape[1] == 1 or (np.isin(columns, (0, 1)).all() and columns.sum(1).max() == 1):
            steps = np.diff(y[np.lexsort(columns.T)])
            found[name] = np.mean(np.square(steps) if y.dtype.kind == "f" else steps != 0)
    best = min(found, key=found.__getitem__, default=None)
    is_deciding = best is not None and by_chance - found[best] >= enough * (by_chance - at_best)
    return best if is_deciding and len(set(sources)) > 1 else None


def remarks_on(deciding: str | None) -> tuple[str, ...]:
    """Return what a scorecard should say of a deciding column."""
    remark = (
        f"Column {deciding!r} alone nearly gives the answer. If it restates the target, or is not "
        "known in time for new rows, leave it out."
    )
    return () if deciding is None else (remark,)
