"""How many of the unseen rows' labels can be wrong, given the rows that were drawn at random.

Each round bets against every possible truth, and docs/audit.rst shows why that is valid.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# In place of a class's code: not asked about, waiting for its answer, and nobody could tell.
UNSEEN, OPEN, UNCLEAR = -1, -2, -3


class Bet(NamedTuple):
    """One round's draw. All but ``drawn`` is settled before the draw, with an entry for each row.

    Each wrong label multiplies the wealth by ``exp(stake)`` if its row is not drawn, and by
    ``kept`` if it is.
    """

    labels: np.ndarray
    stakes: np.ndarray
    kept: np.ndarray
    drawn: np.ndarray


def chances_of(stakes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return the chances of being drawn at which a bet is fair. ``kept`` lies between 0 and 1."""
    return np.expm1(stakes) / (np.exp(stakes) - kept)


def draw(chances: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark each row with its own chance, and spread the marks evenly along ``order``.

    This is pivotal sampling: two rows at a time trade their chances fairly, until one of the two
    is settled.
    """
    drawn, rows = np.zeros(len(chances), dtype=bool), order[chances[order] > 0]
    holder, held = -1, 0.0
    turns = zip(rows.tolist(), chances[rows].tolist(), rng.random(len(rows)).tolist(), strict=True)
    for row, chance, luck in turns:
        if (total := held + chance) < 1:
            holder, held = row if luck * total <= chance else holder, total
        else:
            winner, holder = (holder, row) if luck * (2 - total) < 1 - chance else (row, holder)
            drawn[winner], held = True, total - 1
    if rng.random() < held:
        drawn[holder] = True
    return drawn


def weigh(bets: Sequence[Bet], answers: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log wealth if all unseen ``labels`` are right, and what each adds if it is wrong.

    An open row counts in the worst way: as wrong where it was drawn, and as right elsewhere.
    """
    wealth, margins, is_unseen = 0.0, np.zeros(len(labels)), answers == UNSEEN
    for bet in bets:
        is_wrong = np.where(is_unseen, labels, answers) != bet.labels
        wealth += bet.stakes[is_wrong & ~bet.drawn & (answers != OPEN)].sum()
        wealth += np.log(bet.kept[is_wrong & bet.drawn]).sum()
        margins += np.where(labels == bet.labels, bet.stakes, -bet.stakes)
    return wealth, margins[is_unseen]


def most_errors(debt: float, margins: np.ndarray) -> int:
    """Return the most rows that can be wrong while the log wealth gains less than ``debt``."""
    gains = np.append(0, np.sort(margins).cumsum())
    possible = np.flatnonzero(gains < debt)
    return int(possible[-1]) if len(possible) else 0
