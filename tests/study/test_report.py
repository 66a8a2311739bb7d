"""The report's recommendation and its forecast, on trials whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import effective_n_jobs
from scipy.stats import ttest_rel

from skuq.study import workers
from skuq.study.forecast import Forecast, forecast
from skuq.study.standings import rank, recommend
from tests.helpers import results

DRAWS = np.array([0.9, 0.2, 0.5, 0.7])
NOISE = np.array([0.02, -0.03, 0.04, -0.02])


def trials(**losses):
    table = pd.DataFrame(losses).rename_axis("trial").reset_index()
    return table.melt("trial", var_name="method", value_name="nll").assign(samples_per_class=10)


def test_a_small_steady_lead_is_clear_although_the_draws_differ_more():
    table = trials(a=DRAWS, b=DRAWS + 0.05 + NOISE / 10, c=DRAWS + NOISE)
    ranking = rank(table, "nll", higher_is_better=False)
    assert (ranking.best, ranking.tied) == ("a", ["c"])
    low, high = ttest_rel(DRAWS + NOISE, DRAWS).confidence_interval()
    assert ranking.margins["c"] == pytest.approx((high - low) / 2)
    assert rank(table, "nll", higher_is_better=True).verdict.startswith("leads c")
    assert "one trial" in rank(table[table["trial"] == 0], "nll", False).verdict


def test_two_trials_call_no_gap_a_tie():
    table = trials(linear=[0.5, 0.72], lowshot=[1.9, 3.4])
    assert rank(table, "nll", False).verdict == "two trials cannot tell a lead from chance"
    choice = recommend(table)
    assert choice.method == "linear" and len(choice.reasons) == 1
    assert "two trials cannot tell" in choice.reasons[0]


def test_an_edited_report_is_kept(run):
    run("study wine --methods linear --spc 2 --trials 1 --n-jobs 1 --out out")
    run("report out")
    page = Path("out/report.html")
    page.write_bytes(edited := page.read_bytes().replace(b"linear", b"my note"))
    run("report out")
    assert [file.read_bytes() for file in Path("out").glob("report-*")] == [edited]


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_takes_no_cores_from_a_study(device, monkeypatch):
    monkeypatch.setattr(workers, "cpu_count", lambda **_: 16)
    monkeypatch.setattr(workers, "resolve_device", str)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with workers.workers(None, None, device, threads=2):
        assert effective_n_jobs(None) == 8


def test_a_tables_trials_stay_off_a_gpu(run, monkeypatch):
    monkeypatch.setattr("skuq.study.run.usable_gpus", lambda: [0])
    monkeypatch.setattr("skuq.training.devices._automatic_device", lambda: "cuda:7")
    monkeypatch.setattr(workers, "resolve_device", str)
    run("study wine --methods baseline --epochs 1 --spc 2 --trials 1 --n-jobs 1 --out out")
    assert len(results()) == 1


def test_one_recommendation_with_ties_called_ties():
    tied = recommend(trials(linear=DRAWS, lowshot=DRAWS + NOISE, duq=DRAWS + 1))
    assert tied.method == "lowshot" and "tied in log loss with linear." in tied.reasons[0]
    assert "No network is needed" in tied.reasons[1]
    clear = recommend(trials(linear=DRAWS + 1, lowshot=DRAWS + 0.5, duq=DRAWS))
    assert clear.method == "duq" and len(clear.reasons) == 1 and "clearly" in clear.reasons[0]


def curve(accuracy, seed=0, sizes=(1, 5, 10, 50), noise=0.03):
    sizes = np.repeat(sizes, 5)
    wobble = np.random.RandomState(seed).normal(0, noise, len(sizes)) / sizes**0.3
    return pd.DataFrame({"samples_per_class": sizes, "accuracy": accuracy(sizes) + wobble})


def test_the_forecast_covers_a_known_curve():
    def truth(size):
        return 0.9 - 0.5 / size**0.5

    found = [forecast(curve(truth, seed)) for seed in range(60)]
    ahead = pd.DataFrame([each.ahead.loc[200] for each in found if isinstance(each, Forecast)])
    assert len(ahead) > 50
    assert ((ahead["low"] <= truth(200)) & (truth(200) <= ahead["high"])).mean() > 0.9
    assert (ahead["high"] - ahead["low"]).mean() < 0.08


@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_an_rmse_is_forecast_in_any_unit(unit):
    def truth(size):
        return 1 + 6 / size**0.5

    tables = (curve(truth, seed, (20, 50, 100, 200), noise=0.15) for seed in range(30))
    found = [
        forecast(pd.DataFrame({"train_size": each.iloc[:, 0], "rmse": unit * each["accuracy"]}))
        for each in tables
    ]
    ahead = pd.DataFrame([each.ahead.loc[800] for each in found if isinstance(each, Forecast)])
    assert len(ahead) > 25
    assert ((ahead["low"] <= unit * truth(800)) & (unit * truth(800) <= ahead["high"])).mean() > 0.9
    assert (ahead["high"] - ahead["low"]).mean() < 0.3 * unit * truth(800)


@pytest.mark.parametrize(
    ("unit", "lead"), [(1e-6, "0.000000500 ± 0.000000005"), (1e6, "500,250 ± 5,257")]
)
def test_regressors_are_chosen_by_interval_score_in_any_unit(unit, lead):
    table = trials(forest=unit * DRAWS, lowshot=unit * (DRAWS + 0.5 + NOISE / 10))
    table = table.rename(columns={"samples_per_class": "train_size", "nll": "interval_score"})
    choice = recommend(table.assign(rmse=1 / table["interval_score"]))
    assert choice.method == "forest" and "PostHocRegressor" in choice.reasons[1]
    assert "At 10 rows" in choice.reasons[0] and f"leads lowshot by {lead}." in choice.reasons[0]


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (curve(lambda size: 0.9 - 0.5 / size, sizes=(1, 5, 10)), "takes 4 sizes"),
        (curve(lambda size: 0.7 + 0 * size), "does not clearly rise"),
        (
            curve(lambda size: 0.6 - 0.2 / size + 0.3 * (size > 10), noise=0.01),
            "misses the accuracy at 50",
        ),
    ],
)
def test_it_is_withheld_where_the_trials_cannot_support_it(table, reason):
    assert reason in forecast(table)
