"""The regressor's published trials on the diabetes data, against fresh fits at the defaults."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error

from skuq import LowShotRegressor
from skuq.metrics import interval_coverage, interval_score

TRIALS = Path(__file__).parents[2] / "docs" / "results" / "lowshot" / "regression.csv"


@pytest.mark.parametrize(("size", "trial"), [(20, 0), (20, 1), (50, 0), (200, 0)])
def test_a_fresh_fit_gives_the_published_figures(size, trial):
    trials = pd.read_csv(TRIALS).set_index(["data", "method", "rows", "trial"]).sort_index()
    published = trials.loc["diabetes", "lowshot", str(size), trial]
    X, y = load_diabetes(return_X_y=True)
    order = np.random.default_rng([size, trial]).permutation(len(y))
    train, test = order[:size], order[size:][:400]
    found = LowShotRegressor(random_state=trial).fit(X[train], y[train]).predict_decisions(X[test])
    truth, ends = y[test], np.c_[found.low, found.high]
    errors = root_mean_squared_error(truth, found.prediction), interval_score(truth, ends)
    assert errors == pytest.approx((published["rmse"], published["interval_score"]), rel=0.005)
    rates = interval_coverage(truth, ends), found.novel.mean()
    assert rates == pytest.approx((published["coverage"], published["flagged"]), abs=0.01)
