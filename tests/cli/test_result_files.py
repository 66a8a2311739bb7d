"""What ``skuq predict`` and ``suggest`` write, and what they leave alone."""

import os
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skuq
from skuq.cli import main
from skuq.io import files
from skuq.preprocessing import TableEncoder
from tests.helpers import gaussians, quick


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    X, y = gaussians([100, 100], seed=0, width=2, gap=8)
    table = pd.DataFrame(X.round(4), columns=["a", "b"])
    labels = np.array(["=1+1", "#N/A!"])[y]
    model = make_pipeline(TableEncoder(), quick(skuq.LowShotClassifier)).fit(table, labels)
    skuq.save(model, path := tmp_path_factory.mktemp("fitted") / "model")
    return path, (table + 0.01).round(4).assign(kind=labels)[::10].reset_index(drop=True)


@pytest.fixture
def new(fitted):
    shutil.copy(fitted[0], "model")
    fitted[1].to_csv("new.csv", index=False)
    return fitted[1].copy()


def test_a_bad_cell_or_line_costs_its_own_row(run, new):
    run("predict model new.csv --out clean.csv")
    lines = Path("new.csv").read_text().splitlines()
    lines[2], lines[5], lines[7], lines[9] = "<0.05,1,", "-4,tall,", "-4,1,5,x", "-4,,"
    Path("new.csv").write_text("\n".join(lines))
    printed = run("predict model new.csv")
    assert "line 3: '<0.05'" in printed and "3 row(s)" in printed
    found, clean, bad = pd.read_csv("predictions.csv"), pd.read_csv("clean.csv"), [1, 4, 6, 8]
    assert clean["accept"][bad].any() and not found["accept"][bad].any()
    assert "'a'" in found["why"][1] and "'b'" in found["why"][4] and "cells" in found["why"][6]
    assert found["label"][bad].isna().tolist() == [True, True, True, False]
    pd.testing.assert_frame_equal(found.drop(index=bad), clean.drop(index=bad), check_dtype=False)
    new.assign(a=new["a"].astype(str) + " lb").to_csv("new.csv", index=False)
    assert "new.csv, line 2" in run("predict model new.csv", status=1)


def test_the_format_is_the_names_and_text_stays_text(run, new):
    readers = {
        "tsv": lambda name: pd.read_csv(name, sep="\t").replace("^'", "", regex=True),
        "csv.gz": lambda name: pd.read_csv(name).replace("^'", "", regex=True),
        "xlsx": pd.read_excel,
        "parquet": pd.read_parquet,
        "jsonl": lambda name: pd.read_json(name, lines=True),
    }
    for suffix, read in readers.items():
        for _ in range(2):
            run(f"predict model new.csv --out p.{suffix}")
        assert read(f"p.{suffix}")["label"].tolist() == new["kind"].tolist()
    assert openpyxl.load_workbook("p.xlsx").active["B2"].data_type == "s"
    assert ".xlsx" in run("predict model new.csv --out p.xls", status=1)


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_only_an_untouched_file_is_replaced(run, new, command):
    command = f"{command} model new.csv --out out.csv"
    run(command)
    text = Path("out.csv").read_text()
    for edited in text.replace("'=1+1", "mine", 1), "note," + text, "prediction,low,high\n1,0,2\n":
        Path("out.csv").write_text(edited)
        assert "would overwrite" in run(command, status=1)
        assert Path("out.csv").read_text() == edited
    Path("out.csv").write_text(text)
    run(command)


def test_suggestions_have_no_label_and_no_labelled_copy(run, new):
    copies = new[:4].assign(kind=None)
    pool = new[15:].assign(kind=None)
    pd.concat([new[:15], pool, copies, pool]).to_csv("new.csv", index=False)
    run("suggest model new.csv --n 9")
    assert sorted(pd.read_csv("to-label.csv")["row"]) == [16, 17, 18, 19, 20]


def test_error_rates_reach_the_model_by_class(run, new, monkeypatch):
    def spy(self, X, error_rate, **rates):
        asked.append(error_rate)
        return decide(self, X, **rates)

    asked, decide = [], skuq.LowShotClassifier.predict_decisions
    monkeypatch.setattr(skuq.LowShotClassifier, "predict_decisions", spy)
    expected = 0.1, {"=1+1": 0.01}, {"=1+1": 0.2, "#N/A!": 0.01}
    for rates, each in zip(["0.1", "=1+1=0.01", "0.2 #n/a!=0.01"], expected, strict=True):
        asked.clear()
        run(f"predict model new.csv --error-rate {rates}")
        assert asked and asked == [each] * len(asked)
    for rates, message in ("ill=0.1", "names 'ill', but the classes"), ("0.1 0.2", "one rate"):
        assert message in run(f"predict model new.csv --error-rate {rates}", status=1)


def test_a_post_hoc_model_is_given_its_categories(run, new):
    table = new[["a"]].assign(town=["Ely", "York"] * 10)
    model = skuq.PostHocClassifier(make_pipeline(TableEncoder(), LogisticRegression()))
    skuq.save(model.fit(table, new["kind"]), "model")
    table.to_csv("new.csv", index=False)
    run("predict model new.csv")
    found = pd.read_csv("predictions.csv")["probability"]
    np.testing.assert_allclose(found, model.predict_proba(table).max(axis=1), rtol=1e-5)


def test_a_kill_leaves_a_whole_model_and_the_next_run_tidies_up(new, monkeypatch):
    model, before = skuq.load("model"), Path("model").read_bytes()
    os.link("model", "link")
    with monkeypatch.context() as killed:
        killed.setattr(Path, "unlink", lambda *args, **options: None)
        killed.setattr(os, "fsync", lambda descriptor: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            files.write_atomically(Path("model"), b"half")
    assert Path("model").read_bytes() == before and list(Path().glob(".*.partial"))
    skuq.save(model[0], "model")
    assert Path("link").read_bytes() == before and not list(Path().glob(".*.partial"))


@pytest.mark.parametrize(
    "record",
    [
        {"skuq estimator": "Oracle", "parameters": {}, "fitted": {}},
        {"skuq estimator": "TableEncoder", "parameters": {"magic": 1}, "fitted": {}},
        {"skuq part": "Oracle", "fields": {}},
    ],
)
def test_an_unknown_name_or_field_is_one_line(run, new, record):
    skops.io.dump({"skuq format": 3, "model": record}, "model")
    assert "does not know" in run("predict model new.csv", status=1)


def test_a_second_target_of_classes_is_refused_and_no_bar_goes_to_a_file(run, new, capsys):
    said = run("fit new.csv --target kind --target b --out model", status=1)
    assert "Several targets must all be numbers" in said
    main(["study", "wine", "--methods", "linear", "--spc", "2", "--trials", "1", "--n-jobs", "1"])
    assert capsys.readouterr().err == ""
