"""All that an audit knows, as plain arrays, and what follows from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

from skuq.audit.bound import OPEN, UNSEEN, Bet, most_errors, weigh
from skuq.audit.forecast import error_chances

# Each start of a proof takes this share of the risk that is left, so all together stay within it.
_SHARE_OF_THE_RISK = 0.85
# An earlier model's record fades with the square of the share of the answers that it had learned.
_FADING, _HEAD_START = 2, 20
# A model that has learned the doubtful rows is too modest about the others, by this factor.
_BOLDNESS = 1.15
# Against the checks, the model's word on a class counts as this many lost cases.
_CASES_OF_TRUST = 2


class Outlook(NamedTuple):
    """The proof and the forecast, with an entry for each unseen row."""

    rate: float
    # The log wealth that is lacking if they are all right, and what each adds if it is wrong.
    debt: float
    margins: np.ndarray
    chances: np.ndarray
    # The chance of being a case of each class, under another label; and the classes' sizes.
    losses: np.ndarray
    counts: np.ndarray


@dataclass
class Ledger:
    """Arrays have an entry for each row of the batch. A code is a position in ``classes``."""

    seed: int
    rate: float
    risk: float
    answers: np.ndarray
    # The round that asked about a row, or 0; and whether the row was drawn at random.
    rounds: np.ndarray
    drawn: np.ndarray
    # The model's word on each row, which stays as it was once the row is asked about: its label,
    # its probabilities, and how many of the answers it had learned.
    labels: np.ndarray
    proba: np.ndarray
    learned: np.ndarray
    classes: list[Any] = field(default_factory=list)
    # Those since the proof's last start.
    bets: list[Bet] = field(default_factory=list)
    n_rounds: int = 0
    n_restarts: int = 0
    # How many rows the last plan expected a person to see in all.
    planned: int = 0

    @classmethod
    def blank(cls, n_rows: int, seed: int, rate: float, risk: float) -> Self:
        unseen, zeros = np.full(n_rows, UNSEEN), np.zeros(n_rows, dtype=int)
        proba = np.zeros((n_rows, 0), np.float32)
        arrays = unseen, zeros, zeros > 0, unseen.copy(), proba, zeros.copy()
        return cls(seed, rate, risk, *arrays, planned=n_rows)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        bets = zip(*(record[f"bet {name}"] for name in Bet._fields), strict=True)
        own = {name: each for name, each in record.items() if not name.startswith("bet ")}
        return cls(**own, bets=[Bet(*each) for each in bets])

    def record(self) -> dict[str, Any]:
        """Return arrays and plain values. Their names are part of the folder's format."""
        bets = {f"bet {n}": np.array([getattr(bet, n) for bet in self.bets]) for n in Bet._fields}
        return {name: each for name, each in vars(self).items() if name != "bets"} | bets

    @property
    def has_labels(self) -> bool:
        return bool((self.labels[self.unseen] >= 0).all())

    @property
    def unseen(self) -> np.ndarray:
        return np.flatnonzero(self.answers == UNSEEN)

    def open(self, rows: np.ndarray) -> None:
        self.answers[rows], self.rounds[rows] = OPEN, self.n_rounds

    def codes_of(self, labels: Iterable[Any]) -> np.ndarray:
        """Return the labels' codes. A new label becomes a class."""
        known = {label: code for code, label in enumerate(self.classes)}
        codes = [known.setdefault(label, len(known)) for label in labels]
        if n_new := len(known) - len(self.classes):
            self.classes, self.proba = list(known), np.pad(self.proba, [(0, 0), (0, n_new)])
        return np.array(codes, dtype=int)

    def names_of(self, codes: np.ndarray) -> np.ndarray:
        """Return the codes' labels, and None for what is no class."""
        return np.array([*self.classes, None], dtype=object)[codes.clip(-1)]

    def wealth_needed(self, n_restarts: int) -> float:
        share = _SHARE_OF_THE_RISK * (1 - _SHARE_OF_THE_RISK) ** n_restarts
        return -math.log(share * self.risk)

    def evidence(self) -> tuple[float, np.ndarray]:
        wealth, margins = weigh(self.bets, self.answers, self.labels)
        return self.wealth_needed(self.n_restarts) - wealth, margins

    def most_errors(self) -> int:
        """Return how many of the unseen rows' labels can be wrong."""
        return most_errors(*self.evidence())

    def doubts(self, rows: np.ndarray) -> np.ndarray:
        odds = logit(self.proba[rows, self.labels[rows]].clip(0, 1).astype(float))
        return -odds * np.where(self.learned[rows] > 0, _BOLDNESS, 1)

    def outlook(self) -> Outlook:
        """There must be a model, and no open row."""
        rows, past = self.unseen, np.flatnonzero((self.rounds > 0) & (self.labels >= 0))
        weights = (_HEAD_START + self.learned[past]) / (_HEAD_START + self.learned.max())
        was_wrong, n_classes = self.answers[past] != self.labels[past], len(self.classes)
        record = self.doubts(past), was_wrong, weights**_FADING, self.rate
        chances, shown = error_chances(self.doubts(rows), *record)
        # The checks show which classes the model overlooks more often than it thinks.
        is_a_check = self.drawn[past] & (self.answers[past] >= 0)
        checks, weights = past[is_a_check], weights[is_a_check]
        met = np.bincount(self.answers[checks], weights * was_wrong[is_a_check], n_classes)
        expected = weights @ self._losses(checks, error_chances(self.doubts(checks), *record)[1])
        losses = self._losses(rows, shown) * (
            (_CASES_OF_TRUST + met) / (_CASES_OF_TRUST + expected)
        )
        counts = np.bincount(self.answers[self.answers >= 0], minlength=n_classes)
        staying = (1 - losses.sum(axis=1)).clip(0)
        counts = counts + np.bincount(self.labels[rows], staying, n_classes) + losses.sum(axis=0)
        return Outlook(self.rate, *self.evidence(), chances, losses, counts)

    def _losses(self, rows: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Share out each row's chance of an error among the other classes, as the model does."""
        others = self.proba[rows]
        others[np.arange(len(rows)), self.labels[rows]] = 0
        others *= (chances / others.sum(axis=1).clip(1e-12))[:, None]
        return others
