"""The command that derives the priors."""

from pathlib import Path

import pandas as pd
import pytest

from skuq.committee import priors
from tests.helpers import gaussians


@pytest.fixture
def command(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import priors as command

    return command


def test_every_fitted_group_has_a_study(command):
    assert set(command.STUDIES) == set(priors.FITTED)


def test_a_spoiled_prior_is_brought_back(command, monkeypatch, capsys):
    Path("data/tables").mkdir(parents=True)
    for seed in range(4):
        X, y = gaussians([25, 25], seed)
        pd.DataFrame(X).assign(target=y).to_csv(f"data/tables/{seed}.csv", index=False)
    monkeypatch.setattr(priors.Tables, "kernel_weight", 200.0)
    monkeypatch.setitem(command.STUDIES, priors.Tables, (["tables"], [1], command.classes_loss))
    command.main([str(Path("data").resolve()), "--groups", "Tables", "--only", "kernel_weight"])
    name, today, derived, _ = capsys.readouterr().out.splitlines()[-1].split()
    assert (name, today) == ("Tables.kernel_weight", "200") and float(derived) < 60
