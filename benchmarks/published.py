"""Write the manual's tables and the README's picture from the trials in docs/results."""

import re

import numpy as np
import pandas as pd

from benchmarks.pairs import RESULTS
from skuq.study.figures import curve_panels, png_bytes

PAGE = RESULTS.parent / "lowshot.rst"
TITLES = {
    "accuracy": "Accuracy",
    "nll": "Log loss",
    "test_ece": "ECE",
    "auc_test_ood": "OOD AUC",
    "auc_cifar10": "CIFAR-10 AUC",
    "auc_svhn": "SVHN AUC",
    "coverage": "Coverage",
    "share_of_labels": "Share of labels",
    "false_alarms": "False alarms",
}
SIZE = "samples_per_class"


def read(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


def table(trials, columns, sizes):
    """Return the means as a table of methods by score and size."""
    means = trials.groupby(["method", SIZE], sort=False)[columns].mean().unstack(SIZE)
    means = means.reindex(
        index=trials["method"].unique(),
        columns=[(name, size) for name in columns for size in sizes],
    )
    titles = [TITLES[name] if size == sizes[0] else '""' for name, size in means]
    lines = [['""', *titles], ["Per class", *(str(size) for _, size in means)]]
    for method, values in means.dropna(how="all").iterrows():
        lines.append([method, *("–" if np.isnan(each) else f"{each:.3f}" for each in values)])
    return ".. csv-table::\n   :header-rows: 2\n\n" + "".join(
        f"   {', '.join(line)}\n" for line in lines
    )


def tables():
    """Return the page's tables, in its order."""
    real, embeddings = read("lowshot/tables"), read("lowshot/embeddings")
    found = [
        table(real, ["accuracy", "nll"], [1, 5, 10, 50]),
        table(real, ["test_ece"], [1, 5, 10, 50]),
        table(real, ["coverage", "share_of_labels", "false_alarms"], [5, 10, 50]),
        table(embeddings, ["accuracy", "nll", "auc_test_ood"], [1, 5, 10]),
        table(
            read("lowshot/photos"), ["accuracy", "nll", "test_ece", "auc_cifar10", "auc_svhn"], [10]
        ),
    ]
    for pair in "fashion-mnist", "cifar10-subset":
        for columns in ["accuracy", "test_ece"], ["nll", "auc_test_ood"]:
            found.append(table(read(f"{pair}/results"), columns, [1, 5, 10, 50, 100, 250]))
    return found


def rewritten(page):
    """Return the page with each of its tables replaced by the current one."""
    current = iter(tables())
    return re.sub(
        r"\.\. csv-table::\n   :header-rows: 2\n\n(?:   .*\n)+", lambda _: next(current), page
    )


def draw():
    real = read("lowshot/tables")
    has_every_size = real.groupby("data")[SIZE].transform("max") == real[SIZE].max()
    names = {
        "logistic regression": "linear",
        "random forest": "forest",
        "tempered ensemble": "ensemble",
    }
    means = (
        real[has_every_size]
        .replace({"method": names})
        .groupby(["method", SIZE], sort=False)
        .mean(numeric_only=True)
    )
    figure = curve_panels(means.reset_index(), ["accuracy", "nll", "test_ece"])
    figure.suptitle(
        f"Means over {real[has_every_size]['data'].nunique()} real tables that did not shape the "
        "design"
    )
    (RESULTS.parent / "figures" / "lowshot-tables.png").write_bytes(png_bytes(figure))


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    draw()
