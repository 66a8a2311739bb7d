"""Rank methods by their paired differences: each trial gave them all the same rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from skuq._registry import YARDSTICKS
from skuq.study.tasks import decimals, task_of

# Among equals, this one also makes decisions.
_DECIDES = "lowshot"
_FEWEST_TRIALS_FOR_A_TIE = 3


@dataclass(frozen=True)
class Ranking:
    """The methods' means, the best first, and the 95% margin of each one's gap to the best."""

    means: pd.Series
    margins: pd.Series
    decimals: int
    n_trials: int

    def shown(self, value: float) -> str:
        return f"{value:,.{self.decimals}f}"

    @property
    def best(self) -> str:
        return str(self.means.index[0])

    @property
    def tied(self) -> list[str]:
        """The other methods that the trials cannot tell from the best."""
        gaps = (self.means - self.means.iloc[0]).abs()
        # A difference that the report cannot show is none.
        is_behind = (gaps > self.margins) & (gaps >= 0.5 * 10**-self.decimals)
        return self.means.index[~is_behind][1:].tolist()

    @property
    def cannot_tell(self) -> bool:
        """With so few trials, the margins hide even a large gap, which is then no tie."""
        return self.n_trials < _FEWEST_TRIALS_FOR_A_TIE and bool(self.tied)

    @property
    def verdict(self) -> str:
        if len(self.means) == 1:
            return "the only method measured"
        if self.cannot_tell:
            return (
                f"{('one trial', 'two trials')[self.n_trials - 1]} cannot tell a lead from chance"
            )
        if self.tied:
            return f"tied with {', '.join(self.tied)}"
        lead = abs(self.means.iloc[1] - self.means.iloc[0])
        margin = self.margins.iloc[1]
        return f"leads {self.means.index[1]} by {self.shown(lead)} ± {self.shown(margin)}"


def rank(trials: pd.DataFrame, column: str, higher_is_better: bool) -> Ranking | None:
    """Rank the methods at one size."""
    scores = trials.pivot(index="trial", columns="method", values=column).dropna(axis=1, how="all")
    # An unfinished study is compared on the draws that every method has finished.
    if not scores.dropna().empty:
        scores = scores.dropna()
    if scores.empty:
        return None
    means = scores.mean().sort_values(ascending=not higher_is_better, kind="stable")
    gaps = scores[means.index].sub(scores[means.index[0]], axis=0)
    margins = gaps.sem() * stats.t.ppf(0.975, np.maximum(gaps.count() - 1, 1))
    return Ranking(means, margins, decimals(column, means.iloc[:1]), int(scores.count().min()))


def rankings(results: pd.DataFrame) -> dict[int, dict[str, Ranking | None]]:
    """Answer each question at each size."""
    task = task_of(results)
    return {
        size: {
            question: rank(trials, *how)
            for question, how in task.questions.items()
            if how[0] in trials
        }
        for size, trials in results.groupby(task.size)
    }


@dataclass(frozen=True)
class Recommendation:
    """The method to use at the largest size that compares the most methods, and why."""

    method: str
    size: int
    reasons: list[str]


def recommend(results: pd.DataFrame) -> Recommendation | None:
    """Choose by the task's score that rewards being right and being honestly unsure."""
    task = task_of(results)
    n_methods = results.groupby(task.size)["method"].nunique()
    size = int(n_methods[n_methods == n_methods.max()].index.max())
    ranking = rank(results[results[task.size] == size], task.judge, higher_is_better=False)
    if ranking is None:
        return None
    equals = [ranking.best] if ranking.cannot_tell else [ranking.best, *ranking.tied]
    method = _DECIDES if _DECIDES in equals else ranking.best
    where, score = f"At {size} {task.size_words}", task.judge_words
    if len(ranking.means) == 1:
        reasons = ["It is the only method that was measured."]
    elif ranking.cannot_tell:
        reasons = [f"{where} its {score} is the lowest, but {ranking.verdict}."]
    elif len(equals) == 1:
        reasons = [
            f"{where} its {task.judged} are clearly the best: in {score} it {ranking.verdict}."
        ]
    else:
        why = task.lowshot_also if method == _DECIDES else "has the best mean"
        others = ", ".join(name for name in equals if name != method)
        reasons = [f"{where} it is tied in {score} with {others}. Of these, it {why}."]
    if plain := [name for name in equals if name in YARDSTICKS and not ranking.cannot_tell]:
        reasons.append(
            f"No network is needed here: no method clearly beats the yardstick {plain[0]}. In "
            f"Python, {task.yardstick_too}."
        )
    return Recommendation(method, size, reasons)
