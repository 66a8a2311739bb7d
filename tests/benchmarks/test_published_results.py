"""The manual's tables and the README's headline, against the trials in docs/results."""

import importlib
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]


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


def test_the_readme_repeats_the_figures_with_a_pool(published):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    trials = published.read("unlabelled/named").query("samples_per_class <= 5")
    means = trials.groupby(["method", "samples_per_class"])["accuracy"].mean().round(9).unstack()
    for method, row in means.drop(index=["lowshot", "lowshot with the pool"]).iterrows():
        assert " | ".join(f"{each:.3f}" for each in row) in readme, method


def test_a_fresh_fit_gives_the_published_figures_on_wine(published, monkeypatch):
    lowshot = importlib.import_module("benchmarks.lowshot")
    every_method = lowshot.methods
    monkeypatch.setattr(lowshot, "methods", lambda *a: {"lowshot": every_method(*a)["lowshot"]})
    name, X, y = next(lowshot.classifier_tables.tables())
    found = pd.DataFrame(lowshot.compare(name, X, y, {1: 3, 5: 3, 10: 3}, {}))
    stored = published.read("lowshot/tables").query("data == @name and method == 'lowshot'")[:9]
    columns = ["accuracy", "nll", "coverage", "share_of_labels", "false_alarms"]
    assert_allclose(found[columns], stored[columns], atol=0.012)


def test_a_fresh_fit_gives_the_published_gain_from_a_pool(published):
    unlabelled = importlib.import_module("benchmarks.unlabelled")
    name, X, y = next(unlabelled.classifier_tables.tables())
    found = pd.DataFrame(unlabelled.compare(name, X.to_numpy(), y, sizes=(1, 10), trials=2))
    both = found.merge(published.read("unlabelled/tables"), on=list(found.columns[:-1]))
    assert len(both) == 24
    assert_allclose(both["accuracy_x"], both["accuracy_y"], atol=0.02)
