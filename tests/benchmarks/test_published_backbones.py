"""The tables and findings of docs/backbones.rst, against the trials in docs/results/backbones."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def published(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.backbone_curves")


def test_the_tables_show_the_trials_means(published):
    page = published.PAGE.read_text(encoding="utf-8")
    assert published.TABLE.findall(page) == published.tables()


@pytest.mark.parametrize("name", ["banking", "flowers"])
def test_the_findings_hold(published, name):
    means = published.read(name).groupby(["samples_per_class", "method"]).mean().unstack()
    accuracy, ece, auc = (means[score] for score in published.SCORES)
    assert accuracy.loc[10].idxmax() == ece.loc[10].idxmin() == auc.loc[10].idxmax() == "linear"
    accuracy, ece, auc = (each.drop(columns="linear") for each in (accuracy, ece, auc))
    assert (accuracy.max(axis=1) - accuracy.min(axis=1)).loc[5:].round(2).max() <= 0.02
    assert accuracy.loc[1].idxmax() == "duq"
    assert set(ece.loc[5:].idxmin(axis=1)) == {"duq"}
    assert set(ece.loc[5:].idxmax(axis=1)) == {"flipout"}
    assert (ece["ensemble"] - ece["baseline"]).loc[5:].abs().max() < 0.01
    assert auc[["duq", "gradient"]].lt(auc["baseline"], axis=0).all(axis=None)
