"""Each Display draws the numbers that the metrics give."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import skuq
from skuq import metrics, plot
from skuq._registry import METHODS, YARDSTICKS
from skuq.datasets import make_sine
from skuq.diagnostics import cpse
from tests.helpers import blobs, quick

X, y = blobs(60, 2)


@pytest.fixture(scope="module")
def model():
    return make_pipeline(quick(skuq.DeepEnsembleClassifier, max_epochs=30, lr=0.01)).fit(X, y)


def test_a_method_keeps_its_own_colour_and_marker(model):
    styles = pd.DataFrame(map(plot.method_style, [*METHODS, *YARDSTICKS]))
    assert styles.nunique().tolist() == [len(styles)] * 2
    lines = [
        plot.ReliabilityDisplay.from_estimator(model, X, y).line_,
        plot.RiskCoverageDisplay.from_estimator(model, X, y).line_,
        plot.OODDisplay.from_estimator(model, X, X + 3).line_,
    ]
    for line in lines:
        assert {"color": line.get_color(), "marker": line.get_marker()} == plot.method_style(
            "ensemble"
        )


def test_the_labels_of_the_papers_sizes_do_not_run_together():
    sizes = [1, 5, 10, 50, 100, 250, 500, 1000, 5000]
    table = pd.DataFrame({"method": "duq", "samples_per_class": sizes, "trial": 0, "accuracy": 1})
    ax = plot.LowShotCurveDisplay.from_results(table, ax=plt.subplots(figsize=(4, 3))[1]).ax_
    boxes = [label.get_window_extent() for label in ax.get_xticklabels() if label.get_text()]
    assert len(boxes) >= 7 and all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_curve():
    table = pd.DataFrame(
        {
            "method": "duq",
            "samples_per_class": [5, 5, 1, 1],
            "trial": [0, 1] * 2,
            "accuracy": [6, 8, 1, 3],
        }
    )
    display = plot.LowShotCurveDisplay.from_results(table)
    assert display.lines_["duq"].get_xydata().tolist() == [[1, 2], [5, 7]]
    assert display.bands_["duq"].get_paths()[0].vertices[:, 1].max() == pytest.approx(7 + 2**0.5)
    ax = plt.subplot()
    assert display.plot(ax=ax) is display and display.ax_ is ax
    measured = plot.LowShotCurveDisplay.from_estimator(
        {"$_": LogisticRegression()}, X, y, samples_per_class=[1, 2]
    )
    measured.figure_.canvas.draw()
    assert len(measured.results) == 10


def test_reliability():
    proba = [[0.95, 0.05, 0], [1, 0, 0], [0.2, 0.55, 0.25]]
    display = plot.ReliabilityDisplay.from_predictions([0, 2, 1], proba)
    assert_allclose(display.line_.get_xydata(), [[0.55, 1], [0.975, 0.5]])
    assert [text.get_text() for text in display.counts_] == ["1", "2"]


@pytest.mark.parametrize("own_axes", [False, True])
def test_ood(own_axes):
    inside, outside = [0.1, 0.4, 0.2], [0.3, 0.9]
    display = plot.OODDisplay.from_predictions(
        inside, outside, ax=plt.subplot() if own_axes else None
    )
    assert display.roc_auc_ == pytest.approx(metrics.ood_auc_score(inside, outside))
    assert display.histogram_out_.get_data().values[-1] == 0.5


def test_risk_coverage(model):
    spoiled = np.where(np.arange(len(y)) % 4 == 0, (y + 1) % 3, y)
    wrong = (model.predict(X) != spoiled)[skuq.predict_uncertainty(model, X).argsort()]
    accepted = np.arange(1, len(y) + 1)
    line = plot.RiskCoverageDisplay.from_estimator(model, X, spoiled).line_
    assert wrong.sum() >= 10
    assert_allclose(line.get_xydata(), np.c_[accepted / len(y), wrong.cumsum() / accepted])


def test_map(model):
    display = plot.UncertaintyMapDisplay.from_estimator(model, X, y, grid_resolution=9)
    point = [[display.xx0[2, 6], display.xx1[2, 6]]]
    assert_allclose(display.surface_.get_array()[2, 6], skuq.predict_uncertainty(model, point))
    assert len(display.points_) == 3
    with pytest.raises(ValueError, match="2 features"):
        plot.UncertaintyMapDisplay.from_estimator(model, blobs()[0])


def test_band():
    rows, target = make_sine(20, random_state=0)
    regressor = quick(skuq.BaselineRegressor).fit(rows, target)
    display = plot.RegressionBandDisplay.from_estimator(regressor, rows[::-1], n_std=2)
    mean, std = regressor.predict(rows, return_std=True)
    assert_allclose(display.line_.get_ydata(), mean)
    assert display.band_.get_paths()[0].vertices[:, 1].max() == pytest.approx(
        (mean + 2 * std).max()
    )


def test_intervals():
    rows, target = make_sine(40, random_state=0)
    regressor = make_pipeline(skuq.PostHocRegressor(LinearRegression())).fit(rows, target)
    display = plot.IntervalDisplay.from_estimator(regressor, rows, target, confidence_level=0.5)
    ends = regressor[-1].predict_interval(rows, 0.5)
    outside = (target < ends[:, 0]) | (target > ends[:, 1])
    assert_allclose(np.array(display.bars_.get_segments())[..., 1], ends)
    assert_allclose(display.points_.get_xydata(), np.c_[target, regressor.predict(rows)])
    assert_allclose(display.misses_.get_offsets()[:, 0], target[outside])
    assert 0.2 < display.coverage_ == pytest.approx(1 - outside.mean())
    for other in plot.ReliabilityDisplay, plot.RiskCoverageDisplay:
        with pytest.raises(ValueError, match="Use IntervalDisplay"):
            other.from_estimator(regressor, rows, target)
    with pytest.raises(ValueError, match="PostHocRegressor adds them"):
        plot.IntervalDisplay.from_estimator(LinearRegression().fit(rows, target), rows, target)


@pytest.mark.parametrize(("worst", "scale"), [(5, "linear"), (500, "log")])
def test_one_wild_regressor_does_not_flatten_the_curves(worst, scale):
    table = pd.DataFrame({"method": ["a", "b"], "train_size": 20, "trial": 0, "rmse": [1, worst]})
    assert plot.LowShotCurveDisplay.from_results(table).ax_.get_yscale() == scale


def test_cpse():
    result = cpse(np.random.RandomState(0).normal(size=(5, 20, 20)))
    assert_allclose(result.plot().line_.get_ydata(), result.distances)
