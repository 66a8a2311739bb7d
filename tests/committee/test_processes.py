"""The regressors' pieces, against closed forms and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import approx_fprime, minimize
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from skuq.committee.members.gaussian_process import Posterior
from skuq.committee.priors import ErrorPrior, Normal, ProcessPrior
from skuq.committee.warps import Warp, fit_warp
from skuq.heldout.intervals import fit_errors
from skuq.metrics import interval_score
from skuq.sample.folds import make_folds

RNG = np.random.RandomState(0)
X = RNG.normal(size=(30, 3))
y = np.exp(X[:, 0] + 0.3 * RNG.normal(size=30))


@pytest.mark.parametrize("bend", [-9, -2, 0, 0.5, 9])
def test_a_warp_has_its_slope_and_its_inverse_far_beyond_its_range(bend):
    warp, values = Warp(np.array(3.0), np.array(2.0), np.array(bend)), np.linspace(-20, 20, 98)
    assert_allclose(warp(np.array([3, 5])), [0, 1], atol=1e-12)
    assert_allclose(warp.inverse(warp(values)), values, atol=1e-8)
    inside = np.linspace(3.1, 4.9, 7)
    slopes = (warp(inside + 1e-5) - warp(inside - 1e-5)) / 2e-5 * warp.width
    (warped,), (stretch,) = warp.under_bends(inside, np.array([bend]))
    assert_allclose([*warped, stretch], [*warp(inside), np.log(slopes).sum()], atol=1e-6)


def test_a_warp_straightens_skew_and_leaves_ties_alone():
    normal = np.random.RandomState(1).normal(size=500)
    columns = np.column_stack([normal, np.exp(normal), -np.exp(normal), (normal - 0.5).clip(0)])
    warp = fit_warp(columns)
    assert np.abs(stats.skew(warp(columns))[:3]).max() < 0.3
    assert np.abs(warp.bend[[0, 3]]).max() <= 0.5


@pytest.mark.parametrize("by_column", [True, False])
@pytest.mark.parametrize("units", [np.arange(30), np.arange(30) // 3])
def test_the_gradient_is_the_losss(by_column, units):
    posterior = Posterior(X, y, units, fit_warp(y), ProcessPrior(), by_column)
    settings = np.random.RandomState(1).normal(size=posterior.n_settings)
    numeric = approx_fprime(settings, lambda each: posterior.expand(each).loss, 1e-6)
    assert_allclose(posterior.expand(settings).slope, numeric, atol=1e-4)


@pytest.mark.parametrize("n_rows", [10, 30])
def test_the_search_finds_the_peak_that_scipys_does(n_rows):
    rows, targets = X[:n_rows], y[:n_rows]
    posterior = Posterior(rows, targets, np.arange(n_rows), fit_warp(targets), ProcessPrior(), True)
    best = minimize(lambda each: posterior.expand(each)[:2], np.zeros(16), jac=True).fun
    settings, evidence = posterior.peak()
    assert_allclose([posterior.expand(settings).loss, -evidence], best, atol=0.3)


def test_the_process_is_scikit_learns():
    prior = ProcessPrior(bend=Normal(0, 1e-9))
    posterior = Posterior(X, y, np.arange(30), fit_warp(y), prior, by_column=False)
    settings = posterior.peak()[0]
    evidence = -posterior.expand(settings).loss
    process = posterior.process(settings)
    own = process.kernel
    kernel = (
        own.amplitude * kernels.Matern(own.sharpness[0] ** -0.5, nu=1.5)
        + own.variances[0] * kernels.DotProduct(own.variances[0] ** -0.5)
        + kernels.WhiteKernel(process.noise)
    )
    peer = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(X, y)
    mean, std = peer.predict(X[:9] + 0.5, return_std=True)
    assert_allclose(process(X[:9] + 0.5)[0], [mean - std, mean, mean + std], atol=1e-3)
    # The posterior leaves out the Gaussian's constant, and counts the target in ranges.
    constant = 30 * (np.log(2 * np.pi) / 2 - np.log(y.std() / np.ptp(y)))
    expected = peer.log_marginal_likelihood_value_ + constant - settings @ settings / 2
    assert evidence == pytest.approx(expected, abs=1e-2)


def test_the_multiplier_lies_between_students_and_the_conformal_one():
    sizes, ones = np.abs(np.random.RandomState(2).normal(size=39)), np.ones(39)
    by_rank, by_student = (fit_errors(sizes, ones, ErrorPrior(1, 0, rows, 0)) for rows in (0, 1e12))
    assert by_rank.multiplier(0.9) == pytest.approx(np.sort(sizes)[35])
    student = stats.t.ppf(0.95, 39) * np.sqrt(np.mean(sizes**2))
    assert by_student.multiplier(0.9) == pytest.approx(student)
    levels = np.append(np.linspace(0.01, 0.99, 99), [0.999, 0.9999])
    assert (np.diff([by_rank.multiplier(level) for level in levels]) > 0).all()


def test_folds_keep_units_whole_and_share_out_the_targets():
    units = np.arange(60) // 2
    folds = make_folds(np.repeat(y, 2), units, 5, np.random.RandomState(0))
    assert_array_equal(folds.of_row[::2], folds.of_row[1::2])
    by_target = folds.of_row[::2][np.argsort(y)].reshape(6, 5)
    assert_array_equal(np.sort(by_target), [np.arange(5)] * 6)


def test_the_true_interval_has_the_best_score():
    truth = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))
    halves = np.linspace(1, 2.5, 31)
    scores = [interval_score(truth, np.tile([-half, half], (1000, 1))) for half in halves]
    assert halves[np.argmin(scores)] == pytest.approx(stats.norm.ppf(0.95), abs=0.03)
    assert min(scores) == pytest.approx(20 * 2 * stats.norm.pdf(stats.norm.ppf(0.95)), abs=0.02)
