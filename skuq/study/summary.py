"""What a table of trials says: means, leaders, and PCC in words."""

from dataclasses import dataclass

import pandas as pd

from skuq.plot.curve import TITLES

# Each question's column, and whether higher is better.
QUESTIONS = {
    "Accuracy": ("accuracy", True),
    "Calibration (test ECE)": ("test_ece", False),
    "Unfamiliar input (OOD AUC)": ("auc_test_ood", True),
}
_SUMMARY_COLUMNS = ("accuracy", "test_ece", "nll", "auc_test_ood", "pcc", "fit_time")


@dataclass(frozen=True)
class Leader:
    """The best method by its mean, and how its lead compares with the trials' spread."""

    method: str
    value: float
    runner_up: str | None
    lead: float
    spread: float

    @property
    def is_tied(self) -> bool:
        return round(self.lead, 3) == 0

    @property
    def is_clear(self) -> bool:
        return not self.is_tied and self.lead > self.spread

    @property
    def verdict(self) -> str:
        if self.runner_up is None:
            return "the only method measured"
        if self.is_tied:
            return f"tied with {self.runner_up}"
        lead = f"leads {self.runner_up} by {self.lead:.3f}"
        if pd.isna(self.spread):
            return f"{lead}; with one trial, the spread is unknown"
        return (
            f"{lead}, {'more than' if self.is_clear else 'within'} the spread ({self.spread:.3f})"
        )


def find_leader(trials: pd.DataFrame, column: str, higher_is_better: bool) -> Leader | None:
    """Rank one size's methods. The spread is the larger deviation of the best two."""
    scores = trials.pivot(index="trial", columns="method", values=column).dropna(axis=1, how="all")
    # An unfinished study is compared on the draws that every method has finished.
    if not scores.dropna().empty:
        scores = scores.dropna()
    if scores.empty:
        return None
    means = scores.mean().sort_values(ascending=not higher_is_better, kind="stable")
    best_two = means.index[:2]
    lead = abs(means[best_two[0]] - means[best_two[-1]])
    runner_up = best_two[1] if len(best_two) == 2 else None
    return Leader(
        best_two[0], means.iloc[0], runner_up, lead, scores[best_two].std().max(skipna=False)
    )


def leaders(results: pd.DataFrame) -> dict[int, dict[str, Leader | None]]:
    """Answer each question at each size."""
    return {
        size: {
            question: find_leader(trials, *how)
            for question, how in QUESTIONS.items()
            if how[0] in trials
        }
        for size, trials in results.groupby("samples_per_class")
    }


def summary_table(results: pd.DataFrame) -> pd.DataFrame:
    """Return each size's and method's mean ± standard deviation, as text."""

    def mean_and_deviation(values: pd.Series) -> str:
        digits = 1 if values.name == "fit_time" else 3
        parts = [f"{each:.{digits}f}" for each in (values.mean(), values.std()) if pd.notna(each)]
        return " ± ".join(parts) or "–"

    by_size = results.sort_values("samples_per_class", kind="stable")
    groups = by_size.groupby(["samples_per_class", "method"], sort=False)
    columns = [name for name in _SUMMARY_COLUMNS if name in results]
    table = groups[columns].agg(mean_and_deviation)
    table.insert(0, "Trials", groups.size())
    titles = TITLES | {"samples_per_class": "Per class", "method": "Method"}
    return table.reset_index().rename(columns=titles | {"auc_test_ood": "OOD AUC"})


def pcc_sentences(results: pd.DataFrame) -> list[str]:
    """Say the best PCC at each size in plain words, for a study of two classes."""
    if "pcc" not in results:
        return []
    sentences = []
    for size, trials in results.dropna(subset="pcc").groupby("samples_per_class"):
        percent = 100 * trials.groupby("method")[["pcc", "pcc_low", "pcc_high"]].mean()
        method = percent["pcc"].idxmax()
        value, low, high = percent.loc[method]
        examples = "example" if size == 1 else "examples"
        sentences.append(
            f"Trained on {size} {examples} of each class, {method} labels about "
            f"{value:.0f} of 100 new cases correctly when both classes are equally common "
            f"(PCC; 95% interval {low:.0f} to {high:.0f})."
        )
    return sentences
