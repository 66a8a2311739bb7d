"""The bound, against an enumeration of every draw and every truth on small batches."""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pytest

from skuq.audit.bound import OPEN, UNCLEAR, UNSEEN, Bet, chances_of, draw, most_errors, weigh

RISK = 0.3
DEBT = -np.log(RISK)


@cache
def samples(chances):
    """Return every sample with its probability, from the textbook's step between two rows."""
    between = [row for row, chance in enumerate(chances) if 1e-12 < chance < 1 - 1e-12]
    if not between:
        return {tuple(chance > 0.5 for chance in chances): 1}
    if len(between) == 1:
        (a,) = between
        steps = [({a: 1}, chances[a]), ({a: 0}, 1 - chances[a])]
    else:
        a, b = between[:2]
        high = min(total := chances[a] + chances[b], 1)
        first = (chances[a] - (total - high)) / (2 * high - total)
        steps = [({a: high, b: total - high}, first), ({a: total - high, b: high}, 1 - first)]
    found = Counter()
    for changed, weight in steps:
        after = tuple(changed.get(row, chance) for row, chance in enumerate(chances))
        found.update({sample: weight * p for sample, p in samples(after).items()})
    return found


def test_a_draw_has_the_textbooks_distribution():
    chances, rng = np.array([0.3, 0, 0.6, 0.5, 0.85, 0.2]), np.random.default_rng(0)
    exact, n = samples(tuple(chances)), 20_000
    found = Counter(tuple(draw(chances, np.arange(6), rng)) for _ in range(n))
    assert sum(p * np.array(sample) for sample, p in exact.items()) == pytest.approx(chances)
    assert set(found) <= set(exact)
    assert all(abs(found[sample] / n - p) < 4 * np.sqrt(p / n) for sample, p in exact.items())


def chance_of_a_false_claim(truth, labels, answers, bets, rounds_left):
    """Play an auditor who adapts, relabels, hands rows over, and stops at any false claim."""
    unseen = np.flatnonzero(answers == UNSEEN)
    wealth, margins = weigh(bets, answers, labels)
    if most_errors(DEBT - wealth, margins) < (labels != truth)[unseen].sum():
        return 1
    if not rounds_left or not len(unseen):
        return 0
    if bets and (answers[bets[-1].drawn] != 0).any():
        labels, answers = labels.copy(), answers.copy()
        labels[unseen[-1]], answers[unseen[0]] = 1, truth[unseen[0]]
    stakes = np.linspace(0.35, 0.3, len(truth)) * (answers == UNSEEN)
    kept, total = np.linspace(0.3, 0.02, len(truth)), 0
    for sample, p in samples(tuple(chances_of(stakes, kept))).items():
        bet = Bet(labels, stakes, kept, np.array(sample))
        after = np.where(bet.drawn, truth, answers)
        total += p * chance_of_a_false_claim(truth, labels, after, [*bets, bet], rounds_left - 1)
    return total


def test_no_truth_makes_a_false_claim_likelier_than_the_risk():
    truths = [np.array(each) for each in product([0, 1], repeat=5)]
    truths += [np.array(each) for each in ([UNCLEAR, 0, UNCLEAR, 0, 2], [2, 2, 0, UNCLEAR, 1])]
    start = np.zeros(5, int), np.full(5, UNSEEN), []
    worst = max(chance_of_a_false_claim(truth, *start, 3) for truth in truths)
    assert RISK / 2 < worst <= RISK


def wealth_by_definition(bets, truth):
    return np.prod(
        [np.where(b.drawn, b.kept, np.exp(b.stakes))[b.labels != truth].prod() for b in bets]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_bound_is_the_worst_truth_that_the_bets_leave(n_classes):
    rng, gaps = np.random.default_rng(0), []
    for _ in range(30):
        truth, answers, bets = rng.integers(n_classes, size=7), np.full(7, UNSEEN), []
        for _ in range(3):
            labels = np.where(rng.random(7) < 0.15, rng.integers(n_classes, size=7), truth)
            stakes = rng.uniform(0, 0.3, 7) * (answers == UNSEEN)
            drawn = rng.random(7) < chances_of(stakes, kept := rng.uniform(0.1, 0.6, 7))
            bets.append(Bet(labels, stakes, kept, drawn))
            answers = np.where(drawn, truth, answers)
        unseen, worst = answers == UNSEEN, 0
        for rest in product(range(n_classes), repeat=unseen.sum()):
            truth[unseen] = rest
            if wealth_by_definition(bets, truth) < 1 / RISK:
                worst = max(worst, (truth != labels)[unseen].sum())
        wealth, margins = weigh(bets, answers, labels)
        gaps.append(most_errors(DEBT - wealth, margins) - worst)
    # Where a row has had three labels, the bound may be cautious.
    assert min(gaps) == 0 and max(gaps) <= n_classes - 2


def test_an_open_row_counts_as_its_worst_answer():
    labels, stakes, kept = np.zeros(4, int), np.full(4, 0.5), np.full(4, 0.2)
    bets = [Bet(labels, stakes, kept, np.array([True, False, False, False]))]
    wealths = {
        (drawn, handed): weigh(bets, np.array([drawn, handed, UNSEEN, UNSEEN]), labels)[0]
        for drawn, handed in [(OPEN, OPEN), *product([0, 1, UNCLEAR], repeat=2)]
    }
    assert wealths[OPEN, OPEN] == min(wealths.values()) == wealths[UNCLEAR, 0] == np.log(0.2)
