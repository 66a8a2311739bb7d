"""Write the manual's tables and the README's picture from the trials in docs/results."""

import re

import numpy as np
import pandas as pd

from benchmarks.pairs import RESULTS
from benchmarks.speed_tables import speed_tables
from skuq.study.figures import curve_grid, png_bytes

DOCS = RESULTS.parent
TABLE = re.compile(r"\.\. csv-table::\n   :header-rows: [12]\n\n(?:   .*\n)+")
TITLES = {
    "seconds": "Seconds",
    "accuracy": "Accuracy",
    "nll": "Log loss",
    "test_ece": "ECE",
    "auc_test_ood": "OOD AUC",
    "auc_cifar10": "CIFAR-10 AUC",
    "auc_svhn": "SVHN AUC",
    "coverage": "Coverage",
    "share_of_labels": "Share of labels",
    "false_alarms": "False alarms",
    "rmse": "RMSE",
    "interval_score": "Interval score",
    "flagged": "Flagged",
    "claimed": "Claimed error",
    "accepted": "Accepted",
    "above": "Fits above the rate",
    "worst_class": "Worst class",
    "regret": "Regret",
    "in_the_top": "In the top",
}
SIZE, RATES = "samples_per_class", ["5%", "10%", "20%"]


def read(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


def table(trials, columns, sizes, size_title="Per class"):
    """Return the means as a table of methods by score and size."""
    means = trials.groupby(["method", SIZE], sort=False)[columns].mean().unstack(SIZE)
    # A mean that ends in 5 must not round by the order in which pandas adds.
    means = means.round(9)
    means = means.reindex(
        index=trials["method"].unique(),
        columns=[(name, size) for name in columns for size in sizes],
    )
    titles = [TITLES[name] if size == sizes[0] else '""' for name, size in means]
    lines = [['""', *titles], [size_title, *(str(size) for _, size in means)]]
    for method, values in means.dropna(how="all").iterrows():
        lines.append([method, *(f"{each:.3f}" for each in values)])
    return csv_table(lines, header_rows=2)


def csv_table(lines, header_rows):
    rows = "".join(f"   {', '.join(line)}\n" for line in lines)
    return f".. csv-table::\n   :header-rows: {header_rows}\n\n{rows}"


def classifier_tables():
    real, embeddings = read("lowshot/tables"), read("lowshot/embeddings")
    found = [
        table(real, ["accuracy", "nll"], [1, 5, 10, 50]),
        table(real, ["test_ece"], [1, 5, 10, 50]),
        table(real, ["coverage", "share_of_labels", "false_alarms"], [5, 10, 50]),
        table(read("lowshot/accepting"), ["accepted", "above", "worst_class"], RATES, "Rate"),
        table(embeddings, ["accuracy", "nll", "auc_test_ood"], [1, 5, 10]),
        table(
            read("lowshot/photos"), ["accuracy", "nll", "test_ece", "auc_cifar10", "auc_svhn"], [10]
        ),
    ]
    for pair in "fashion-mnist", "cifar10-subset":
        columns = ["accuracy", "nll", "test_ece", "auc_test_ood"]
        found.append(table(read(f"{pair}/results"), columns, [5]))
    return found


def unlabelled_tables():
    sizes = {"named": [1, 2, 5, 10], "tables": [1, 2, 5, 10], "few_shot": [1, 5]}
    return [table(read(f"unlabelled/{name}"), ["accuracy"], sizes[name]) for name in sizes]


def regression_means():
    """Return means over the tables, with the errors as multiples of the Gaussian process's."""
    trials = read("lowshot/regression").rename(columns={"rows": SIZE}).drop(columns="trial")
    by_table = trials.groupby(["method", SIZE, "data"], sort=False).mean()
    errors = ["rmse", "interval_score"]
    by_table[errors] = np.log(by_table[errors])
    means = by_table.groupby(["method", SIZE], sort=False).mean()
    means[errors] = np.exp(means[errors].sub(means.loc["Gaussian process", errors], level=SIZE))
    return means.reset_index()


def regressor_tables():
    means, columns = regression_means(), ["rmse", "interval_score", "coverage"]
    searches = read("lowshot/experiments").rename(columns={"batch": SIZE})
    picked = read("lowshot/picked").rename(columns={"pool": SIZE})
    logs = np.log(picked["claimed_rmse"] / picked["rmse"])
    picked["claimed"] = np.exp(logs.groupby([picked["method"], picked[SIZE]]).transform("mean"))
    return [
        table(searches, ["regret", "in_the_top"], [1, 5], "At a time"),
        table(picked, ["coverage", "flagged", "claimed"], ["no", "yes"], "With the pool"),
        table(means, columns, ["20", "50", "200"], "Rows"),
        table(means, columns, ["beyond"], "Tested"),
    ]


def quoted_speed_tables():
    return [
        csv_table(
            [[f'"{cell}"' if "," in cell or not cell else cell for cell in row] for row in rows], 1
        )
        for rows in speed_tables()
    ]


def text_tables():
    trials = read("texts").rename(columns={"texts": SIZE})
    names = list(trials[SIZE].unique())
    return [table(trials, [column], names, "Texts") for column in ("accuracy", "seconds")]


PAGES = {
    "texts.rst": text_tables,
    "lowshot.rst": classifier_tables,
    "unlabelled.rst": unlabelled_tables,
    "lowshot_regressor.rst": regressor_tables,
    "speed.rst": quoted_speed_tables,
}


def rewritten(page, tables):
    """Return the page with each of its tables replaced by the current one."""
    current = iter(tables)
    return TABLE.sub(lambda _: next(current), page)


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
    figure = curve_grid(means.reset_index(), ["accuracy", "nll", "test_ece"])
    figure.suptitle(
        f"Means over {real[has_every_size]['data'].nunique()} real tables, from labels alone"
    )
    (DOCS / "figures" / "lowshot-tables.png").write_bytes(png_bytes(figure))


if __name__ == "__main__":
    for name, tables in PAGES.items():
        page = (DOCS / name).read_text(encoding="utf-8")
        (DOCS / name).write_text(rewritten(page, tables()), encoding="utf-8")
    draw()
