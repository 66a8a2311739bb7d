"""Rank methods by their paired differences: each trial gave them all the same rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from skuq._registry import YARDSTICKS

# Each question's column, and whether higher is better.
QUESTIONS = {
    "Probabilities (log loss)": ("nll", False),
    "Accuracy": ("accuracy", True),
    "Calibration (test ECE)": ("test_ece", False),
    "Unfamiliar input (OOD AUC)": ("auc_test_ood", True),
}
# A smaller difference does not show in the report's three decimals.
_NO_DIFFERENCE = 0.0005
# Among equals, this one also offers label sets, flags and accepting.
_DECIDES = "lowshot"


@dataclass(frozen=True)
class Ranking:
    """The methods' means, the best first, and the 95% margin of each one's gap to the best."""

    means: pd.Series
    margins: pd.Series

    @property
    def best(self) -> str:
        return str(self.means.index[0])

    @property
    def tied(self) -> list[str]:
        """The other methods that the trials cannot tell from the best."""
        gaps = (self.means - self.means.iloc[0]).abs()
        is_behind = (gaps > self.margins) & (gaps >= _NO_DIFFERENCE)
        return self.means.index[~is_behind][1:].tolist()

    @property
    def has_one_trial(self) -> bool:
        return bool(self.margins.isna().all())

    @property
    def verdict(self) -> str:
        if len(self.means) == 1:
            return "the only method measured"
        if self.has_one_trial:
            return "one trial cannot tell a lead from chance"
        if self.tied:
            return f"tied with {', '.join(self.tied)}"
        lead = abs(self.means.iloc[1] - self.means.iloc[0])
        return f"leads {self.means.index[1]} by {lead:.3f} ± {self.margins.iloc[1]:.3f}"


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
    return Ranking(means, gaps.sem() * stats.t.ppf(0.975, np.maximum(gaps.count() - 1, 1)))


def rankings(results: pd.DataFrame) -> dict[int, dict[str, Ranking | None]]:
    """Answer each question at each size."""
    return {
        size: {
            question: rank(trials, *how) for question, how in QUESTIONS.items() if how[0] in trials
        }
        for size, trials in results.groupby("samples_per_class")
    }


@dataclass(frozen=True)
class Recommendation:
    """The method to use at the largest size that compares the most methods, and why."""

    method: str
    size: int
    reasons: list[str]


def recommend(results: pd.DataFrame) -> Recommendation | None:
    """Choose by log loss, which rewards being right and being honestly unsure."""
    n_methods = results.groupby("samples_per_class")["method"].nunique()
    size = int(n_methods[n_methods == n_methods.max()].index.max())
    ranking = rank(results[results["samples_per_class"] == size], "nll", higher_is_better=False)
    if ranking is None:
        return None
    equals = [ranking.best] if ranking.has_one_trial else [ranking.best, *ranking.tied]
    method = _DECIDES if _DECIDES in equals else ranking.best
    where = f"At {size} per class"
    if len(ranking.means) == 1:
        reasons = ["It is the only method that was measured."]
    elif ranking.has_one_trial:
        reasons = [f"{where} its log loss is the lowest, but {ranking.verdict}."]
    elif len(equals) == 1:
        reasons = [
            f"{where} its probabilities are clearly the best: in log loss it {ranking.verdict}."
        ]
    else:
        why = (
            "alone also makes decisions: label sets, flags, and which rows to accept"
            if method == _DECIDES
            else "has the best mean"
        )
        others = ", ".join(name for name in equals if name != method)
        reasons = [f"{where} it is tied in log loss with {others}. Of these, it {why}."]
    if plain := [name for name in equals if name in YARDSTICKS and not ranking.has_one_trial]:
        reasons.append(
            f"No network is needed here: no method clearly beats the yardstick {plain[0]}. In "
            "Python, PostHocClassifier gives it the same decisions."
        )
    return Recommendation(method, size, reasons)
