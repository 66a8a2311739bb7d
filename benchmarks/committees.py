"""Time the low-shot estimators where a user waits for them."""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import scale

import skuq
from benchmarks.timing import best_times, seconds


def one_row() -> None:
    X, y = make_classification(200, 18, n_informative=10, n_classes=4, random_state=0)
    rivals = {
        "forest": RandomForestClassifier().fit(X, y).predict_proba,
        "LowShotClassifier": skuq.LowShotClassifier().fit(X, y).predict_decisions,
        "LowShotRegressor": skuq.LowShotRegressor().fit(X, X[:, 0] * X[:, 1]).predict_decisions,
    }
    times = best_times({name: partial(each, X[:1]) for name, each in rivals.items()}, 100)
    forest = times.pop("forest")
    print(f"\nOne row with all its decisions, in times a forest's {1000 * forest:.1f} ms")
    for name, each in times.items():
        print(f"  {name}: {each / forest:.2f}")


def image_fit() -> None:
    images = np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype=np.uint8)
    ours, theirs = (
        seconds(partial(cls().fit, images, np.arange(100) % 10))
        for cls in (skuq.LowShotClassifier, skuq.DeepEnsembleClassifier)
    )
    print(f"\nLowShotClassifier's fit on 100 small images: {ours:.1f} s")
    print(f"  {ours / theirs:.2f} times the deep ensemble's")


def regressor_fit() -> None:
    print("\nLowShotRegressor's fit on 10 columns")
    for n_rows in 50, 200, 5000:
        fit = partial(skuq.LowShotRegressor().fit, *make_friedman1(n_rows, noise=1, random_state=0))
        print(f"  {n_rows:,} rows: {best_times({'': fit}, 2)['']:.2f} s")
    X, y = make_friedman1(500, noise=1, random_state=0)
    kernel = 1 * kernels.Matern(10**0.5, nu=2.5) + kernels.WhiteKernel(0.1)
    process = partial(GaussianProcessRegressor(kernel, normalize_y=True).fit, scale(X), y)
    times = best_times({"ours": partial(skuq.LowShotRegressor().fit, X, y), "peer": process}, 3)
    print(f"  500 rows: {times['ours'] / times['peer']:.2f} times a Gaussian process's")


PARTS = one_row, image_fit, regressor_fit
