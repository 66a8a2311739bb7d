"""The tables of docs/methods.rst, against the trials in docs/results/methods."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def published(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.published_methods")


def test_the_tables_show_the_trials_means(published):
    page, tables = published.PAGE.read_text(encoding="utf-8"), published.tables()
    assert all(table in page for table in tables)
    assert page.count(".. csv-table::") == len(tables)


def test_the_claims_beside_the_tables(published):
    accuracy = published.read("methods/tables").groupby("method")["accuracy"].mean()
    assert accuracy[["laplace", "swag", "sngp", "evidential"]].min() > accuracy["baseline"] - 0.02
    assert published.read("methods/tables").groupby("method")["nll"].mean().idxmin() == "sngp"
    widened = published.read("methods/beyond").query("widens")
    coverage = widened.groupby("method")["coverage_beyond"].mean()
    assert coverage.idxmin() == published.PEER
