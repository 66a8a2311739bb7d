"""Rows in time order, sorted files, and what a date gives."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from skuq import LowShotClassifier, LowShotRegressor
from skuq.preprocessing import TableEncoder
from skuq.sample.order import serial_correlation
from tests.helpers import gaussians

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")


def drifting(n_rows, width, seed, strength=0.97):
    noise = np.random.default_rng(seed).normal(size=(n_rows, width))
    return lfilter([np.sqrt(1 - strength**2)], [1, -strength], noise, axis=0)


def is_in_runs(model):
    return any("time order" in remark for remark in model.assess().remarks)


@pytest.mark.parametrize("strength", [0.5, 0.9])
def test_the_correlation_is_an_autoregressions(strength):
    y = np.zeros(4000, dtype=int)
    spearmans = 6 / np.pi * np.arcsin(strength / 2)
    found = serial_correlation(drifting(4000, 3, 0, strength), y)
    assert found == pytest.approx(spearmans, abs=0.03)


def test_a_log_whose_columns_say_nothing_is_not_taken_for_learned():
    """Neighbours share their class and their cells, so shuffled folds find a pattern."""
    claims = []
    for seed in range(4):
        log, order = drifting(300, 9, seed), np.random.default_rng(seed).permutation(300)
        X, y = log[:, 1:], log[:, 0] > np.median(log[:, 0])
        fits = [LowShotClassifier(random_state=0).fit(X[at], y[at]) for at in (slice(None), order)]
        claims.append([each.assess().accuracy for each in fits])
    in_order, shuffled = np.mean(claims, axis=0)
    assert in_order < 0.65 and shuffled > 0.8


def test_a_logs_intervals_hold_for_later_rows():
    held = []
    for seed in range(6):
        log = drifting(900, 6, seed)
        X, y = log[:, 1:], log[:, 0] + log[:, 1]
        model = LowShotRegressor(random_state=0).fit(X[:200], y[:200])
        low, high = model.predict_interval(X[200:]).T
        held.append(np.mean((low <= y[200:]) & (y[200:] <= high)))
    assert is_in_runs(model) and np.mean(held) > 0.8


@pytest.mark.parametrize("key", ["class", "column", "both"])
def test_a_sorted_file_is_no_log(key):
    X, y = gaussians([100, 100], 0)
    order = np.lexsort({"class": [y], "column": [X[:, 0]], "both": [X[:, 1], y]}[key])
    assert not is_in_runs(LowShotClassifier(random_state=0).fit(X[order], y[order]))


def test_a_date_gives_the_order_of_a_shuffled_log():
    log = drifting(200, 4, 0)
    table = pd.DataFrame(log, columns=[*"abcy"]).assign(day=pd.date_range("2024", periods=200))
    table = table.sample(frac=1, random_state=0)
    y = table.pop("y") > 0
    assert is_in_runs(LowShotClassifier(random_state=0).fit(table, y))
    assert not is_in_runs(LowShotClassifier(random_state=0).fit(table.drop(columns="day"), y))


def test_being_later_is_not_being_novel():
    X, y = gaussians([400, 400], 0, gap=5)
    order = np.random.default_rng(0).permutation(800)
    table = pd.DataFrame(X[order], columns=[*"abcd"]).assign(day=pd.date_range("2022", periods=800))
    model = LowShotClassifier(random_state=0).fit(table[:200], y[order][:200])
    assert model.predict_accept(table[600:]).mean() > 0.8
    assert not model.detect_shift(table[600:])


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%H:%M", "%I:%M %p"])
def test_the_time_of_day_is_learned_from(form):
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2024") + pd.to_timedelta(rng.uniform(0, 90, 400), "D")
    table = pd.DataFrame({"at": moments.strftime(form), "noise": rng.normal(size=400)})
    y = (moments.hour >= 8) & (moments.hour < 20)
    model = LowShotClassifier(random_state=0).fit(table[:150], y[:150])
    assert model.score(table[150:], y[150:]) > 0.88


def test_only_a_cycle_that_goes_with_the_target_is_added():
    table = pd.DataFrame({"day": pd.date_range("2024", periods=140)})
    is_weekend, noise = (
        table["day"].dt.day_of_week > 4,
        np.random.default_rng(0).integers(2, size=140),
    )
    assert TableEncoder().fit(table, is_weekend).cycles_ == [("day", "weekday")]
    assert TableEncoder().fit(table, noise).cycles_ == []


def test_a_date_does_not_hide_a_shift_that_shows_in_no_one_column():
    rng = np.random.default_rng(0)
    y, alike = rng.integers(2, size=400), rng.normal(size=(400, 1)) + rng.normal(size=(400, 3)) / 4
    table = pd.DataFrame(alike, columns=[*"abc"]).assign(d=3 * y + rng.normal(size=400))
    table["day"] = pd.date_range("2024", periods=400)
    model, later = LowShotClassifier(random_state=0).fit(table[:150], y[:150]), table[150:]
    assert not model.detect_shift(later)
    unpaired = model.detect_shift(later.assign(a=rng.permutation(later.a)))
    assert unpaired.is_shifted and not unpaired.columns
