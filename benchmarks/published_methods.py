"""Write the tables of docs/methods.rst from the trials in docs/results/methods."""

import re

import numpy as np

from benchmarks.pairs import RESULTS
from benchmarks.published import SIZE, TITLES, read

PAGE = RESULTS.parent / "methods.rst"
PEER, UNWIDENED = "gaussian process", "networks without widening"


def as_table(frame, header_rows=1):
    """Return a table whose first rows are the levels of the frame's columns."""
    lines = [['""', *frame.columns.get_level_values(level)] for level in range(header_rows)]
    for name, values in frame.astype(object).iterrows():
        lines.append([name, *(f"{x:.3f}" if isinstance(x, float) else str(x) for x in values)])
    body = "".join(f"   {', '.join(line)}\n" for line in lines)
    return f".. csv-table::\n   :header-rows: {header_rows}\n\n{body}"


def on_tables():
    trials = read("methods/tables")
    means = trials.groupby("method", sort=False)[["accuracy", "nll", "test_ece"]].mean()
    losses = trials.pivot_table("nll", "data", "method")
    means["Wins"] = losses.lt(losses["baseline"], axis=0).sum()
    means["Losses"] = losses.gt(losses["baseline"], axis=0).sum()
    return as_table(means.rename(columns=TITLES))


def on_fashion():
    columns = ["accuracy", "nll", "test_ece", "auc_test_ood"]
    trials = read("methods/fashion")
    means = trials.groupby(["method", SIZE])[columns].mean().unstack(SIZE)
    means = means.rename(columns=TITLES, level=0).rename(columns="at {}".format, level=1)
    return as_table(means.loc[trials["method"].unique()], header_rows=2)


def beyond_the_data():
    trials = read("methods/beyond")
    figures = ["coverage_inside", "coverage_beyond", "score_inside", "score_beyond"]
    by_set = trials.groupby(["method", "widens", "data", "rows"])[figures].mean()
    by_set[figures[2:]] = np.log(by_set[figures[2:]] / by_set.loc[PEER, True][figures[2:]])
    means = by_set.xs(True, level="widens").groupby("method").mean().loc[trials["method"].unique()]
    means.loc[UNWIDENED] = by_set.xs(False, level="widens").mean()
    means[figures[2:]] = np.exp(means[figures[2:]])
    return as_table(means.rename(columns=lambda name: name.replace("_", " ").capitalize()))


def tables():
    """Return the page's tables, in its order."""
    return [on_tables(), on_fashion(), beyond_the_data()]


if __name__ == "__main__":
    current, page = iter(tables()), PAGE.read_text(encoding="utf-8")
    pattern = r"\.\. csv-table::\n   :header-rows: \d\n\n(?:   .*\n)+"
    PAGE.write_text(re.sub(pattern, lambda _: next(current), page), encoding="utf-8")
