"""The closed-form members and the views, against scikit-learn and naive formulas."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process.kernels import RationalQuadratic
from sklearn.kernel_ridge import KernelRidge

from skuq.committee.members.discriminant import fit_discriminant, fit_selective_discriminant
from skuq.committee.members.kernels import fit_laplace_kernel, fit_whitened_kernel
from skuq.committee.priors import Embeddings, Tables
from skuq.committee.views import images as patches
from skuq.committee.views import tables as views
from tests.helpers import stripes

y = np.arange(30) % 3
LEARNED = np.arange(30) >= 6
WIDTHS = pytest.mark.parametrize("width", [4, 60])


def table(width):
    rng = np.random.RandomState(0)
    rows = rng.normal(size=(40, width)) @ rng.normal(size=(width, width))
    rows[:30, 0] += 3 * y
    return rows[:30] - rows[:30].mean(axis=0), rows[30:]


def shrunk_covariance(rows, ridge):
    means = np.array([rows[LEARNED & (y == label)].mean(axis=0) for label in range(3)])
    residuals = (rows - means[y])[LEARNED]
    return means, residuals.T @ residuals + ridge * np.eye(rows.shape[1])


def assert_proportional(found, expected):
    found, expected = (each - each.mean(axis=1, keepdims=True) for each in (found, expected))
    assert_allclose(found / found.std(), expected / expected.std(), atol=1e-5)


def test_without_shrinkage_the_discriminants_are_scikit_learns(monkeypatch):
    monkeypatch.setattr(Embeddings, "discriminant_shrinkage", 1e-7)
    monkeypatch.setattr(Embeddings, "length_share", 1)
    monkeypatch.setattr(Tables, "selective_shrinkage", 1e-10)
    rows, new = table(4)
    peer = LinearDiscriminantAnalysis().fit(rows[LEARNED], y[LEARNED]).decision_function(new)
    assert_proportional(fit_discriminant(rows, y, LEARNED)(new), peer)
    assert_proportional(fit_selective_discriminant(rows, y, LEARNED)(new), peer)


@WIDTHS
def test_the_shrunk_discriminant_is_a_mahalanobis_distance(width, monkeypatch):
    monkeypatch.setattr(Embeddings, "discriminant_shrinkage", 0.5)
    monkeypatch.setattr(Embeddings, "length_share", 1)
    rows, new = table(width)
    means, covariance = shrunk_covariance(rows, 0.5 * width * rows.var())
    expected = -(cdist(new, means, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2)
    assert_proportional(fit_discriminant(rows, y, LEARNED)(new), expected)


@WIDTHS
def test_the_whitened_kernel_is_kernel_ridge(width):
    rows, new = table(width)
    covariance = shrunk_covariance(rows, 0.3 * width * rows.var())[1]
    known, asked = (each @ np.linalg.cholesky(np.linalg.inv(covariance)) for each in (rows, new))
    kernel = RationalQuadratic(np.sqrt(np.square(known).sum(axis=1).mean() / 4), alpha=0.2)
    peer = KernelRidge(alpha=0.7, kernel="precomputed")
    peer.fit(kernel(known[LEARNED]), np.eye(3)[y[LEARNED]] - 1 / 3)
    found = fit_whitened_kernel(rows, y, LEARNED, 0.3, 4, 0.2, 0.7)(new)
    assert_allclose(found, peer.predict(kernel(asked, known[LEARNED])), atol=1e-8)


def test_the_laplace_kernel_is_kernel_ridge_and_favours_the_column_that_matters():
    rows, new = table(4)
    member = fit_laplace_kernel(rows, y, LEARNED)
    peer = KernelRidge(alpha=Tables.laplace_penalty, kernel="laplacian", gamma=1)
    peer.fit(rows[LEARNED] * member.gains, np.eye(3)[y[LEARNED]] - 1 / 3)
    assert_allclose(member(new), peer.predict(new * member.gains), atol=1e-8)
    assert member.gains.argmax() == 0
    assert cdist(*[rows * member.gains] * 2, "cityblock").mean() == pytest.approx(1)


def test_laplace_kernels_say_together_what_each_says_alone():
    rows, _ = table(60)
    new = np.random.RandomState(1).normal(scale=8, size=(100, 60))
    models = [fit_laplace_kernel(rows, y, np.roll(LEARNED, shift)) for shift in (0, 6, 12)]
    assert_allclose(models[0].together(models, new), [each(new) for each in models], atol=1e-12)


@pytest.mark.parametrize(
    ("fit", "settings"),
    [
        (fit_discriminant, ()),
        (fit_selective_discriminant, ()),
        (fit_whitened_kernel, (0.1, 4, 0.2, 0.7)),
        (fit_laplace_kernel, ()),
    ],
)
def test_a_member_never_reads_a_held_out_label(fit, settings):
    rows, _ = table(8)
    spoiled = np.where(LEARNED, y, 0)
    assert_allclose(
        fit(rows, spoiled, LEARNED, *settings)(rows), fit(rows, y, LEARNED, *settings)(rows)
    )


def test_columns_ignore_units_and_bound_far_values():
    rows, new = table(4)
    moved = [each * [1e-6, 1, 1e3, 1e8] + [0, 1e5, -5, 0] for each in (rows, new)]
    expected = views.fit_scaling(rows)(new)["columns"]
    assert_allclose(views.fit_scaling(moved[0])(moved[1])["columns"], expected, atol=1e-8)
    rows[:2, 0] = 1e9
    assert views.fit_scaling(rows)(new)["columns"][:, 0].std() > expected[:, 0].std() / 3


def test_embeddings_are_told_from_other_wide_tables():
    rng = np.random.RandomState(0)
    wide = rng.normal(size=(2, 384))
    assert views.is_embedding(wide)
    for other in wide[:, :50], wide * np.exp(rng.normal(0, 2, 384)), wide > 1:
        assert not views.is_embedding(other * 1.0)


def test_a_sketch_keeps_distances():
    rng = np.random.RandomState(0)
    rows = rng.normal(size=(20, 3000))
    sketch = views.fit_sketch(rows, rng)
    whole = sketch.columns(rows)["columns"]
    assert_allclose(cdist(sketch(rows), sketch(rows)), cdist(whole, whole), rtol=0.15)


def test_shapes_are_matched_patch_by_patch():
    images = stripes(3, (13, 13, 3))[0]
    pixels = patches.fit_pixels(images)
    filters = patches.fit_shapes(pixels, images, np.random.RandomState(0)).filters
    windows = F.unfold(torch.cat(pixels.batches(images)), 4).double()
    windows = (windows - windows.mean(1, True)) / (windows.var(1, False, True) + 0.03).sqrt()
    responses = (torch.tensor(filters).double().flatten(1) @ windows).unflatten(2, (10, 10))
    expected = [F.adaptive_avg_pool2d((sign * responses - 0.5).relu(), 3) for sign in (1, -1)]
    found = patches._match(pixels, filters, images)
    assert_allclose(found, torch.stack(expected, 1).flatten(3), atol=1e-4)
