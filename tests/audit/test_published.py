"""The manual's comparison with Learn-then-Test, against the trials behind it."""

from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_shows_the_measurements():
    page = (DOCS / "audit.rst").read_text(encoding="utf-8")
    for method, trials in pd.read_csv(DOCS / "results" / "audit" / "design.csv").groupby("method"):
        labelled, rounds = trials[["labelled", "rounds"]].mean()
        assert f"   {method}, {labelled:.2f}, {rounds:.0f}, {trials['errors'].max():.3f}\n" in page
