"""Tell which features of the same texts predict the labels of held-out texts best."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from skuq._utils.targets import are_measurements

_MOST_ROWS, _FEWEST_ROWS = 1000, 6
# In units of the rows' mean squared distance from their centre.
_PENALTY = 0.3
# A rival must lead by this many standard errors.
_LEAD = 2


def held_out_task(texts: Sequence[str], y: Any) -> tuple[list[str], np.ndarray] | None:
    """Return distinct labelled texts and their centred targets; None if too few can be held out."""
    if y is None:
        return None
    labels = pd.DataFrame(np.asarray(y, dtype=object).reshape(len(y), -1))
    if len(labels) != len(texts):
        raise ValueError(f"X holds {len(texts)} texts, but y holds {len(labels)} labels.")
    labels = labels.set_axis(pd.Index(texts, dtype=object)).dropna().infer_objects()
    labels = labels[~labels.index.duplicated()]
    labels = labels.sample(min(len(labels), _MOST_ROWS), random_state=0)
    if len(labels) < _FEWEST_ROWS:
        return None
    targets = np.hstack([_as_targets(labels[name]) for name in labels])
    return (list(labels.index), targets - targets.mean(axis=0)) if targets.var(0).any() else None


def _as_targets(labels: pd.Series) -> np.ndarray:
    """Return a measurement's ranks, or a mark for each class that has rows to hold out."""
    if labels.dtype.kind in "iuf" and are_measurements(labels.to_numpy(float)):
        return labels.rank(pct=True).to_numpy()[:, None]
    marks = pd.get_dummies(labels.astype(str), dtype=float).to_numpy()
    marks = marks[:, marks.sum(axis=0) > 1]
    return marks if marks.sum() >= _FEWEST_ROWS else marks[:, :0]


def best_features(candidates: Iterable[np.ndarray], targets: np.ndarray) -> int:
    """Return the position of the best candidate. The first stands unless clearly beaten."""
    losses = np.array([_held_out_losses(each, targets) for each in candidates])
    excess = losses - losses[0]
    return int(np.argmin(excess.mean(axis=1) + _LEAD * excess.std(axis=1) / len(targets) ** 0.5))


def _held_out_losses(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each row's squared error under a ridge regression on all the other rows."""
    features = features.astype(float)
    penalty = _PENALTY * features.var(axis=0).sum() + np.finfo(np.float32).eps
    ridge = RidgeCV([penalty], scoring="neg_mean_squared_error", store_cv_results=True)
    predicted = ridge.fit(features, targets).cv_results_.reshape(targets.shape)
    # Ridge shrinks sparse features' answers more, which does not make them less right.
    gain = max((predicted * targets).sum(), 0) / (np.square(predicted).sum() or 1)
    return np.square(targets - gain * predicted).sum(axis=1)
