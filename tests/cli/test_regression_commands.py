"""``skuq fit``, ``predict`` and ``suggest`` on a numeric target."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.linear_model import Ridge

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


def test_from_a_file_to_intervals_and_rows_to_label(run):
    new = write_tables()
    assert "off by" in run(FIT)
    with Path("new.csv").open("a") as file:
        file.write("500,Ely,\nTotal,,\n")
    printed = run("predict model new.csv --confidence-level 0.8 --false-alarm-rate 0.1")
    found, model = pd.read_csv("predictions.csv"), skuq.load("model")
    assert isinstance(model, skuq.LowShotRegressor) and "totals" in printed
    assert list(found) == ["row", "prediction", "low", "high", "novel", "why", "novelty"]
    assert found["novel"][200] is True and found.iloc[201, 1:].isna().all()
    found, truth = found[:200], new["yield"].to_numpy()
    assert_allclose(found[["low", "high"]], skuq.predict_interval(model, new, 0.8), atol=1e-3)
    assert found["novel"].tolist() == skuq.predict_novel(model, new, 0.1).tolist()
    assert np.abs(found["prediction"] - truth).mean() < 1.1
    assert 0.7 < np.mean((found["low"] <= truth) & (truth <= found["high"])) < 0.95

    new.to_csv("new.csv", index=False)
    for _ in range(2):
        run("suggest model new.csv --n 4")
    picks, chosen = skuq.suggest_labels(model, new, 4), pd.read_csv("to-label.csv")
    assert list(chosen) == ["row", "label", "dose", "site", "guess", "low", "high", "row_key"]
    assert (chosen["row"] - 1).tolist() == picks.tolist()
    assert_allclose(chosen["guess"], model.predict(new.iloc[picks]), atol=1e-3)
    assert "would overwrite" in run("predict model new.csv --out to-label.csv", status=1)


def test_images_with_numbers_in_a_table(run):
    Path("pics").mkdir()
    shades, rng = np.arange(20) * 10, np.random.RandomState(0)
    for shade in shades:
        pixels = shade + rng.randint(0, 40, (8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(f"pics/{shade:03}.png")
    lines = [f"{shade:03}.png,{shade}" for shade in shades]
    Path("pics/shades.csv").write_text("\n".join(["file,shade", *lines]))
    fit = "fit pics --features none --epochs 5 --out model"
    assert "--task regression" in run(fit, status=1)
    run(f"{fit} --task regression")
    run("predict model pics")
    assert np.abs(pd.read_csv("predictions.csv")["prediction"] - shades).mean() < 10


def test_a_post_hoc_regressor_saved_in_python_predicts(run):
    new = write_tables()
    model = skuq.PostHocRegressor(Ridge()).fit(new[["dose"]], new["yield"])
    skuq.save(model, "model")
    run("predict model new.csv")
    found = pd.read_csv("predictions.csv")
    assert_allclose(found[["low", "high"]], model.predict_interval(new[["dose"]]), atol=1e-3)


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
        ("--method baseline --group site", "takes no --group"),
        ("--task regression --target site", "line 2: '"),
    ],
)
def test_what_makes_no_sense_for_numbers_is_refused(run, options, message):
    write_tables()
    fit = FIT.replace("--target yield", "") if "--target" in options else FIT
    assert message in run(f"{fit} {options}", status=1)
    assert not Path("model").exists()
