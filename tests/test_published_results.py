"""The manual's tables and the README's headline, against the trials in docs/results."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def published(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.published")


def test_the_tables_show_the_trials_means(published):
    page = published.PAGE.read_text(encoding="utf-8")
    assert all(table in page for table in published.tables())
    assert page.count(".. csv-table::") == len(published.tables())


def test_the_readme_repeats_the_figures_at_10_per_class(published):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    trials = published.read("lowshot/tables").query("samples_per_class == 10")
    for _, means in trials.groupby("method")[["accuracy", "nll", "test_ece"]].mean().iterrows():
        assert " | ".join(f"{each:.3f}" for each in means) in readme
