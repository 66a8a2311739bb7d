"""``skuq study`` on a numeric target, and the methods that join a study when asked."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.ensemble import RandomForestRegressor

import skuq
from skuq._utils.seeds import draw_seed
from skuq.model_selection.subsampler import draw_rows
from skuq.model_selection.trial import estimator_seed
from skuq.study import run as runner
from tests.helpers import results

STUDY = "study lab.csv --target <i>yield --epochs 3 --n-jobs 1 --out out"
RIDGE = f"{STUDY} --methods linear"


@pytest.fixture(autouse=True)
def table():
    """A yield that is linear in two columns, with noise of deviation 0.001."""
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"heat": rng.normal(size=400), "site": rng.choice(["a", "b"], 400)})
    table["<i>yield"] = (10 * table["heat"] + 5 * (table["site"] == "a") + rng.randn(400)) / 1000
    table.to_csv("lab.csv", index=False)
    return table


def test_the_default_methods_and_their_report(run, table):
    table.assign(heat=table["heat"] + 20)[:30].to_csv("far.csv", index=False)
    printed = run(f"{STUDY} --rows 30 --trials 1 --ood far.csv")
    found = results().set_index("method")
    assert (
        " ".join(found.index)
        == "baseline dropout dropconnect ensemble flipout lowshot linear forest"
    )
    assert found.notna().all(axis=None) and found["train_size"].eq(30).all()
    assert found.loc[["lowshot", "linear", "forest"], "auc_test_ood"].min() > 0.99
    best = found["interval_score"].idxmin()
    page = Path("out/report.html").read_text()
    assert f"Use {best}." in printed and f"<h2>Use {best}" in page
    for cell in f"{found['rmse'][best]:.5f}", f"{found['coverage'][best]:.0%}":
        assert f"<strong>{cell}</strong>" in page
    assert "100% of the unfamiliar rows" in page and "&lt;i&gt;yield" in page
    assert "<i>" not in page and "per class" not in page.lower()


def test_ridge_reaches_the_known_noise_and_a_stopped_folder_grows(run, monkeypatch):
    run(f"{RIDGE} --rows 50 --trials 2")
    fits, original = [], runner.run_trial
    monkeypatch.setattr(runner, "run_trial", lambda *args: fits.append(1) or original(*args))
    printed = run(RIDGE)
    means = results().groupby("train_size").mean(numeric_only=True)
    assert len(fits) == 18 and means.index.tolist() == [20, 50, 100, 200]
    assert means.loc[200, ["rmse", "width"]].tolist() == pytest.approx([1e-3, 3.29e-3], rel=0.15)
    assert results()["coverage"].mean() == pytest.approx(0.9, abs=0.03)
    page = Path("out/report.html").read_text()
    assert "mean would miss by 0.010" in page
    assert run("report out") in printed and Path("out/report.html").read_text() == page


def test_the_forest_is_the_one_that_a_user_would_fit(run, table):
    X, y = table[["heat"]].to_numpy(), table["<i>yield"].to_numpy()
    np.savez("lab.npz", X=X, y=y)
    run("study lab.npz --methods forest --rows 20 --trials 1 --n-jobs 1 --out out")
    key = 20, 0, draw_seed(0)
    train, seed = draw_rows(np.zeros(400), *key), estimator_seed(*key)
    model = skuq.PostHocRegressor(RandomForestRegressor(random_state=seed), random_state=seed)
    ends = model.fit(X[train], y[train]).predict_interval(np.delete(X, train, axis=0))
    assert results()["width"][0] == pytest.approx(np.ptp(ends, axis=1).mean(), rel=1e-3)


def test_a_test_file_is_read_in_the_targets_own_way(run, table):
    table[:300].to_csv("lab.csv", index=False)
    table[300:].to_csv("test.csv", index=False)
    table[300:].to_csv("comma.csv", index=False, sep=";", decimal=",")
    for name in "test", "comma":
        run(f"{RIDGE} --rows 300 --trials 1 --test {name}.csv --out {name}")
    assert results("test")["rmse"][0] == pytest.approx(1e-3, rel=0.2)
    pd.testing.assert_frame_equal(results("test"), results("comma"))


def test_a_subject_is_not_tested_on_after_it_was_drawn_from(run):
    rng = np.random.RandomState(0)
    values = rng.normal(size=(12, 21)).repeat(5, axis=0) + rng.normal(0, 0.01, (60, 21))
    table = pd.DataFrame(values).add_prefix("x").rename(columns={"x0": "<i>yield"})
    table.assign(ward=np.arange(60) // 5).to_csv("lab.csv", index=False)
    run(f"{RIDGE} --rows 45 --trials 2 --group ward")
    run(f"{RIDGE} --rows 45 --trials 2 --drop ward --out leaky")
    assert results()["rmse"].min() > 5 * results("leaky")["rmse"].max()


def test_images_whose_numbers_are_in_a_table(run):
    Path("plates").mkdir()
    levels = np.random.RandomState(0).randint(20, 230, 30)
    for number, level in enumerate(levels):
        Image.new("L", (8, 8), int(level)).save(f"plates/{number}.png")
    names = [f"{number}.png" for number in range(30)]
    pd.DataFrame({"file": names, "dose": levels / 7}).to_csv("plates/labels.csv", index=False)
    run(
        "study plates --target dose --features none --methods linear baseline --trials 1 "
        "--epochs 2 --n-jobs 1 --out out"
    )
    assert results()["train_size"].tolist() == [7, 15] * 2
    assert results().query("method == 'linear'")["rmse"].max() < 0.1


def study_with(options):
    return f"{STUDY.replace('--target <i>yield', '') if '--target' in options else STUDY} {options}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--spc 5", "with --rows"),
        ("--rows 2", "at least 3"),
        ("--rows 400", "Cannot draw 400 of the 400 rows"),
        ("--methods duq", "duq only classifies"),
        ("--ood-classes 1", "with --ood."),
        ("--protocol paper", "is for classes"),
        ("--target site --rows 5", "with --spc"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(run, options, message):
    assert message in run(study_with(options), status=1)
    assert not Path("out").exists()


def test_a_folder_of_classes_takes_no_regression(run):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "study-v1", "out")
    assert "other task (classification, not regression)" in run(RIDGE, status=1)


def test_a_trial_that_runs_out_of_memory_says_what_to_lower(run, monkeypatch):
    monkeypatch.setattr(runner, "run_trial", lambda *args: np.empty(2**60, np.uint8))
    error = run(f"{RIDGE} --rows 20 --trials 1", status=1)
    assert "linear, 20 rows, trial 0: out of memory; lower one of --n-jobs, --rows." in error
    assert "linear, 20 rows, trial 0" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "methods"),
    [
        ("--rows 20", "laplace swag evidential"),
        ("--target site --spc 5", "laplace swag sngp evidential"),
    ],
)
def test_further_methods_join_when_asked(run, options, methods):
    run(f"{study_with(options)} --trials 1 --methods {methods}")
    assert " ".join(results()["method"]) == methods and results().notna().all(axis=None)
    page = Path("out/report.html").read_text()
    assert all(f"<td>{name}</td>" in page for name in methods.split())
