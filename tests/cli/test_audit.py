"""``skuq audit``, with sheets that are filled in as people fill them in."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image

import skuq
from skuq.io.audit_folder import AuditFolder

STORED = Path(__file__).parents[1] / "stored" / "audit-v1"
AUDIT = "audit batch.csv --out out --error-rate 0.2"


def make_table(n_rows=200, seed=0):
    rng, kind = np.random.default_rng(seed), np.arange(n_rows) % 2
    size = (rng.permutation(n_rows) / n_rows + 3 * kind).round(3)
    names = {"id": [f"=A{seed}{n:03}" for n in range(n_rows)], "size": size}
    return pd.DataFrame(names | {"kind": np.array(["01", "Köln"])[kind]})


@pytest.fixture
def truth():
    (table := make_table()).drop(columns="kind").to_csv("batch.csv", index=False)
    return dict(zip(table["id"], table["kind"], strict=True))


def edit(path, change):
    book = openpyxl.load_workbook(path)
    change(book.worksheets[0])
    book.save(path)


def answer(path, truth, lines=slice(None)):
    def change(sheet):
        for name, label, *_ in list(sheet.iter_rows(min_row=2))[lines]:
            label.value = label.value or truth[name.value]

    edit(path, change)


def finish(run, truth, command=AUDIT):
    while "Results:" not in (output := run(command)):
        for path in Path("out").glob("round-*.xlsx"):
            answer(path, truth)
    return output, pd.read_csv("out/labels.csv", dtype={"label": str})


def test_from_no_labels_to_a_signed_result(run, truth):
    output, labels = finish(run, truth)
    assert labels["label"].tolist() == list(truth.values()) and labels["accept"].mean() > 0.6
    assert (labels["accept"] == (labels["source"] == "model")).all()
    assert f"A person saw {(~labels['accept']).sum()} of the 200 rows" in output
    page, content = Path("out/report.html").read_text("utf-8"), Path("out/labels.csv").read_bytes()
    assert output.splitlines()[-2] in page and "against the person’s answers" in page
    assert hashlib.sha256(content).hexdigest() in page and content.startswith(b"\xef\xbb\xbf")
    assert skuq.load("out/model.skops").predict(make_table(seed=1)).tolist() == [*truth.values()]

    sheet, choices = openpyxl.load_workbook("out/round-2.xlsx").worksheets
    assert [cell.value for cell in sheet[1]] == ["id", "label", "size", "row_key"]
    assert sheet["A2"].data_type == "s" and sheet["B2"].number_format == "@"
    assert [row[0] for row in choices.values] == ["01", "Köln", "?"]
    assert "B2" in sheet.data_validations.dataValidation[0]

    Path("out/report.html").write_text("signed")
    run(AUDIT)
    assert Path("out/report.html").read_text() == "signed"

    def doubt_all(sheet):
        for row in sheet.iter_rows(min_row=2):
            row[1].value = "?" if row[1].row > 2 else "n/a"

    edit(max(Path("out").glob("round-*")), doubt_all)
    assert "'n/a', on row 2 of" in (output := run(AUDIT)) and "rows to label" in output
    assert not Path("out/labels.csv").exists()
    assert Path("out/outdated-1/report.html").read_text() == "signed"


def test_no_row_is_skipped_and_no_draw_is_made_twice(run, truth, monkeypatch):
    run(AUDIT)
    answer("out/round-1.xlsx", truth)
    with monkeypatch.context() as patch:
        patch.setattr(AuditFolder, "add_sheet", lambda *_: open("no/such/place"))  # noqa: PTH123, SIM115
        run(AUDIT, status=1)
    with np.load("out/audit.npz") as record:
        drawn = np.array(list(truth))[record["rounds"] == 2].tolist()
    run(AUDIT)
    assert pd.read_excel("out/round-2.xlsx")["id"].tolist() == drawn

    answer("out/round-2.xlsx", truth, slice(2, None))
    edit("out/round-2.xlsx", lambda sheet: sheet.delete_rows(2))
    Path("out/~$round-2.xlsx").write_text("a lock")
    typed, output = Path("out/round-2.xlsx").read_bytes(), run(AUDIT)
    assert "1 row(s) of out/round-2.xlsx still lack" in output.replace("\\", "/")
    assert pd.read_excel("out/round-3.xlsx")["id"].tolist() == drawn[:1]
    assert Path("out/round-2.xlsx").read_bytes() == typed


def test_answers_are_matched_in_a_sorted_copy_and_conflicts_are_named(run, truth):
    run(AUDIT)
    sheet = pd.read_excel("out/round-1.xlsx").sort_values("size")
    sheet = sheet.assign(label=sheet["id"].map(truth).str.upper() + " ", remark="seen")
    sheet.drop(columns="row_key").to_csv("out/round-1 copy.csv", index=False, sep=";")
    assert "round-2.xlsx" in run(AUDIT)
    answer("out/round-1.xlsx", dict.fromkeys(truth, "other"), slice(1))
    error = run(AUDIT, status=1)
    assert "'other' on row 2 of" in error and "round-1 copy.csv" in error
    sheet.assign(id="x", row_key="y").to_csv("out/round-1 copy.csv", index=False)
    assert "is for no row that was asked about" in run(AUDIT, status=1)


def test_a_folder_refuses_what_is_not_its_audit(run, truth):
    run(AUDIT)
    assert "--seed (0, not 1)" in run(f"{AUDIT} --seed 1", status=1)
    assert "--error-rate (0.2, not 0.05)" in run("audit batch.csv --out out", status=1)
    with FileLock("out/.lock"):
        assert "already running" in run(AUDIT, status=1)
    make_table(seed=1).drop(columns="kind").to_csv("other.csv", index=False)
    assert "differs in its data" in run(AUDIT.replace("batch", "other"), status=1)
    np.savez("out/audit.npz", plain='{"format_version": 2}')
    assert "Upgrade skuq" in run(AUDIT, status=1)
    Path("out/audit.npz").write_bytes(b"PK")
    assert "damaged" in run(AUDIT, status=1)
    Path("out/audit.npz").unlink()
    assert "is in use" in run(AUDIT, status=1)


@pytest.mark.parametrize("labelled", ["", " --labelled old.csv"])
def test_a_model_goes_on_learning_and_known_answers_stand(run, labelled):
    old, batch = make_table(40, seed=1).assign(remark="x"), make_table()
    old.loc[:9, ["size", "kind"]] = [[20 + n / 7, "rare"] for n in range(10)]
    old.to_csv("old.csv", index=False)
    run("fit old.csv --target kind --drop remark --out model")
    batch.assign(kind=batch["kind"].where(batch.index < 4)).to_csv("batch.csv", index=False)
    truth = dict(zip(batch["id"][4:], batch["kind"][4:], strict=True))
    _, labels = finish(run, truth, f"{AUDIT} --model model{labelled}")
    assert (labels["label"] == batch["kind"]).all() and (labels["source"][:4] == "person").all()
    assert 4 + np.log(0.05) / np.log(0.8) <= (~labels["accept"]).sum() < 30
    run("predict out/model.skops old.csv")
    assert ("accept" in pd.read_csv("predictions.csv")) == bool(labelled)
    assert (pd.read_csv("predictions.csv", dtype=str)["label"] == old["kind"]).all()
    assert "differs in its --model" in run(AUDIT + " --target kind", status=1)


def test_an_updated_model_has_a_scorecard_and_starts_the_next_audit(run, truth):
    make_table(40, seed=1).to_csv("old.csv", index=False)
    run("fit old.csv --target kind --out model")
    finish(run, truth, f"{AUDIT} --model model")
    assert "right on 40" in run("predict out/model.skops old.csv")
    audit = skuq.Audit(first := skuq.load("out/model.skops"), (batch := make_table())[["size"]])
    audit.tell(np.arange(20), batch["kind"][:20])
    assert min(first.assess().accuracy, audit.model.assess().accuracy) > 0.97
    assert audit.model.estimator_.earlier.estimator is first.estimator_


def test_photos_are_shown_and_a_copy_is_asked_about_once(run):
    Path("photos").mkdir()
    for number in range(12):
        Image.new("RGB", (16, 16), (20 * (number % 10), 0, 0)).save(f"photos/{number:02}.png")
    command, truth = "audit photos --out out --image-size 8", ["dark"] * 5 + ["red"] * 5
    assert "lies in photos" in run(command.replace(" out", " photos/out"), status=1)
    assert "too few to prove" in run(command)
    assert len(openpyxl.load_workbook("out/round-1.xlsx").worksheets[0]._images) == 10
    _, labels = finish(run, {f"{n:02}.png": label for n, label in enumerate(truth)}, command)
    assert labels["label"].tolist() == truth + truth[:2]


def test_a_folder_of_format_1_goes_on(run):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    assert "5 row(s) of" in run(AUDIT)
    table = pd.read_csv("batch.csv")
    truth = dict(zip(table["id"], np.where(table["size"] > 2, "Köln", "01"), strict=True))
    output, labels = finish(run, truth)
    assert labels["label"].tolist() == list(truth.values())
    assert len(list(Path("out").glob("round-*"))) == 2 and "Of the other" in output


def test_a_sheet_that_contradicts_the_data_is_named(run, truth):
    run(f"{AUDIT} --target kind")
    answer("out/round-1.xlsx", truth)
    name = openpyxl.load_workbook("out/round-1.xlsx").worksheets[0]["A2"].value
    table = make_table().assign(kind=lambda each: np.where(each["id"] == name, "Bonn", ""))
    table.to_csv("batch.csv", index=False)
    said = run(f"{AUDIT} --target kind", status=1)
    assert "row 2 of out/round-1.xlsx" in said and "the data gives that row 'Bonn'" in said
