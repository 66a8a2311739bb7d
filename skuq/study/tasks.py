"""What a study measures, ranks and shows for classes, and what for a numeric target."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from skuq.io.reading import CLASSIFICATION, REGRESSION
from skuq.model_selection.scoring import (
    CLASSIFICATION_COLUMNS,
    IN_TARGET_UNITS,
    REGRESSION_COLUMNS,
)


@dataclass(frozen=True)
class Task:
    """The columns and the words that differ between the two kinds of study."""

    name: str
    # A size's column, option and heading, and the words that follow its number.
    size: str
    size_option: str
    size_title: str
    size_words: str
    default_sizes: tuple[int, ...]
    columns: tuple[str, ...]
    # The score that says how good a method is, and is forecast.
    quality: str
    # The score that chooses the method, its name in a sentence, and what it judges.
    judge: str
    judge_words: str
    judged: str
    # Why lowshot is preferred among equals, and how a user gets the same from a yardstick.
    lowshot_also: str
    yardstick_too: str
    # Each question's column, and whether higher is better.
    questions: Mapping[str, tuple[str, bool]]
    summary: tuple[str, ...]
    curves: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        """The columns that name a trial."""
        return ["method", self.size, "trial"]


_OOD_QUESTION = {"Unfamiliar input (OOD AUC)": ("auc_test_ood", True)}
TASKS = {
    CLASSIFICATION: Task(
        name=CLASSIFICATION,
        size="samples_per_class",
        size_option="--spc",
        size_title="Per class",
        size_words="per class",
        default_sizes=(1, 5, 10, 50),
        columns=CLASSIFICATION_COLUMNS,
        quality="accuracy",
        judge="nll",
        judge_words="log loss",
        judged="probabilities",
        lowshot_also="alone also makes decisions: label sets, flags, and which rows to accept",
        yardstick_too="PostHocClassifier gives it the same decisions",
        questions={
            "Probabilities (log loss)": ("nll", False),
            "Accuracy": ("accuracy", True),
            "Calibration (test ECE)": ("test_ece", False),
            **_OOD_QUESTION,
        },
        summary=("accuracy", "test_ece", "nll", "auc_test_ood", "pcc", "fit_time"),
        curves=(
            *("accuracy", "test_ece", "auc_test_ood", "nll", "entropy", "max_prob", "train_ece"),
            *("auc_test_ood_entropy", "auc_test_ood_max_prob"),
            *("auc_train_test_entropy", "auc_train_ood_entropy", "brier"),
        ),
    ),
    REGRESSION: Task(
        name=REGRESSION,
        size="train_size",
        size_option="--rows",
        size_title="Rows",
        size_words="rows",
        default_sizes=(20, 50, 100, 200),
        columns=REGRESSION_COLUMNS,
        quality="rmse",
        judge="interval_score",
        judge_words="interval score",
        judged="intervals",
        lowshot_also="is the one that skuq fit trains, and it also flags unfamiliar rows",
        yardstick_too="PostHocRegressor gives it these intervals",
        questions={
            "Intervals (interval score)": ("interval_score", False),
            "Error (RMSE)": ("rmse", False),
            **_OOD_QUESTION,
        },
        summary=("rmse", "coverage", "width", "interval_score", "auc_test_ood", "fit_time"),
        curves=("rmse", "coverage", "width", "interval_score", "mae", "auc_test_ood"),
    ),
}


def task_of(results: pd.DataFrame) -> Task:
    """Tell a table's task by its column of sizes."""
    return next(task for task in TASKS.values() if task.size in results)


def decimals(column: str, values: pd.Series) -> int:
    """Return the decimals to show. A score in the target's units gets three digits at any scale."""
    # The best score sets them, unless it is an exact fit's rounding error.
    smallest = max(values.min(), values.median() / 100)
    if column in IN_TARGET_UNITS and 0 < smallest < math.inf:
        return max(0, 2 - math.floor(math.log10(smallest)))
    return 1 if column == "fit_time" else 3
