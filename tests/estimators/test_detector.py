"""LowShotDetector on tables: only good rows are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import skuq
from skuq import LowShotDetector
from skuq.novelty.distances import fit_nearest_other_row
from skuq.preprocessing import TableEncoder
from tests.helpers import stripes


def parts(n_rows, seed):
    """Length and weight go together."""
    rng = np.random.default_rng(seed)
    length, noise = rng.normal(size=(2, n_rows))
    columns = {"length": 50 + length, "weight": 200 + 10 * length + noise}
    return pd.DataFrame(columns | {"hardness": rng.normal(size=n_rows)})


@pytest.fixture(scope="module")
def detector():
    return LowShotDetector(random_state=0).fit(parts(80, 0))


def test_scikit_learn_checks():
    check_estimator(LowShotDetector(random_state=0), on_skip=None)


def test_the_distance_is_mahalanobis_to_the_nearest_other_row():
    known, new = parts(30, 0).to_numpy(), parts(5, 1).to_numpy()
    distance = fit_nearest_other_row(known, *np.ones((2, 30), dtype=bool))
    inverse = np.linalg.inv(np.diag(known.var(axis=0)) + np.cov(known.T, ddof=0) / 0.5)
    for rows, rank in (new, 0), (known, 1):
        expected = np.sort(cdist(rows, known, "mahalanobis", VI=inverse))[:, rank]
        assert_allclose(np.exp(distance(rows)), np.hypot(expected, 0.01), rtol=1e-6)


@pytest.mark.parametrize(("n_rows", "rate", "least"), [(6, 0.05, 0), (40, 0.2, 0.1)])
def test_the_false_alarm_rate_holds(n_rows, rate, least):
    new, model = parts(300, 99), LowShotDetector(false_alarm_rate=rate, random_state=0)
    alarms = [model.fit(parts(n_rows, seed)).predict_novel(new).mean() for seed in range(20)]
    assert least < np.mean(alarms) <= rate * 1.1


def test_the_rate_holds_for_new_batches_of_parts():
    def batches(seed, n_batches):
        offsets = np.random.default_rng(seed).normal(size=(n_batches, 3)).repeat(10, axis=0)
        return offsets + 0.3 * np.random.default_rng(seed + 50).normal(size=offsets.shape)

    model, groups = LowShotDetector(random_state=0), np.arange(8).repeat(10)
    alarms = [
        model.fit(batches(seed, 8), groups=groups).predict_novel(batches(20, 100)).mean()
        for seed in range(10)
    ]
    assert np.mean(alarms) <= 0.06
    assert (model.assess().n_rows, model.assess().n_independent) == (80, 8)


def test_it_says_why_it_flags_a_row(detector):
    new = pd.DataFrame(
        [[50, 200, 0], [50, 200, 9], [51.5, 185, 0], [np.nan] * 3, [50, np.nan, 0]],
        columns=["length", "weight", "hardness"],
    )
    assert detector.predict(new).tolist() == [1, -1, -1, -1, 1]
    assert_array_equal(detector.decision_function(new) < 0, detector.predict_decisions(new).novel)
    good, cell, pair, empty, _ = detector.explain(new).why
    assert good == "Like the good examples."
    assert "'hardness' is 9" in cell and "no one cell" in pair and "empty" in empty


def test_a_new_category_is_flagged_unless_good_rows_often_have_one():
    rows, new = parts(60, 0), parts(40, 1).assign(alloy="tin")
    few, many = (
        ["iron", "zinc"] * 30,
        ["iron"] * 45 + [f"alloy {each}" for each in "abcdefghijklmno"],
    )
    for alloys, share in (few, 1), (many, 0):
        model = LowShotDetector(encoder=TableEncoder(allow_new=["alloy"]), random_state=0)
        flags = model.fit(
            rows.assign(alloy=np.random.default_rng(0).permutation(alloys))
        ).predict_novel(new)
        assert flags.mean() == pytest.approx(share, abs=0.1)


def test_a_bad_row_among_the_good_ones_is_named(detector):
    rows = parts(40, 0)
    rows.loc[7, "weight"] = 99999
    model = LowShotDetector(random_state=0).fit(rows)
    assert model.assess().suspects.tolist() == [7] and "row 7" in str(model.assess())
    assert model.predict_novel(rows[7:8])[0]
    assert not len(detector.assess().suspects)


def test_a_pipeline_keeps_its_rate_in_a_model_file():
    model = make_pipeline(StandardScaler(), LowShotDetector(false_alarm_rate=0.5, random_state=0))
    skuq.save(model.fit(parts(60, 0)), "model")
    loaded, new = skuq.load("model"), parts(300, 1)
    assert_array_equal(loaded.score_samples(new), model.score_samples(new))
    assert 0.3 < skuq.predict_novel(loaded, new).mean() < 0.65
    assert skuq.predict_novel(loaded, new, 0.05).mean() < 0.1
    assert not skuq.detect_shift(loaded, new)
    assert skuq.detect_shift(loaded, new.assign(hardness=new.hardness + 2)).columns == ["hardness"]


def test_pixels_need_no_pretrained_model():
    images, labels = stripes(30, (12, 12))
    good = images[labels == 0]
    model = LowShotDetector(encoder=None, random_state=0).fit(good[:20])
    assert model.predict_novel(images[labels == 1]).all()
    assert model.predict_novel(good[20:]).mean() <= 0.2


def test_errors_name_their_cause(detector):
    with pytest.raises(ValueError, match="all copies or of one group"):
        LowShotDetector().fit(parts(9, 0), groups=[1] * 9)
    with pytest.raises(ValueError, match="TextFeatures"):
        LowShotDetector().fit(["a good text", "another"])
    with pytest.raises(ValueError, match="detector of photos"):
        detector.predict_map(parts(2, 0))
