"""How much each cell speaks for an answer: what changes when ordinary values take its place.

Trying every cell of a wide table would take too long. There, an additive model of the answers
gives each cell a first value, and a row's weightiest cells are then tried.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from skuq.explanation.examples import N_BASELINES, plain_value
from skuq.explanation.likeness import Likeness

OWN = -1
# Takes rows' positions and, for each of their input columns, the background row that
# gives its cell, or OWN.
# Returns (rows, classes) log probabilities, or (rows, targets) predictions.
Ask = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Up to this many columns, all are tried. Of more, a few are, and fewer beyond a width.
_ALL_TRIED_UP_TO, _TRIED, _TRIED_IF_WIDE, _WIDE = 12, 4, 2, 200
_PROBES_PER_NUMBER, _FEWEST_PROBES, _MOST_PROBES = 8, 1000, 2000
_VALUES_PER_CHUNK = 2**20


def strength(outputs: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """Return (rows, 1) log odds of these labels or, without labels, the predictions."""
    if labels is None:
        return outputs
    is_own = labels[:, None] == np.arange(outputs.shape[1])
    return (outputs[is_own] - logsumexp(np.where(is_own, -np.inf, outputs), axis=1))[:, None]


def find_contributions(
    ask: Ask, likeness: Likeness, numbers: np.ndarray, labels: np.ndarray | None, used: np.ndarray
) -> np.ndarray:
    """Return (rows, input columns) for one target. Only the ``used`` columns can have an effect."""
    (n_rows, width), n_columns = numbers.shape, len(likeness.features)
    baselines = likeness.examples.baselines(likeness.features)
    n_tried = _TRIED_IF_WIDE if len(used) > _WIDE else _TRIED
    n_tried = len(used) if len(used) <= _ALL_TRIED_UP_TO else n_tried
    guess = _Additive(ask, likeness, baselines) if n_tried < len(used) else None
    found = np.zeros((n_rows, n_columns))
    size = max(1, _VALUES_PER_CHUNK // (max(width, n_columns) * n_tried * N_BASELINES))
    for chunk in gen_batches(n_rows, size):
        rows = np.arange(chunk.start, chunk.stop)
        own = None if labels is None else labels[chunk]
        outputs = ask(rows, np.full((len(rows), n_columns), OWN))
        tried = np.tile(used, (len(rows), 1))
        if guess is not None:
            found[chunk] = guess(numbers[chunk], outputs, own)
            priority = np.abs(found[chunk]) + guess.doubt
            tried = np.argpartition(-priority, n_tried, axis=1)[:, :n_tried]
        places, columns = np.repeat(np.arange(len(rows)), n_tried), tried.ravel()
        changed = _try(ask, rows[places], columns, baselines, None if own is None else own[places])
        found[rows[places], columns] = strength(outputs, own)[places, 0] - changed
    return found


def _try(
    ask: Ask,
    rows: np.ndarray,
    columns: np.ndarray,
    baselines: np.ndarray,
    labels: np.ndarray | None,
) -> np.ndarray:
    """Return the mean strength of each row's answer, over the baselines for one of its cells."""
    donors = np.full((N_BASELINES, len(rows), baselines.shape[1]), OWN, dtype=np.int32)
    donors[:, np.arange(len(rows)), columns] = baselines[:, columns]
    outputs = ask(np.tile(rows, N_BASELINES), np.vstack(list(donors)))
    found = strength(outputs, None if labels is None else np.tile(labels, N_BASELINES))
    return np.asarray(found.reshape(N_BASELINES, -1).mean(axis=0))


class _Additive:
    """A sum of one term for each column, fitted to the answers for rows of baselines alone."""

    def __init__(self, ask: Ask, likeness: Likeness, baselines: np.ndarray) -> None:
        owners, examples = likeness.columns.owners, likeness.examples
        n_probes = int(np.clip(_PROBES_PER_NUMBER * len(owners), _FEWEST_PROBES, _MOST_PROBES))
        self.likeness, self.is_bent = likeness, n_probes >= _PROBES_PER_NUMBER * len(owners)
        lent = likeness.scaled(examples.numbers[examples.background]).astype(np.float32)
        terms = np.empty((n_probes, (1 + self.is_bent) * len(owners)), dtype=np.float32)
        rng, answers = np.random.default_rng(0), []
        for chunk in gen_batches(n_probes, max(1, _VALUES_PER_CHUNK // len(owners))):
            picks = rng.integers(N_BASELINES, size=(len(terms[chunk]), baselines.shape[1]))
            donors = np.take_along_axis(baselines, picks, axis=0)
            answers.append(ask(np.zeros(len(donors), dtype=int), donors))
            terms[chunk] = self._terms(np.take_along_axis(lent, donors[:, owners], axis=0))
        outputs = np.vstack(answers)
        self.mean, deviations = terms.mean(axis=0), terms.std(axis=0)
        # Every class gets its slopes from one factorisation.
        ridge = Ridge(alpha=0.02 * n_probes, solver="cholesky", copy_X=False).fit(terms, outputs)
        self.slopes = ridge.coef_.reshape(outputs.shape[1], -1)
        # The baselines lack most categories and texts, so those are tried if they have any effect.
        spread = self._by_column(np.square(self.slopes * deviations)).max(axis=0) ** 0.5
        self.doubt = np.where([len(own) == 1 for own in likeness.features], 0.3, 1) * spread

    def _terms(self, scaled: np.ndarray) -> np.ndarray:
        """With enough probes, a column may also act at both its ends."""
        return np.hstack([scaled, np.abs(scaled)][: 1 + self.is_bent]).astype(np.float32)

    def _by_column(self, values: np.ndarray) -> np.ndarray:
        return self.likeness.columns.add_up(
            values.reshape(len(values), 1 + self.is_bent, -1).sum(1)
        )

    def __call__(
        self, numbers: np.ndarray, outputs: np.ndarray, labels: np.ndarray | None
    ) -> np.ndarray:
        gradient = np.ones_like(outputs)
        if labels is not None:
            is_own = labels[:, None] == np.arange(outputs.shape[1])
            gradient = is_own - softmax(np.where(is_own, -np.inf, outputs), axis=1)
        terms = self._terms(self.likeness.scaled(numbers)) - self.mean
        return self._by_column(gradient @ self.slopes * terms)


class CellSwapper:
    """New rows, which can be given again with some of the kept rows' cells."""

    def __init__(self, X: Any, table: pd.DataFrame, kept: np.ndarray, fitted_on: Any) -> None:
        self.is_a_frame, self.names = hasattr(X, "columns"), table.columns
        self.cells = table.to_numpy()
        if self.is_a_frame and fitted_on is not None:
            # A model may find its columns by name, in any order and among others.
            lent = pd.DataFrame(kept.reshape(-1, len(fitted_on)), columns=fitted_on)
            self.lent = lent.reindex(columns=self.names).to_numpy(copy=True)
        else:
            self.lent = kept.reshape(-1, table.shape[1])
        self.types: dict[Any, Any] = {}
        if self.cells.dtype.kind not in "biuf" or kept.dtype == object:
            self.cells, self.lent = table.astype(object).to_numpy(), self.lent.astype(object)
            for place, name in enumerate(self.names):
                self._match(place, name, table[name])
        self.can_lend = pd.notna(self.lent)

    def _match(self, place: int, name: Any, column: pd.Series) -> None:
        """Give a column's kept cells the type that its new ones have."""
        lent, filled, dtype = pd.Series(self.lent[:, place]), column.dropna(), column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            known = {plain_value(each): each for each in dtype.categories}
            known |= {each: each for each in lent.dropna() if each not in known}
            lent, dtype = lent.map(known), pd.CategoricalDtype(list(known.values()), dtype.ordered)
        elif dtype.kind in "mM":
            lent = lent.astype(dtype)
        elif len(filled) and type(plain_value(first := filled.iloc[0])) is str:
            # Objects, such as dates, were kept as text. They cannot be lent.
            lent = lent if isinstance(first, str) else lent.where(lent.isna(), None)
        self.lent[:, place] = lent.astype(object).to_numpy()
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
            self.types[name] = "Float64" if dtype.kind in "iu" else dtype

    def __call__(self, rows: np.ndarray, donors: np.ndarray) -> Any:
        places = donors, np.arange(donors.shape[1])
        cells = np.where(
            (donors != OWN) & self.can_lend[places], self.lent[places], self.cells[rows]
        )
        if not self.is_a_frame:
            return cells
        return pd.DataFrame(cells, columns=self.names).infer_objects().astype(self.types)
