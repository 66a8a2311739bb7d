"""The tables and the bounds on the paper's page, against the trials in docs/results."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

from skuq._registry import PAPER_METHODS
from skuq.study.paper import toys

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "docs" / "results"


def test_the_tables_show_the_trials_means(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    published = importlib.import_module("benchmarks.paper_tables")
    page = published.PAGE.read_text(encoding="utf-8")
    assert published.TABLE.findall(page) == published.tables()
    assert page.count(".. csv-table::") == len(published.tables())


@pytest.mark.parametrize("pair", ["fashion-mnist", "cifar10-subset"])
def test_the_sentences_about_every_size_hold(pair):
    trials = pd.read_csv(RESULTS / pair / "results.csv")
    trials = trials[trials["method"].isin(PAPER_METHODS)]
    by_size = trials.groupby(["samples_per_class", "method"])
    counts = [5, 5, 5, 3, 1, 1, 2, *[1] * (pair == "fashion-mnist")]
    assert by_size.size().unstack().T.drop_duplicates().to_numpy().tolist() == [counts]
    means = by_size.mean().unstack()
    accuracy, ece = means["accuracy"], means["test_ece"]
    assert means["train_ece"].drop(columns="gradient").max(axis=None) < 0.03
    assert (accuracy.idxmax(axis=1) == "ensemble").all()
    for name in "dropout", "dropconnect":
        assert (accuracy[name] - accuracy["baseline"]).loc[[1, 5]].abs().max() < 0.01
    assert (ece["flipout"] - ece["baseline"]).abs().max() < 0.04
    assert (ece.drop(columns="duq").idxmin(axis=1) == "ensemble").all()


def test_the_sines_bands_are_not_widened():
    published = pd.read_csv(RESULTS / "sine.csv").query("method == 'baseline' and train_size == 25")
    found = toys._sine_rows("baseline", "nll", 25)
    # One network has no spread of its own, so any would come from widening.
    assert found["epistemic"].tolist() == published["epistemic"].tolist()
