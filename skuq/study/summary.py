"""What a table of trials says, as a table and in words."""

from collections.abc import Sequence

import pandas as pd

from skuq.plot.curve import TITLES
from skuq.study.tasks import decimals, task_of


def recalls(details: pd.DataFrame, classes: Sequence[str]) -> dict[str, float]:
    """Return the mean recall of each class in some trials, the hardest class first."""
    means = details.filter(like="recall/").mean().dropna().sort_values(kind="stable")
    return {classes[int(name.removeprefix("recall/"))]: value for name, value in means.items()}


def decision_sentences(details: pd.DataFrame) -> list[str]:
    """Say how some trials' decisions fared on the test rows."""
    means = details.mean(numeric_only=True).dropna()
    if "coverage" not in means:
        return []
    accepted = "No row could go through unseen at 5% errors."
    if means["accepted"]:
        accepted = (
            f"Asked for at most 5% errors, it let {means['accepted']:.0%} of the rows through "
            f"unseen, and {means['accepted_and_wrong'] / means['accepted']:.1%} of those were "
            "wrong."
        )
    return [
        accepted,
        f"Its 90% label sets held the true label {means['coverage']:.0%} of the time, with "
        f"{means['set_size']:.1f} labels on average.",
        *flag_sentences(details),
    ]


def flag_sentences(details: pd.DataFrame) -> list[str]:
    """Say how many rows some trials flagged, if their method flags any."""
    means = details.mean(numeric_only=True).dropna()
    if "false_alarms" not in means:
        return []
    flagged = f"{means['false_alarms']:.0%} of the familiar rows"
    if "unfamiliar_flagged" in means:
        flagged = f"{means['unfamiliar_flagged']:.0%} of the unfamiliar rows, and {flagged},"
    return [f"It flagged {flagged} as unlike the training data."]


def summary_table(results: pd.DataFrame) -> pd.DataFrame:
    """Return each size's and method's mean ± standard deviation, as text."""

    def mean_and_deviation(values: pd.Series) -> str:
        n_digits = digits[values.name]
        parts = [
            f"{each:,.{n_digits}f}" for each in (values.mean(), values.std()) if pd.notna(each)
        ]
        return " ± ".join(parts) or "–"

    task = task_of(results)
    by_size = results.sort_values(task.size, kind="stable")
    groups = by_size.groupby([task.size, "method"], sort=False)
    digits = {name: decimals(name, results[name]) for name in task.summary if name in results}
    table = groups[list(digits)].agg(mean_and_deviation)
    table.insert(0, "Trials", groups.size())
    titles = TITLES | {task.size: task.size_title, "method": "Method"}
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
