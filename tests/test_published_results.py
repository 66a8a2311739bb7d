"""The manual's tables and the README's headline, against the trials in docs/results."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def published(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.published")


def test_the_tables_show_the_measurements(published):
    for name, tables in published.PAGES.items():
        page = (published.DOCS / name).read_text(encoding="utf-8")
        assert published.TABLE.findall(page) == tables(), name
        assert page.count(".. csv-table::") == len(tables())


def test_the_readme_repeats_the_figures_at_50_rows(published):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    means = published.regression_means().query("samples_per_class == '50'").set_index("method")
    titles = {
        "lowshot": "`LowShotRegressor`",
        "Gaussian process": "Gaussian process",
        "forest with MAPIE": "Random forest with MAPIE's intervals",
        "deep ensemble": "Deep ensemble",
    }
    for method, title in titles.items():
        figures = means.loc[method, ["rmse", "interval_score", "coverage"]]
        assert " | ".join([title, *(f"{each:.3f}" for each in figures)]) in readme


def test_the_readme_repeats_the_figures_at_10_per_class(published):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    trials = published.read("lowshot/tables").query("samples_per_class == 10")
    for _, means in trials.groupby("method")[["accuracy", "nll", "test_ece"]].mean().iterrows():
        assert " | ".join(f"{each:.3f}" for each in means) in readme
