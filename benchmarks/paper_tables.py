"""Write the tables of docs/paper.rst from the trials in docs/results."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from benchmarks.pairs import RESULTS

PAGE = RESULTS.parent / "paper.rst"
TABLE = re.compile(r"\.\. csv-table::\n   :header-rows: 2\n\n(?:   .*\n)+")
SIZE = "samples_per_class"
PAIRS = {"Fashion-MNIST": "fashion-mnist", "CIFAR-10": "cifar10-subset"}
_SIZES = 1, 10, 50, 500
# For each finding: a row's title, its method and its column.
_FINDINGS = [
    [(f"Test ECE of {name}", name, "test_ece") for name in ("baseline", "ensemble")],
    [(f"Accuracy of {name}", name, "accuracy") for name in ("baseline", "ensemble", "duq")],
    [
        ("Confidence of baseline", "baseline", "max_prob"),
        ("Confidence of duq", "duq", "max_prob"),
        ("Entropy of duq", "duq", "entropy"),
    ],
    [
        ("Train ECE of gradient", "gradient", "train_ece"),
        ("Test ECE of gradient", "gradient", "test_ece"),
        ("Test/OOD AUC of gradient", "gradient", "auc_test_ood"),
    ],
    [
        ("Test/OOD AUC of baseline", "baseline", "auc_test_ood_entropy"),
        ("Train/test AUC of baseline", "baseline", "auc_train_test_entropy"),
        ("Train/OOD AUC of baseline", "baseline", "auc_train_ood_entropy"),
        ("Train/OOD AUC of ensemble", "ensemble", "auc_train_ood_entropy"),
        ("Train/OOD AUC of duq", "duq", "auc_train_ood_max_prob"),
        ("Train/OOD AUC of gradient", "gradient", "auc_train_ood_max_prob"),
    ],
    [
        ("Test ECE of flipout", "flipout", "test_ece"),
        ("Test ECE of duq", "duq", "test_ece"),
        ("Test/OOD AUC of duq", "duq", "auc_test_ood"),
    ],
]


def table(
    trials: Sequence[pd.DataFrame], rows: Iterable[tuple[str, str, str]], sizes: Sequence[int]
) -> str:
    """Return the means of each pair's trials, side by side."""
    means = [each.groupby(["method", SIZE]).mean(numeric_only=True) for each in trials]
    titles = [name if size == sizes[0] else '""' for name in PAIRS for size in sizes]
    lines = [['""', *titles], ["Per class", *map(str, [*sizes] * len(PAIRS))]]
    for title, method, column in rows:
        cells = (f"{each.loc[(method, size), column]:.2f}" for each in means for size in sizes)
        lines.append([title, *cells])
    return ".. csv-table::\n   :header-rows: 2\n\n" + "".join(
        f"   {', '.join(line)}\n" for line in lines
    )


def tables() -> list[str]:
    """Return the page's tables, in its order."""
    studies = [pd.read_csv(RESULTS / folder / "results.csv") for folder in PAIRS.values()]
    batch_norm = pd.read_csv(RESULTS / "batch_norm.csv")
    by_pair = [batch_norm[batch_norm["data"] == name] for name in ("fashion-mnist", "cifar10")]
    statistics = [
        (f"{score} ({method})", method, column)
        for score, column in (("Accuracy", "accuracy"), ("Confidence", "max_prob"))
        for method in ("running averages", "measured again")
    ]
    findings = [table(studies, rows, _SIZES) for rows in _FINDINGS]
    return [*findings, table(by_pair, statistics, (1, 5, 10))]


if __name__ == "__main__":
    current = iter(tables())
    page = TABLE.sub(lambda _: next(current), PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")
