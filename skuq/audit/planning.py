"""Which rows to ask about next: the cheapest way to finish a proof, if the forecast is right."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import lambertw

from skuq.audit.bound import OPEN, Bet, chances_of, draw
from skuq.audit.forecast import rows_to_rescue
from skuq.audit.ledger import Ledger, Outlook

# Rows that are likelier than one of these multiples of the error rate to be wrong are handed over.
_THRESHOLDS = np.geomspace(0.7, 26, 15)
_N_GOALS, _HIGHEST_GOAL, _FEWEST_ROWS = 140, 3, 6
# The solutions of z - log(z) = 1 + x.
_X = np.append(0, np.geomspace(1e-3, 500, 300))
_Z = np.append(1, -lambertw(-np.exp(-1 - _X[1:]), -1).real)
# A class's forecast is uncertain, so it may use only this share of the rate, or half a case.
# A plan leaves more room still.
_SHARE_OF_THE_RATE, _SMALLEST_LOSS, _SHARE_PLANNED = 0.8, 0.5, 0.85
# Where every row would be seen anyway, it costs nothing to hope for this share of the errors.
_HOPES = 1, 0.6
# While more than so many rounds' worth of rows are to be handed over, the model is still learning.
# The draws are then this share of a round, and bet timidly, since its forecast is least sure.
_ROUNDS_TO_LEARN, _SHARE_OF_EARLY_DRAWS, _LEAST_KEPT_EARLY = 1.5, 0.35, 0.35
# Later, a round makes this share of the planned draws, unless there are only so few.
_SHARE_OF_LATE_DRAWS, _LAST_DRAWS = 0.6, 30


class Plan(NamedTuple):
    """Hand some rows over, and draw from the others until each one's margin reaches the goal."""

    answers: float
    goal: float
    margins: np.ndarray
    # For each row, what a bet keeps if it is drawn and wrong. It is 1 for a row to hand over.
    kept: np.ndarray
    restarts: bool = False

    @property
    def handed(self) -> np.ndarray:
        return self.kept >= 1

    def stakes(self, goal: float) -> np.ndarray:
        return (goal - self.margins).clip(0) * ~self.handed


def is_finished(ledger: Ledger) -> bool:
    """Tell whether the rate is proved, and the forecast agrees, in all and for each class."""
    if (ledger.answers == OPEN).any() or not ledger.has_labels:
        return False
    if not (n_unseen := len(ledger.unseen)):
        return True
    if ledger.most_errors() / n_unseen > ledger.rate:
        return False
    outlook = ledger.outlook()
    return outlook.chances.mean() <= ledger.rate and not _at_risk(outlook).any()


def can_be_proved(ledger: Ledger) -> bool:
    """Tell whether any of so few rows could go through, even with a faultless model."""
    goals = _goals(n_rows := len(ledger.unseen), ledger.rate)
    allowed = ledger.rate * (n_rows * np.exp(-goals) - 1) // 1
    return bool(ledger.bets or (goals * (allowed + 1) >= ledger.wealth_needed(0)).any())


def best_plan(ledger: Ledger) -> Plan:
    """Go on with the proof or, if its bets have lost too much, start a new one."""
    outlook, debt = ledger.outlook(), ledger.wealth_needed(ledger.n_restarts + 1)
    for hope in _HOPES:
        hoped = outlook._replace(chances=hope * outlook.chances, losses=hope * outlook.losses)
        plan = _make_plan(hoped)
        if ledger.bets:
            anew = _make_plan(hoped._replace(debt=debt, margins=0 * hoped.margins))
            if anew.answers + _FEWEST_ROWS < plan.answers:
                plan = anew._replace(restarts=True)
        if not plan.handed.all():
            break
    return plan


def take_step(
    ledger: Ledger, plan: Plan, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Place a round's bet, on only part of the plan, since the answers may show a cheaper one.

    Return the rows to hand over, the most doubtful first, and how many of them to ask about now.
    """
    if plan.restarts:
        ledger.bets, ledger.n_restarts = [], ledger.n_restarts + 1
    rows, n_handed = ledger.unseen, int(plan.handed.sum())
    stakes, kept = np.zeros((2, len(ledger.answers)))
    kept[rows] = np.where(plan.handed, 0, plan.kept)
    n_planned = chances_of(plan.stakes(plan.goal), kept[rows]).sum()
    n_draws = _SHARE_OF_EARLY_DRAWS * size
    if is_learning := n_handed > _ROUNDS_TO_LEARN * size:
        kept = kept.clip(_LEAST_KEPT_EARLY)
    else:
        room = max(size - n_handed, n_draws)
        n_draws = min(max(_SHARE_OF_LATE_DRAWS * n_planned, _LAST_DRAWS), room)
    n_draws = min(n_draws, max(n_planned + 0.5, _FEWEST_ROWS))

    def excess(goal: float) -> float:
        return float(chances_of(plan.stakes(goal), kept[rows]).sum() - n_draws)

    if excess(goal := 2 * plan.goal) > 0:
        goal = brentq(excess, plan.margins.min(), goal)
    stakes[rows], order = plan.stakes(goal), np.argsort(-ledger.doubts(rows), kind="stable")
    drawn = draw(chances_of(stakes, kept), rows[order], rng)
    ledger.open(drawn)
    ledger.drawn |= drawn
    if stakes.any():
        ledger.bets.append(Bet(ledger.labels.copy(), stakes, kept, drawn))
    is_handed = plan.handed[order]
    is_handed[: max(_FEWEST_ROWS - drawn.sum(), 0)] = True
    handed = rows[order[is_handed]]
    return handed, size if is_learning else len(handed)


def _goals(n_rows: int, rate: float) -> np.ndarray:
    low, high = (np.array([1, 100]) / (rate * n_rows + 1)).clip(0, _HIGHEST_GOAL)
    return np.geomspace(low, high, _N_GOALS)


def _at_risk(outlook: Outlook, left: np.ndarray | None = None) -> np.ndarray:
    """Mark the rows that the classes' limits call for, if each stays with the chance ``left``."""
    allowed = np.maximum(_SHARE_OF_THE_RATE * outlook.rate * outlook.counts, _SMALLEST_LOSS)
    if left is None:
        return rows_to_rescue(outlook.losses, allowed)
    return rows_to_rescue(outlook.losses * left[:, None], _SHARE_PLANNED * allowed)


def _make_plan(outlook: Outlook) -> Plan:
    """Return the plan of fewest answers that is expected to prove the rate, and lose no class."""
    plan = _cheapest(outlook, outlook.chances)
    rescued = _at_risk(outlook, 1 - _chances(plan.stakes(plan.goal), plan.kept))
    if not rescued.any():
        return plan
    return _cheapest(outlook, np.where(rescued, np.inf, outlook.chances))


def _chances(stakes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.where(kept < 1, chances_of(stakes, kept * (kept < 1)), 1)


def _cheapest(outlook: Outlook, urgency: np.ndarray) -> Plan:
    rate, margins, n_rows = outlook.rate, outlook.margins, len(urgency)
    # Rows that are alike are planned for once, so the time hardly grows with the batch.
    _, first, kind, counts = np.unique(urgency + 1j * margins.round(9), True, True, True)
    errors, earned = np.bincount(kind, outlook.chances), margins[first]
    goals = np.append(_goals(n_rows, rate), np.median(margins).clip(1e-9))[:, None]
    stakes, best = (goals - earned).clip(0), Plan(n_rows, 0, margins, np.ones(n_rows))
    for threshold in rate * _THRESHOLDS:
        # At one price, this minimises the sum of a row's answers and its expected loss of wealth.
        ratios = np.interp(goals * threshold / urgency[first] - earned - stakes, _X, _Z)
        kept = (np.exp(stakes) / ratios).clip(0, 1)
        seen = _chances(stakes, kept)
        answers, found = seen @ counts, seen @ errors + 1e-9
        # The median number of errors found, so that a last round is not sized for a rare one.
        typical = np.floor(found + 1 / 3) / found
        debt = outlook.debt - typical * ((seen * (np.log(kept) + earned)) @ errors)
        allowed = rate * (n_rows - answers - 1)
        needed = debt / (allowed // 1 + 1).clip(1)
        suffices = (goals[:, 0] >= needed) & ((1 - seen) @ errors <= allowed)
        place = np.where(suffices, answers, np.inf).argmin()
        if suffices[place] and answers[place] < best.answers:
            best = Plan(answers[place], max(needed[place], 0), margins, kept[place, kind])
    return best
