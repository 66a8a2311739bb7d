"""How much each cell speaks for an answer: what changes when ordinary values take its place.

Trying every cell of a wide table would take too long. There, an additive model of the answers
gives each cell a first value, and a row's weightiest cells are then tried.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from skuq.explanation.examples import N_STAND_INS
from skuq.explanation.likeness import Likeness

OWN = -1
# Takes rows' positions and, for each of their input columns, the lender of its cell or OWN.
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
    stand_ins = likeness.examples.stand_ins(likeness.features)
    n_tried = _TRIED_IF_WIDE if len(used) > _WIDE else _TRIED
    n_tried = len(used) if len(used) <= _ALL_TRIED_UP_TO else n_tried
    guess = _Additive(ask, likeness, stand_ins) if n_tried < len(used) else None
    found = np.zeros((n_rows, n_columns))
    size = max(1, _VALUES_PER_CHUNK // (max(width, n_columns) * n_tried * N_STAND_INS))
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
        changed = _try(ask, rows[places], columns, stand_ins, None if own is None else own[places])
        found[rows[places], columns] = strength(outputs, own)[places, 0] - changed
    return found


def _try(
    ask: Ask,
    rows: np.ndarray,
    columns: np.ndarray,
    stand_ins: np.ndarray,
    labels: np.ndarray | None,
) -> np.ndarray:
    """Return the mean strength of each row's answer, over the stand-ins for one of its cells."""
    lenders = np.full((N_STAND_INS, len(rows), stand_ins.shape[1]), OWN, dtype=np.int32)
    lenders[:, np.arange(len(rows)), columns] = stand_ins[:, columns]
    outputs = ask(np.tile(rows, N_STAND_INS), np.vstack(list(lenders)))
    found = strength(outputs, None if labels is None else np.tile(labels, N_STAND_INS))
    return np.asarray(found.reshape(N_STAND_INS, -1).mean(axis=0))


class _Additive:
    """A sum of one term for each column, fitted to the answers for rows of stand-ins alone."""

    def __init__(self, ask: Ask, likeness: Likeness, stand_ins: np.ndarray) -> None:
        owners, examples = likeness.columns.owners, likeness.examples
        n_probes = int(np.clip(_PROBES_PER_NUMBER * len(owners), _FEWEST_PROBES, _MOST_PROBES))
        self.likeness, self.is_bent = likeness, n_probes >= _PROBES_PER_NUMBER * len(owners)
        lent = likeness.scaled(examples.numbers[examples.lenders]).astype(np.float32)
        terms = np.empty((n_probes, (1 + self.is_bent) * len(owners)), dtype=np.float32)
        rng, answers = np.random.default_rng(0), []
        for chunk in gen_batches(n_probes, max(1, _VALUES_PER_CHUNK // len(owners))):
            picks = rng.integers(N_STAND_INS, size=(len(terms[chunk]), stand_ins.shape[1]))
            lenders = np.take_along_axis(stand_ins, picks, axis=0)
            answers.append(ask(np.zeros(len(lenders), dtype=int), lenders))
            terms[chunk] = self._terms(np.take_along_axis(lent, lenders[:, owners], axis=0))
        outputs = np.vstack(answers)
        self.mean, deviations = terms.mean(axis=0), terms.std(axis=0)
        # Every class gets its slopes from one factorisation.
        ridge = Ridge(alpha=0.02 * n_probes, solver="cholesky", copy_X=False).fit(terms, outputs)
        self.slopes = ridge.coef_.reshape(outputs.shape[1], -1)
        # The stand-ins lack most categories and texts, so those are tried if they have any effect.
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
