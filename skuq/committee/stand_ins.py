"""Committees that stand in for a low-shot one where a row lacks cells that matter."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skuq._utils.parts import part
from skuq.committee.crossfit import Training
from skuq.committee.filling import Filler, fit_filler
from skuq.heldout.folds import Folds

_MOST_KEPT = 16
# Fitting a stand-in takes far longer than asking it about a row.
_kept: "WeakKeyDictionary[KeptRows, OrderedDict[bytes, Any]]" = WeakKeyDictionary()
_lock = threading.Lock()


@part
class KeptRows:
    """The reference rows and their folds, from which a stand-in learns."""

    X: np.ndarray
    y: np.ndarray
    given_y: np.ndarray
    folds: dict[str, Any]
    seed: int

    @cached_property
    def filler(self) -> Filler:
        return fit_filler(self.X)

    def stand_in(
        self, columns: np.ndarray, medians: np.ndarray, fit: Callable[[Training], Any]
    ) -> Any:
        """Return what ``fit`` makes of these rows, once the marked columns say nothing."""
        with _lock:
            kept, key = _kept.setdefault(self, OrderedDict()), columns.tobytes()
            if key not in kept:
                X, rng = np.where(columns, medians, self.X), np.random.RandomState(self.seed)
                folds, every_row = Folds(**self.folds), np.arange(len(X))
                kept[key] = fit(
                    Training(X, self.y, X, self.given_y, folds, every_row, X, self.seed, rng)
                )
            kept.move_to_end(key)
            if len(kept) > _MOST_KEPT:
                kept.popitem(last=False)
            return kept[key]


def keep_rows(training: Training) -> KeptRows:
    rows = training.references
    folds = training.folds.take(rows)._asdict()
    return KeptRows(
        training.reference_X, training.y[rows], training.given_y[rows], folds, training.seed
    )
