"""The labelling loop, from no label to a model, with files alone."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances

import skuq
from skuq.active.picks import covering_picks
from skuq.io.gathering import read_with_pool
from skuq.io.reading import ReadOptions
from skuq.preprocessing import TableEncoder
from tests.helpers import stripes

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")
FIT = "--epochs 1 --out model"


@pytest.fixture
def truth():
    """Write rows.csv, which has no labels; return each row's class."""
    X, y = make_blobs([40, 30, 20], 2, cluster_std=0.5, random_state=1)
    table = pd.DataFrame(X.round(2), columns=["a", "b"])
    table["town"] = np.random.RandomState(0).choice(["Ély", "-York"], len(y))
    table.to_csv("rows.csv", index=False)
    return np.array(["cat", "dog", "none"])[y]


def answered(truth, file="to-label.csv"):
    table = pd.read_csv(file)
    assert table["label"].isna().all()
    return table.assign(label=truth[table["row"] - 1])


def labels_of(*files, source="rows.csv", unlabelled=(), **options):
    rows = read_with_pool(source, ReadOptions(**options), unlabelled, files)
    return {int(row): rows.y[row] for row in np.flatnonzero(rows.is_labelled)}


def by_position(table):
    return dict(zip(table["row"] - 1, table["label"], strict=True))


def test_covering_picks_are_those_of_a_plain_greedy_search():
    X = np.random.RandomState(0).normal(size=(60, 3))
    squares = euclidean_distances(X, squared=True)
    cost, expected = np.full(len(X), squares.mean()), []
    for _ in range(8):
        expected.append(np.minimum(squares, cost).sum(axis=1).argmin())
        cost = np.minimum(cost, squares[expected[-1]])
    assert covering_picks(X, 8).tolist() == expected


@pytest.mark.parametrize(
    "model", [skuq.LowShotClassifier(), skuq.PostHocClassifier(LogisticRegression())]
)
def test_an_unfitted_estimator_covers_every_cluster_and_stays_unfitted(model):
    centres = 20 * np.eye(5)
    X, y = make_blobs([200, 100, 30, 10, 10], 5, centers=centres, random_state=0)
    before = dict(vars(model))
    assert set(y[model.suggest_labels(X, 10)]) == {0, 1, 2, 3, 4}
    assert sorted(model.suggest_labels(X[:3].repeat(4, axis=0), 9)) == [0, 4, 8]
    assert vars(model) == before


def test_two_rounds_from_no_label_to_a_model(run, truth):
    run("suggest rows.csv --n 9 --out 1.csv")
    first = answered(truth, "1.csv")
    assert list(first) == ["row", "label", "a", "b", "town", "row_key"]
    assert first["a"].tolist() == pd.read_csv("rows.csv")["a"][first["row"] - 1].tolist()
    first.to_csv("1.csv", index=False)
    printed = run(f"fit rows.csv --labels 1.csv {FIT}")
    assert "on 9 rows of 3 classes, and 81 without a label" in printed
    assert "would overwrite" in run("suggest model rows.csv --out 1.csv", status=1)
    run("suggest model --n 6 rows.csv --out 2.csv")
    second = answered(truth, "2.csv")
    assert not {*first["row"]} & {*second["row"]}
    second.assign(label=[*second["label"][:5], "?"]).to_csv("2.csv", index=False)
    assert "on 14 rows" in run(f"fit rows.csv --labels 1.csv 2.csv --cost DOG=3 {FIT}")
    model = skuq.load("model")
    assert model.n_unlabelled_ == 76 and model.costs == {"dog": 3}
    assert model.score(pd.read_csv("rows.csv"), truth) > 0.95
    assert "76 row(s) have no label and are left out" in run(
        f"fit rows.csv --labels 1.csv 2.csv --method baseline {FIT}"
    )
    run("suggest rows.csv --labels 1.csv 2.csv --n 90")
    assert len(pd.read_csv("to-label.csv")) == 75


def test_answers_find_their_rows_whatever_a_spreadsheet_did(run, truth):
    run("suggest rows.csv --n 9")
    table = answered(truth)
    expected = by_position(table)
    forms = {
        "sorted": table.sort_values("b").iloc[:, ::-1],
        "rounded": table.round(0),
        "bare": table[["label", "row_key"]],
        "by cells": table.drop(columns=["row", "row_key"]),
        "by number": table[["row", "label"]],
        "keys left behind": table.assign(row_key=np.roll(table["row_key"], 1)),
        "shouted": table.assign(notes="x").rename(columns=str.upper),
    }
    for name, form in forms.items():
        form.to_csv("answers.csv", index=False, sep=";", decimal=",")
        assert labels_of("answers.csv") == expected, name
    table.to_csv("answers.csv", index=False, encoding="cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        labels_of("answers.csv")
    with pd.ExcelWriter("answers.xlsx", engine="openpyxl") as book:
        table.to_excel(book, index=False)
        book.sheets["Sheet1"].row_dimensions[3].hidden = True
        book.sheets["Sheet1"].column_dimensions["F"].hidden = True
    assert labels_of("answers.xlsx") == expected
    # The data has since been sorted, and saved with decimal commas.
    pd.read_csv("rows.csv")[::-1].to_csv("rows.csv", index=False, sep=";", decimal=",")
    forms["bare"].to_csv("answers.csv", index=False)
    assert labels_of("answers.csv") == {89 - row: label for row, label in expected.items()}


def test_answers_that_clash_or_have_no_row_are_named(run, truth):
    run("suggest rows.csv --n 4")
    table = answered(truth)
    table.to_csv("1.csv", index=False)
    table.assign(label="cow")[2:].to_csv("2.csv", index=False)
    said = run(f"fit rows.csv --labels 1.csv 2.csv {FIT}", status=1)
    assert "line 2 of 2.csv is 'cow', but line 4 of 1.csv" in said
    table[["label"]].assign(row_key="k1").to_csv("2.csv", index=False)
    assert "line 2 of 2.csv is for no row" in run(f"fit rows.csv --labels 2.csv {FIT}", status=1)
    assert "No row of rows.csv has" in run(f"fit rows.csv --labels to-label.csv {FIT}", status=1)
    rows = pd.read_csv("rows.csv")
    rows["kind"] = np.where(rows.index.isin(table["row"] - 1), None, truth)
    rows.to_csv("rows.csv", index=False)
    assert "pass --target kind" in run(f"fit rows.csv --labels 1.csv {FIT}", status=1)
    assert "pass --target kind" in run(f"fit rows.csv --target knd --labels 1.csv {FIT}", status=1)
    assert labels_of("1.csv", target="kind") == dict(enumerate(truth))


def test_numbers_from_other_files_keep_their_values(run):
    doses = np.random.RandomState(0).uniform(1, 9, 40).round(2)
    pd.DataFrame({"dose": doses, "yield": doses * 2})[:10].to_csv("done.csv", index=False)
    pd.DataFrame({"dose": doses[10:]}).to_csv("planned.csv", index=False)
    run("suggest planned.csv --n 3")
    table = pd.read_csv("to-label.csv").eval("label = dose * 2")
    table.to_csv("answers.csv", index=False, sep=";", decimal=",")
    for further, n_rows in ((), 13), (["planned.csv"], 40):
        rows = read_with_pool("done.csv", ReadOptions(target="yield"), further, ["answers.csv"])
        X, known = TableEncoder().fit_transform(rows.X)[:, 0], rows.is_labelled
        assert (len(X), known.sum()) == (n_rows, 13)
        np.testing.assert_allclose(rows.y[known], 2 * X[known])
    Path("answers.csv").write_text("dose;label\n1,234;2,468\n")
    with pytest.raises(ValueError, match=r"line 2 of answers\.csv.*could be 1234 or 1\.234"):
        labels_of("answers.csv", source="done.csv", target="yield")


def test_whole_results_are_not_taken_for_classes(run, truth):
    run("suggest rows.csv --n 6")
    pd.read_csv("to-label.csv").assign(label=[34, 56, 71, 12, 90, 41]).to_csv("1.csv", index=False)
    assert "--task regression" in run(f"fit rows.csv --labels 1.csv {FIT}", status=1)


def test_the_pool_is_empty_targets_and_unlabelled_files(run, truth):
    table = pd.read_csv("rows.csv").assign(kind=np.where(np.arange(90) % 2, truth, "NA"))
    table[:60].to_csv("some.csv", index=False)
    table[60:].assign(a=["<0.5", *table["a"][61:]]).iloc[:, ::-1].to_excel("b.xlsx", index=False)
    table[60:].drop(columns="b").to_csv("narrow.csv", index=False)
    fit = f"fit some.csv --target kind {FIT} --unlabelled"
    printed = run(f"{fit} b.xlsx")
    assert "on 30 rows of 3 classes, and 59 without" in printed
    assert "2 of b.xlsx: '<0.5'" in printed and "are not used" in printed
    assert "narrow.csv has no column 'b'" in run(f"{fit} narrow.csv", status=1)


def test_an_array_may_hold_a_pool_or_no_labels(run):
    X, y = make_blobs(40, centers=2, random_state=3)
    np.savez("some.npz", X=X[:20], y=np.where(np.arange(20) < 12, y[:20], np.nan))
    np.savez("bare.npz", X=X[20:])
    assert "on 12 rows of 2 classes, and 28" in run(f"fit some.npz --unlabelled bare.npz {FIT}")
    assert "on 12 rows of 2 classes:" in run(f"fit some.npz --method baseline {FIT}")
    run("suggest bare.npz --n 6")
    table = answered(y[20:].astype(str))
    table.to_csv("1.csv", index=False)
    assert labels_of("1.csv", source="bare.npz") == by_position(table)


def test_a_pool_hides_no_counter_and_is_no_class():
    rng = np.random.RandomState(0)
    y = np.array(["a"] * 20 + ["b"] * 20 + [None] * 200)
    table = pd.DataFrame({"x": rng.normal(size=240), "lot": rng.permutation(240) * 3 + 500})
    table.loc[:39, "lot"] = np.arange(40) * 2
    with pytest.raises(ValueError, match="'lot' may only count"):
        TableEncoder().fit(table, y)
    # Labelled rows come first, but their classes are in no order.
    y[:40] = rng.permutation(y[:40])
    table = table.drop(columns="lot").assign(age=np.arange(240) + 20)
    assert "age" in TableEncoder().fit(table, y).kinds_


def test_photos_have_thumbnails_and_keep_their_labels_when_moved(run):
    images, y = stripes(8)
    for number, image in enumerate(images):
        Path(f"pics/day{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pics/day{number % 2}/{number:02}.png")
    run("suggest pics --features none --n 4 --out round.xlsx")
    book = openpyxl.load_workbook("round.xlsx")
    sheet, expected = book.active, {}
    assert [cell.value for cell in sheet[1]] == ["file", "label", "picture", "row_key"]
    for picture in sheet._images:
        file, label, *_ = sheet[picture.anchor.to.row + 1]
        number = int(Path(file.value).stem)
        shown = np.asarray(Image.open(picture.ref).convert("L").resize((8, 8)), dtype=float)
        assert np.abs(shown - images).mean(axis=(1, 2)).argmin() == number
        label.value = expected[number] = ["across", "down"][y[number]]
        assert sheet.row_dimensions[file.row].height * 4 / 3 > picture.height
    book.save("round.xlsx")
    assert "on 4 rows of 2 classes, and 12" in run(
        f"fit pics --features none --labels round.xlsx {FIT}"
    )
    shutil.move("pics/day1", "more")
    options = ReadOptions(as_paths=True)
    rows = read_with_pool("pics", options, ["more"], ["round.xlsx"])
    rows = rows.only(rows.is_labelled)
    assert dict(zip((int(path.stem) for path in rows.paths), rows.y, strict=True)) == expected

    shutil.move("more", "pics/down")
    shutil.copytree("pics/down", "pics/Unlabelled")
    shutil.copy("pics/down/01.png", "pics")
    rows = read_with_pool("pics", replace(options, as_paths=False))
    assert (len(rows.X), rows.is_labelled.sum()) == (25, 16)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("suggest rows.csv --goal max", "needs a MODEL"),
        ("suggest model rows.csv --drop a", "leave out --drop"),
        ("fit wine --out m --cost 7=2", "names '7'"),
        ("fit wine --out m --cost 1=2 --method duq", "takes no --cost"),
        ("fit wine --out m --epochs 1 --describe 1=red", "--describe needs"),
        ("fit rows.csv --out m --labels nothing.csv", "--labels nothing.csv"),
        ("fit rows.csv --out m --target a --target town", "must all be numbers"),
    ],
)
def test_a_mistake_is_named(run, truth, command, message):
    assert message in run(command, status=1)
    assert not Path("m").exists()
