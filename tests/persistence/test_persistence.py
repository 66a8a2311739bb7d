"""Model files: whole, safe, and readable in every later release."""

import dataclasses
import os
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    RepeatedStratifiedKFold,
    ShuffleSplit,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

import skuq
from skuq import metrics
from skuq.metrics.uncertainty import unwrap
from skuq.model_selection import PerClassSubsampler
from skuq.persistence import models, names
from skuq.preprocessing import TableEncoder
from tests.helpers import ESTIMATORS, blobs, each, outputs, quick, stripes

STORED = Path(__file__).parents[1] / "stored"
X, y = blobs()


@each(ESTIMATORS)
@pytest.mark.parametrize(
    "data", [(pd.DataFrame(X, columns=list("abcd")), y), stripes(2)], ids=["table", "images"]
)
def test_round_trip(cls, data):
    model = quick(cls, max_epochs=1).fit(*data)
    skuq.save(model, "model")
    state = torch.get_rng_state()
    loaded = skuq.load("model")
    assert torch.equal(torch.get_rng_state(), state)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(outputs(loaded, data[0]), outputs(model, data[0]))
    assert b"skuq." not in zipfile.ZipFile("model").read("schema.json")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"lr": [0.01, 0.1]}, cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
)
def test_wrappers_are_saved_and_left_as_they_were(wrap):
    model = wrap(quick(skuq.FlipoutClassifier, stochastic_layers="all")).fit(X, y.astype(str))
    skuq.save(model, "model")
    assert_array_equal(skuq.load("model").predict_proba(X), model.predict_proba(X))


def test_own_backbone_is_passed_again():
    model = quick(skuq.LowShotClassifier, backbone=lambda: nn.Linear(4, 5)).fit(X, y)
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model", backbone=nn.Linear(4, 5)), X), outputs(model, X))
    with pytest.raises(ValueError, match="backbone="):
        skuq.load("model")
    with pytest.raises(ValueError, match="do not fit this backbone"):
        skuq.load("model", backbone=nn.Linear(4, 6))


def double(X):
    return X * 2


def test_code_is_refused_unless_trusted():
    model = make_pipeline(FunctionTransformer(double), quick(skuq.BaselineClassifier)).fit(X, y)
    skuq.save(model, "model")
    with pytest.raises(ValueError, match=r"would run code.*double"):
        skuq.load("model")
    assert_array_equal(
        skuq.load("model", trusted=[f"{__name__}.double"]).predict(X), model.predict(X)
    )


def test_cut_off_foreign_and_newer_files(monkeypatch):
    model = quick(skuq.BaselineClassifier).fit(X, y)
    with monkeypatch.context() as patch:
        patch.setattr(models, "FORMAT_VERSION", 99)
        skuq.save(model, "model")
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        skuq.load("model")
    for content in Path("model").read_bytes()[:-50], b"", pickle.dumps(model):
        Path("model").write_bytes(content)
        with pytest.raises(ValueError, match="cut off, damaged, or not a skuq model"):
            skuq.load("model")


def test_a_failed_save_keeps_the_old_file(monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    Path("model").write_text("old")
    with pytest.raises(NotFittedError):
        skuq.save(skuq.BaselineClassifier(), "model")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        skuq.save(quick(skuq.BaselineClassifier).fit(X, y), "model")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.fixture
def any_scikit_learn(monkeypatch):
    """The stored post-hoc models wrap a LogisticRegression that lacks what 1.7 still reads."""
    monkeypatch.setattr(LogisticRegression, "multi_class", "deprecated", raising=False)


@pytest.mark.usefixtures("any_scikit_learn")
@pytest.mark.parametrize("version", range(1, models.FORMAT_VERSION + 1))
def test_stored_files_of_every_format_version(version):
    expected = np.load(STORED / f"models-v{version}" / "expected.npz")
    paths = sorted((STORED / f"models-v{version}").glob("*.skops"))
    assert len(paths) == len(expected) - 1 > 0
    for path in paths:
        rows = expected["images"] if "images" in path.stem else pd.read_csv(STORED / "pets.csv")
        model = skuq.load(path, device="cpu")
        predict = getattr(model, "predict_proba", model.predict)
        found = np.column_stack([predict(rows), skuq.predict_uncertainty(model, rows)])
        # A low-shot model of format 3 had another way to answer a row that lacks a cell.
        is_same = slice(None)
        if version == 3 and path.stem in (
            "LowShotClassifier",
            "LowShotRegressor",
            "several-targets",
        ):
            is_same = rows.notna().all(axis=1)
        assert_allclose(
            found[is_same], expected[path.stem][is_same], rtol=1e-3, atol=1e-4, err_msg=path.name
        )


@pytest.mark.parametrize(
    "job", ["table-detector", "photo-detector", "scores", "several-labels", "backbone"]
)
def test_stored_files_of_the_other_jobs(job, monkeypatch):
    # The models of photos name their tiny pretrained model by its place in this folder.
    monkeypatch.chdir(STORED / "models-v4" / "jobs")
    model, expected = skuq.load(f"{job}.skops", device="cpu"), np.load("expected.npz")
    rows, predict = expected[f"{job}-input"], getattr(model, "predict_proba", model.predict)
    found = np.column_stack([predict(rows), model.predict_uncertainty(rows)])
    assert_allclose(found, expected[job], rtol=1e-3, atol=1e-4)


def test_every_part_has_a_stored_name():
    sources = {
        path: path.read_text(encoding="utf-8") for path in Path(skuq.__file__).parent.rglob("*.py")
    }
    parts = {
        ".".join([*path.relative_to(skuq.__path__[0]).with_suffix("").parts, name])
        for path, text in sources.items()
        for name in re.findall(r"^@part\nclass (\w+)", text, re.MULTILINE)
    }
    assert parts == {path for path, _ in names.PARTS.values()}


def test_a_class_and_its_fields_can_be_renamed_without_a_new_format(monkeypatch):
    model = skuq.LowShotClassifier(random_state=0).fit(X, y)
    skuq.save(model, "model")

    @dataclasses.dataclass
    class Affine:
        slopes: np.ndarray
        intercepts: np.ndarray

        def __call__(self, rows):
            return rows @ self.slopes + self.intercepts

    monkeypatch.setattr("skuq.committee.crossfit.Affine", Affine, raising=False)
    monkeypatch.setitem(
        names.PARTS, "Linear", ("committee.crossfit.Affine", {"coefficients": "slopes"})
    )
    loaded = skuq.load("model")
    assert type(loaded.committee_.members["selective"].whole) is Affine
    assert_array_equal(outputs(loaded, X), outputs(model, X))


@pytest.mark.filterwarnings("ignore::skuq.Note")
@pytest.mark.usefixtures("any_scikit_learn")
@pytest.mark.parametrize("kind", ["LowShot", "PostHoc"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_a_format_2_model_decides_as_it_did_and_accepts_no_more(kind, task):
    expected, name = np.load(STORED / "models-v2" / "decisions.npz"), kind + task
    skuq.save(skuq.load(STORED / "models-v2" / f"{name}.skops"), "again")
    model, pets = skuq.load("again"), pd.read_csv(STORED / "pets.csv")
    rows = pd.concat([pets, pets.assign(weight=pets["weight"] * 1.7)])
    assert_array_equal(skuq.predict_novel(model, rows, 0.2), expected[f"{name} novel"])
    if task == "Regressor":
        assert_allclose(skuq.predict_interval(model, rows, 0.8), expected[f"{name} ranges"], 1e-4)
    else:
        assert_array_equal(skuq.predict_set(model, rows, 0.8), expected[f"{name} ranges"])
        assert (skuq.predict_accept(model, rows, 0.2) <= expected[f"{name} accept"]).all()


@pytest.mark.parametrize("name", ["LowShotClassifier", "lowshot-images"])
def test_a_format_1_lowshot_decides_as_it_did_and_can_be_saved_again(name):
    expected = np.load(STORED / "models-v1" / f"{name}-decisions.npz")
    skuq.save(skuq.load(STORED / "models-v1" / f"{name}.skops"), "again")
    model, rows = unwrap(skuq.load("again"))[1], expected["rows"]
    assert_allclose(outputs(model, rows), expected["outputs"], rtol=1e-4, atol=1e-5)
    assert_array_equal(
        [model.predict_set(rows, level) for level in expected["levels"]], expected["sets"]
    )
    assert_allclose(
        [model.novelty_threshold(1 - level) for level in expected["levels"]], expected["thresholds"]
    )


@pytest.mark.parametrize(
    ("cls", "changes"),
    [
        (skuq.MCDropoutClassifier, {"stochastic_layers": "all", "n_passes": 3}),
        (skuq.DUQClassifier, {"length_scale": 5.0}),
        (skuq.DeepEnsembleRegressor, {"n_members": 2, "loss": "mse", "hidden_layer_sizes": (3,)}),
        (skuq.LowShotClassifier, {"n_members": 3, "class_prior": {np.int64(0): 0.9}}),
    ],
)
def test_set_params_after_fit_changes_no_saved_prediction(cls, changes):
    model = quick(cls).fit(X, y)
    expected = outputs(model, X)
    skuq.save(model.set_params(**changes), "model")
    skuq.save(skuq.load("model"), "model")
    assert_array_equal(outputs(skuq.load("model"), X), expected)
    assert skuq.load("model").get_params() == model.get_params()


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "accuracy", "cv": PerClassSubsampler(3, 2, random_state=0)},
        {"scoring": "neg_log_loss", "cv": RepeatedStratifiedKFold(n_splits=2, n_repeats=1)},
        {
            "scoring": {
                "ece": metrics.make_ece_scorer(n_bins=5),
                "pcc": metrics.make_pcc_scorer(),
                "f1": "f1",
                "ood": metrics.make_ood_auc_scorer(X + 9),
            },
            "refit": "ece",
            "cv": ShuffleSplit(2, test_size=0.5, random_state=0),
        },
    ],
)
def test_a_search_is_saved_whole_and_without_skuqs_paths(options):
    grid = {
        "step": [quick(skuq.BaselineClassifier), quick(skuq.DUQClassifier)],
        "step__lr": loguniform(1e-3, 1e-2),
    }
    search = RandomizedSearchCV(
        Pipeline([("step", grid["step"][0])]), grid, n_iter=2, **options
    ).fit(X, y > 0)
    skuq.save(search, "model")
    loaded = skuq.load("model")
    assert loaded.score(X, y > 0) == search.score(X, y > 0)
    assert repr(loaded.cv) == repr(search.cv)
    assert b'"__module__": "skuq' not in zipfile.ZipFile("model").read("schema.json")
    assert len(clone(loaded).fit(X, y > 0).cv_results_["params"]) == 2


def test_any_changed_byte_is_harmless_or_one_clear_error():
    model = quick(skuq.BaselineClassifier).fit(X, y)
    skuq.save(model, "model")
    content, refused = Path("model").read_bytes(), 0
    # The archive's directory is at the end.
    for place in [
        *range(0, len(content), len(content) // 40),
        *range(len(content) - 150, len(content)),
    ]:
        Path("changed").write_bytes(
            content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
        )
        try:
            assert_array_equal(skuq.load("changed").predict_proba(X), model.predict_proba(X))
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > 40


def test_a_format_1_lowshot_accepts_nothing_and_says_why():
    model, rows = (
        skuq.load(STORED / "models-v1" / "LowShotClassifier.skops"),
        pd.read_csv(STORED / "pets.csv"),
    )
    with pytest.warns(UserWarning, match="Fit it again"):
        assert not skuq.predict_accept(model, rows, 0.5).any()
    assert len(skuq.suggest_labels(model, rows, 2)) == 2


def test_predicting_imports_no_plots_and_no_compiler(run):
    run(f"fit {STORED / 'pets.csv'} --target kind --epochs 1 --out model")
    command = [sys.executable, "-X", "importtime", "-m", "skuq", "predict", "model"]
    done = subprocess.run(
        [*command, STORED / "pets.csv"], capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "skorch" in imported
    assert not imported & {"torch._dynamo", "matplotlib", "transformers"}


def test_a_wide_tables_encoder_is_stored_whole_and_small():
    table = pd.DataFrame(np.random.RandomState(0).randn(5, 500)).add_prefix("é").astype(str)
    skuq.save(encoder := TableEncoder().fit(table), "model")
    loaded = skuq.load("model")
    np.testing.assert_equal(vars(loaded), vars(encoder))
    assert loaded.feature_names_in_.dtype == object
    assert Path("model").stat().st_size < 200 * table.shape[1]
