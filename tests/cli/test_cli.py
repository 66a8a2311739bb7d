"""The commands, run in this process."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits, make_blobs

import skuq
from skuq._utils.seeds import draw_seed
from skuq.model_selection.subsampler import draw_rows
from skuq.model_selection.trial import estimator_seed
from skuq.study import folder
from skuq.study import run as runner
from tests.helpers import results, stripes

STORED = Path(__file__).parents[1] / "stored"
SMALL = "--epochs 3 --n-jobs 1 --out out"
WINE = f"study wine --methods baseline duq --spc 2 --trials 2 {SMALL}"


@pytest.fixture
def fits(monkeypatch):
    """Record the trials that run."""
    seen, original = [], runner.run_trial
    monkeypatch.setattr(runner, "run_trial", lambda *args: seen.append(args) or original(*args))
    return seen


def test_the_default_study(run):
    printed = run(f"study --spc 2 --trials 1 {SMALL}")
    table = pd.read_csv("out/results.csv")
    aucs = [
        f"auc_{p}_{m}"
        for p in ("test_ood", "train_ood", "train_test")
        for m in ("entropy", "max_prob")
    ]
    assert list(table) == [
        *("method", "samples_per_class", "trial", "accuracy", "entropy", "max_prob"),
        *("train_ece", "test_ece", "nll", "brier", *aucs, "auc_test_ood", "fit_time"),
    ]
    assert (
        " ".join(table["method"])
        == "baseline dropout dropconnect ensemble duq flipout gradient lowshot linear forest"
    )
    assert f"{table['accuracy'][7]:.3f}" in printed
    page = Path("out/report.html").read_text()
    assert (
        page.index("<h2>Use ")
        < page.index("How good is it")
        < page.index("no forecast")
        < page.index("The best method")
        < page.index("data:image/png")
        < page.index("skuq study --spc")
    )
    assert "http" not in page.replace(page.partition("base64,")[2].partition('"')[0], "")


def test_a_folder_grows_without_repeating_work(run, fits):
    run(WINE)
    more = "--methods ensemble duq baseline --spc 3 2 --trials 3"
    run(f"{WINE} {more}")
    assert len(fits) == 18
    run(f"{WINE} {more} --out fresh")
    pd.testing.assert_frame_equal(results(), results("fresh"))
    assert not results().filter(like="ood").size


def test_other_data_or_settings_are_refused(run):
    run(WINE)
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    changes = {
        "seed": "--seed 1",
        "epochs": "--epochs 4",
        "data": "--ood-classes 2",
        "threads": "--threads 2",
    }
    for name, change in changes.items():
        assert f"other {name}" in run(f"{WINE} {change}", status=1)
    assert "holds no study" in run(f"{WINE} --out .", status=1)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


def test_a_failing_trial_is_recorded_and_tried_again(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(skuq.DUQClassifier, "fit", lambda *args: 1 / 0)
        assert "2 trial(s) failed" in run(WINE, status=1)
    assert results()["method"].tolist() == ["baseline"] * 2
    assert "ZeroDivisionError" in Path("out/report.html").read_text()
    run(WINE)
    assert len(results()) == 4 and "ZeroDivisionError" not in Path("out/report.html").read_text()


@pytest.mark.parametrize("n_writes", [0, 1, 4])
def test_a_full_disk_loses_nothing(run, monkeypatch, n_writes):
    allowed = iter(range(n_writes))

    def fsync(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in run(WINE, status=1)
    run(WINE)
    run(f"{WINE} --out fresh")
    pd.testing.assert_frame_equal(results(), results("fresh"))


@pytest.mark.parametrize("version", range(1, folder.FORMAT_VERSION + 1))
def test_stored_folders_of_every_format_version(run, fits, version):
    shutil.copytree(STORED / f"study-v{version}", "out")
    expected = results()
    Path("out/results.csv").unlink()
    run("report out")
    pd.testing.assert_frame_equal(results(), expected)
    shutil.copy(STORED / "pets.csv", ".")
    run(f"study pets.csv --target kind --methods baseline lowshot --spc 2 --trials 2 {SMALL}")
    is_redone, former = version < folder.FORMAT_VERSION, f"lowshot-0.{version}"
    assert len(fits) == (3 if is_redone else 2)
    old = results().query(
        f"method == {former!r}" if is_redone else "method == 'lowshot' and trial == 0"
    )
    assert old["nll"].tolist() == expected.query("method == 'lowshot'")["nll"].tolist()
    assert len(results()) == (5 if is_redone else 4)
    run("report out")
    assert (former in Path("out/report.html").read_text()) == is_redone
    manifest = json.loads(Path("out/study.json").read_text())
    Path("out/study.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "Upgrade skuq" in run("report out", status=1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("study nothing.csv", "is no file or folder"),
        ("study pets.csv", "--target"),
        ("study wine --spc 49", "class 2 has only 48"),
        ("study wine --ood-classes 7", "no class '7'"),
        ("study wine --ood-classes 0 1", "at least 2 classes"),
        ("study wine --ood digits", "shape (64,)"),
        ("study wine --protocol paper", "need images"),
        ("study wine --trials 1000000", "limit"),
        ("study wine --device cuda:99", "CUDA"),
        ("report .", "holds no study"),
        ("predict pets.csv pets.csv", "not a skuq model"),
        ("fit pets.csv --target kind --out pets.csv", "overwrite"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(run, command, message):
    shutil.copy(STORED / "pets.csv", ".")
    assert message in run(command, status=1)
    assert list(Path().iterdir()) == [Path("pets.csv")]


def test_two_classes_with_hostile_names(run):
    names = {"cat": "=1+1", "dog": "<b>dog</b>"}
    table = pd.read_csv(STORED / "pets.csv").replace(names).rename(columns={"town": "<i>town"})
    table.to_csv("pets.csv", index=False)
    printed = run(f"study pets.csv --target kind --methods baseline --trials 2 {SMALL}")
    assert "'id' looks like an identifier" in printed
    assert set(results()["samples_per_class"]) == {1, 5}
    pcc = results().query("samples_per_class == 5")["pcc"].mean()
    assert f"about {100 * pcc:.0f} of 100 new cases" in printed
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;dog" in page and "<b>" not in page and "<i>" not in page

    run("fit pets.csv --target kind --out model")
    table.iloc[:, ::-1].drop(columns="kind").to_csv("new.csv", sep=";", decimal=",", index=False)
    run("predict model new.csv")
    found, model = pd.read_csv("predictions.csv"), skuq.load("model")
    assert list(found)[:6] == ["id", "label", "probability", "uncertainty", "label_set", "novel"]
    assert list(found)[6:9] == ["accept", "why", "novelty"]
    assert found["label"].tolist() == [name.replace("=", "'=") for name in model.predict(table)]
    assert not found["label_set"].str.startswith("=").any()
    np.testing.assert_allclose(found["novelty"], skuq.predict_uncertainty(model, table), rtol=1e-4)


def test_folders_of_images(run):
    for name, seed in ("train", 0), ("test", 1):
        for index, (image, label) in enumerate(zip(*stripes(3, seed=seed), strict=True)):
            path = Path(f"{name}-pics", ["Across", "Down"][label], f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
    run(
        "study train-pics --test test-pics --ood test-pics/Down "
        f"--methods baseline --trials 1 --features none {SMALL}"
    )
    assert results()["samples_per_class"].tolist() == [1, 3]
    assert results()["accuracy"][1] == 1
    run("fit train-pics --method baseline --epochs 5 --features none --out model")
    run("predict model test-pics")
    found = pd.read_csv("predictions.csv")
    assert found["file"].str.partition("/")[0].tolist() == found["label"].tolist()


def test_help_does_not_import_torch():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skuq", "study", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--ood-classes" in printed.stdout
    assert "skuq.cli" in printed.stderr and "torch" not in printed.stderr


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run(f"{WINE} --scheduler tcp://127.0.0.1:1", status=1)


def test_paper_figures_are_drawn_from_the_published_tables(run):
    tables = Path(__file__).parents[2] / "docs" / "results"
    run(f"paper 1 2 3 4 5 6 7 --tables {os.path.relpath(tables)} --out figures")
    for number in range(1, 8):
        assert np.asarray(Image.open(f"figures/figure{number}.png")).std() > 10


def write_subjects():
    """Each subject's rows are nearly equal, and its label is random: only a leak can learn it."""
    rng = np.random.RandomState(0)
    values = rng.normal(size=(40, 3)).repeat(3, axis=0) + rng.normal(0, 0.01, (120, 3))
    table = pd.DataFrame(values, columns=list("abc"))
    table["ward"], table["kind"] = np.arange(120) // 3, np.repeat(["ill", "well"], 60)
    table.to_csv("subjects.csv", index=False)


def test_group_keeps_subjects_together_in_a_study(run):
    write_subjects()
    # A forest remembers its rows, so it knows a subject that it has seen.
    study = f"study subjects.csv --target kind --methods forest --spc 40 --trials 4 {SMALL}"
    run(f"{study} --group ward")
    run(f"{study} --drop ward --out leaky")
    assert results()["accuracy"].mean() < 0.7 < 0.85 < results("leaky")["accuracy"].mean()
    assert "other data" in run(f"{study} --drop ward", status=1)
    assert "not a table" in run("study wine --group ward", status=1)


def test_fit_takes_groups_and_a_class_prior(run):
    write_subjects()
    fit = "fit subjects.csv --target kind --epochs 3 --out model --group Ward --class-prior"
    run(f"{fit} ILL=0.1")
    model = skuq.load("model")
    assert model.n_features_in_ == 3
    assert model.class_prior_.tolist() == pytest.approx([0.1, 0.9])
    assert np.ptp(model.folds_.reshape(-1, 3), axis=1).max() == 0
    run("predict model subjects.csv")
    assert "names 'sick'" in run(f"{fit} sick=0.1", status=1)
    assert "use lowshot" in run(f"{fit} ill=0.1 --method duq", status=1)


def test_fit_says_what_it_read_and_output_rows_match_the_files(run):
    table = pd.read_csv(STORED / "pets.csv").drop(columns="id").replace({"dog": "dog | wolf"})
    table.to_excel("pets.xlsx", index=False)
    printed = run("fit pets.xlsx --target kind --epochs 3 --out model")
    assert "Classes: cat (12), dog | wolf (12)" in printed
    assert "Read as numbers: 'weight', 'age'" in printed and "categories: 'town'" in printed
    Path("new.csv").write_text("weight,age,town\n4,3,Ely\n,,\n30,5,York\n\n4,3,Ely\n,,\n")
    run("predict model new.csv --confidence-level 0.999")
    found = pd.read_csv("predictions.csv")
    assert found["row"].tolist() == [1, 2, 3, 5]
    assert found["label"].isna().tolist() == [False, True, False, False]
    assert found["label_set"][0] == 'cat | "dog | wolf"'


def test_a_file_without_a_header_is_matched_by_place(run):
    table = pd.read_csv(STORED / "pets.csv")[["kind", "weight", "age"]]
    table.to_csv("all.data", header=False, index=False)
    table.drop(columns="kind").to_csv("new.data", header=False, index=False)
    run("fit all.data --no-header --target 1 --epochs 3 --out model")
    found = []
    for name in "all", "new":
        run(f"predict model {name}.data --no-header")
        found.append(pd.read_csv("predictions.csv")["p(cat)"].tolist())
    assert found[0] == found[1] and len(found[0]) == 24


def test_out_replaces_only_its_own_kind_and_keeps_mode_and_links(run):
    shutil.copy(STORED / "pets.csv", ".")
    fit, predict = "fit pets.csv --target kind --epochs 1 --out", "predict model pets.csv --out"
    run(f"{fit} model")
    run(f"{predict} found.csv")
    shutil.copy("pets.csv", "labels.csv")
    pd.read_csv("found.csv").assign(checked="yes").to_csv("reviewed.csv", index=False)
    np.savez("arrays.npz", X=[1])
    Path("arrays.npz").rename("arrays")
    for command, other in (fit, "found.csv"), (predict, "reviewed.csv"):
        for name in other, "labels.csv", "arrays":
            before = Path(name).read_bytes()
            assert "would overwrite" in run(f"{command} {name}", status=1)
            assert Path(name).read_bytes() == before
    for command, name in (
        (fit, "model"),
        (f"{predict.replace('--out', '--confidence-level 0.99 --out')}", "found.csv"),
    ):
        Path(name).chmod(0o600)
        Path("link").unlink(missing_ok=True)
        Path("link").symlink_to(name)
        before = Path(name).read_bytes()
        run(f"{command} link" + " --seed 1" * (name == "model"))
        assert Path("link").is_symlink() and Path(name).read_bytes() != before
        assert Path(name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "[]",
        lambda text: text.replace('"accuracy": 0', '"accuracy": 7'),
    ],
)
def test_a_damaged_trial_runs_again(run, fits, damage):
    run(WINE)
    expected, path = results(), Path("out/trials/duq-2-1.json")
    path.write_text(damage(path.read_text()))
    assert "duq-2-1.json is damaged" in run("report out")
    run(WINE)
    assert len(fits) == 5
    pd.testing.assert_frame_equal(results(), expected)


def test_a_study_goes_on_while_a_spreadsheet_holds_its_table(run, monkeypatch):
    replace = Path.replace

    def as_on_windows(self, target):
        if target.name == "results.csv":
            raise PermissionError(errno.EACCES, "The file is in use")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert "results.csv is locked" in run(WINE)
    assert Path("out/report.html").exists()
    run("report out")
    assert len(results()) == 4


def test_a_read_only_folder_gets_its_report_elsewhere(run, monkeypatch, tmp_path):
    run(WINE)
    folder_path, before, os_open = Path("out").resolve(), sorted(Path("out").iterdir()), os.open

    def read_only(path, flags, *more, **options):
        if Path(path).resolve().is_relative_to(folder_path) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
        return os_open(path, flags, *more, **options)

    monkeypatch.setattr(os, "open", read_only)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = Path(run("report out").split()[-1]).resolve()
    assert not report.is_relative_to(folder_path) and "duq" in report.read_text()
    assert sorted(Path("out").iterdir()) == before


def test_from_a_file_to_decisions(run):
    X, y = make_blobs(400, centers=2, cluster_std=2, random_state=3)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.array(["ill", "well"])[y])
    table.loc[7, "kind"] = "ill" if y[7] else "well"
    table[:100].to_csv("train.csv", index=False)
    table[100:].to_csv("new.csv", index=False)
    printed = run("fit train.csv --target kind --epochs 5 --out model")
    model = skuq.load("model")
    assert f"right {skuq.assess(model).accuracy:.0%} of the time" in printed
    assert "second look: line 9" in printed

    run("predict model new.csv --error-rate 0.1")
    accepted = pd.read_csv("predictions.csv")["accept"]
    assert accepted.mean() > 0.5
    assert accepted.tolist() == skuq.predict_accept(model, table[100:], 0.1).tolist()
    assert "at least 1609 labelled rows" in run("predict model new.csv --error-rate 0.001")

    run("suggest model new.csv --n 4")
    assert (pd.read_csv("to-label.csv")["row"] - 1).tolist() == skuq.suggest_labels(
        model, table[100:], 4
    ).tolist()


def test_the_report_shows_what_the_decisions_did(run):
    run(f"study digits --ood-classes 8 9 --methods lowshot --spc 10 --trials 1 {SMALL}")
    X, y = load_digits(return_X_y=True)
    key, unseen = (10, 0, draw_seed(0)), X[y >= 8]
    X, y = X[y < 8], y[y < 8]
    train = draw_rows(y, *key)
    model = skuq.LowShotClassifier(max_epochs=3, random_state=estimator_seed(*key)).fit(
        X[train], y[train]
    )
    X, y = np.delete(X, train, axis=0), np.delete(y, train)
    page = Path("out/report.html").read_text()
    assert f"let {model.predict_accept(X).mean():.0%} of the rows through" in page
    assert f"true label {model.predict_set(X)[np.arange(len(y)), y].mean():.0%} of the time" in page
    assert f"flagged {model.predict_novel(unseen).mean():.0%} of the unfamiliar" in page
    assert f"<td>3</td><td>{np.mean(model.predict(X[y == 3]) == 3):.0%}</td>" in page
