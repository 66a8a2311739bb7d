"""The manual's tables of the two image pairs, against the trials in docs/results."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = {
    "Accuracy": "accuracy",
    "Test ECE": "test_ece",
    "Log loss": "nll",
    "OOD AUC": "auc_test_ood",
}


def printed_cells(heading):
    """Return the text of each (column, size, method) in a section's tables."""
    section = (DOCS / "lowshot.rst").read_text(encoding="utf-8").split(heading)[1].split("~\n")[1]
    cells = {}
    for text in re.findall(r":header-rows: 2\n\n((?:   .*\n)+)", section):
        table = pd.read_csv(
            io.StringIO(text), header=None, index_col=0, dtype=str, skipinitialspace=True
        )
        for title, (_, column) in zip(table.iloc[0].ffill(), table.items(), strict=True):
            for method, cell in column.iloc[2:].items():
                cells[COLUMNS[title], int(column.iloc[1]), method] = cell
    return pd.Series(cells)


@pytest.mark.parametrize(
    ("folder", "heading"),
    [("fashion-mnist", "Fashion-MNIST, with MNIST"), ("cifar10-subset", "CIFAR-10, with SVHN")],
)
def test_the_tables_show_every_mean(folder, heading):
    trials = pd.read_csv(DOCS / "results" / folder / "results.csv")
    scores = trials.melt(["samples_per_class", "method"], list(COLUMNS.values()))
    means = scores.groupby(["variable", "samples_per_class", "method"])["value"].mean()
    printed = printed_cells(heading).str.strip("*").astype(float)
    assert printed.to_dict() == pytest.approx(means.to_dict(), abs=0.00051)
