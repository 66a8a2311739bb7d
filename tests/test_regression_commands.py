"""``skuq fit``, ``predict`` and ``suggest`` on a numeric target."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skuq

FIT = "fit train.csv --target yield --epochs 20 --out model"


def write_tables(offset=0.0):
    """Write 40 rows to train on and 200 new ones; return the new ones."""
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"dose": rng.uniform(0, 5, 240), "site": rng.choice(["Ely", "York"], 240)})
    table["yield"] = offset + 3 * table["dose"] + 4 * (table["site"] == "Ely") + rng.randn(240)
    table[:40].to_csv("train.csv", index=False)
    table[40:].to_csv("new.csv", index=False)
    return table[40:]


def test_a_neural_regressor_gives_intervals_to_enough_digits(run):
    new = write_tables(offset=1.7e9)
    assert "Target: numbers, from 170000000" in run(f"{FIT} --method dropout")
    for _ in range(2):
        run("predict model new.csv --confidence-level 0.5")
    found, model = pd.read_csv("predictions.csv"), skuq.load("model")
    assert isinstance(model[-1], skuq.MCDropoutRegressor)
    assert list(found) == ["row", "prediction", "low", "high"]
    assert_allclose(found["prediction"], model.predict(new), rtol=0, atol=0.01)
    assert_allclose(
        found[["low", "high"]], skuq.predict_interval(model, new, 0.5), rtol=0, atol=0.01
    )
    assert "--confidence-level sets" in run("predict model new.csv --error-rate 0.1", status=1)
    assert "--method lowshot" in run("predict model new.csv --false-alarm-rate 0.1", status=1)
    assert "--method lowshot" in run("suggest model new.csv", status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method duq", "only classifies"),
        ("--method baseline --class-prior 1=0.5", "--class-prior needs classes"),
        ("--task regression --target site", "line 2: '"),
    ],
)
def test_what_makes_no_sense_for_numbers_is_refused(run, options, message):
    write_tables()
    assert message in run(f"{FIT} {options}", status=1)
    assert not Path("model").exists()
