"""LowShotRegressor beside what a user would try instead, on a folder of real tables.

Each *.csv in the folder has a numeric column "target".
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.regression import CrossConformalRegressor
from scipy.stats import norm
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.preprocessing import StandardScaler

import skuq
from benchmarks.pairs import RESULTS
from skuq.metrics import interval_coverage, interval_score
from skuq.preprocessing import TableEncoder

DRAWS = {20: 4, 50: 3, 200: 1}
FEWEST_TEST_ROWS, MOST_TEST_ROWS = 30, 400
MOST_ROWS_IN_A_LOWER_HALF, FEWEST_VALUES_TO_HALVE = 100, 6


def splits(X, y):
    """Yield random draws, then the lower half and the top fifth of the weightiest column."""
    for size, count in DRAWS.items():
        for trial in range(count if len(y) >= size + FEWEST_TEST_ROWS else 0):
            order = np.random.default_rng([size, trial]).permutation(len(y))
            yield size, trial, order[:size], order[size:][:MOST_TEST_ROWS]
    numbers = X.select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() >= FEWEST_VALUES_TO_HALVE]
    if numbers.shape[1]:
        column = X[numbers.corrwith(pd.Series(y), method="spearman").abs().idxmax()]
        order = np.random.default_rng(0).permutation(len(y))
        is_low, is_high = column <= column.median(), column >= column.quantile(0.8)
        low, high = (order[each.to_numpy()[order]] for each in (is_low, is_high & ~is_low))
        yield "beyond", 0, low[:MOST_ROWS_IN_A_LOWER_HALF], high[:MOST_TEST_ROWS]


def forecasts(X, y, X_test, seed):
    """Yield each method's predictions, 90% intervals and, if it has them, flags."""
    # Beyond the data, a column's categories may all be new.
    encoder = TableEncoder(allow_new=list(X)).fit(X)
    rows, new = encoder.transform(X), encoder.transform(X_test)
    found = skuq.LowShotRegressor(random_state=seed).fit(rows, y).predict_decisions(new)
    yield "lowshot", found.prediction, np.c_[found.low, found.high], found.novel

    scaler = StandardScaler().fit(rows)
    rows, new = scaler.transform(rows), scaler.transform(new)
    kernel = 1 * kernels.Matern(X.shape[1] ** 0.5, nu=2.5) + kernels.WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(rows, y)
    mean, std = process.predict(new, return_std=True)
    yield "Gaussian process", mean, np.column_stack(norm.interval(0.9, mean, std)), np.nan

    forest = CrossConformalRegressor(RandomForestRegressor(random_state=seed), random_state=seed)
    mean, ends = forest.fit_conformalize(rows, y).predict_interval(new)
    yield "forest with MAPIE", mean, ends[..., 0], np.nan

    ridge = skuq.PostHocRegressor(RidgeCV(np.logspace(-2, 4, 13)), random_state=seed)
    found = ridge.fit(rows, y).predict_decisions(new)
    yield "post-hoc ridge", found.prediction, np.c_[found.low, found.high], found.novel

    ensemble = skuq.DeepEnsembleRegressor(random_state=seed).fit(rows, y)
    yield "deep ensemble", ensemble.predict(new), ensemble.predict_interval(new), np.nan


def trials(folder):
    for path in sorted(folder.glob("*.csv*")):
        X = pd.read_csv(path).dropna(subset="target").reset_index(drop=True)
        y = X.pop("target").to_numpy(float)
        for size, trial, train, test in splits(X, y):
            keys = {"data": path.name.split(".")[0], "rows": size, "trial": trial}
            for method, mean, ends, novel in forecasts(
                X.iloc[train], y[train], X.iloc[test], trial
            ):
                yield keys | {
                    "method": method,
                    "rmse": root_mean_squared_error(y[test], mean),
                    "interval_score": interval_score(y[test], ends),
                    "coverage": interval_coverage(y[test], ends),
                    "flagged": np.mean(novel),
                }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    table = pd.DataFrame(trials(parser.parse_args().folder))
    table.to_csv(RESULTS / "lowshot" / "regression.csv", index=False, float_format="%.5g")
