"""The commands with only good examples, with scores, with several labels, and with mixed rows."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

import skuq
from skuq.io.gathering import read_with_pool
from skuq.io.reading import ReadOptions
from tests.preprocessing.test_pretrained import dino, processor  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")
RNG = np.random.RandomState(0)
TABLE = pd.DataFrame(RNG.normal(size=(90, 3)).round(3), columns=list("abc"))
MARKS = pd.DataFrame({"bent": TABLE["a"] > 0, "rusty": TABLE["b"] > 0.3}).astype(int)
LISTS = [list(MARKS.columns[row == 1]) for row in MARKS.to_numpy()]


def photos(folder, count, spotted=()):
    Path(folder).mkdir(parents=True)
    for number in range(count):
        pixels = RNG.randint(100, 140, (64, 64, 3)).astype(np.uint8)
        if number in spotted:
            pixels[:16, :16] = 0, 0, 255
        Image.fromarray(pixels).save(f"{folder}/{number:02}.png")
    return [f"{number:02}.png" for number in range(count)]


def test_a_detector_of_rows_flags_the_odd_one_and_says_why(run):
    TABLE.assign(state="fine").to_csv("good.csv", index=False)
    said = run("fit good.csv --task novelty --target state --out model --report good.html")
    assert "a detector on 90 good rows" in said
    new = TABLE[:9].assign(id=range(9), b=[40, *TABLE["b"][1:8], "broken"])
    new.to_csv("new.csv", index=False)
    run("predict model new.csv --report new.html")
    found = pd.read_csv("predictions.csv")
    assert list(found) == ["id", "novel", "why", "novelty"]
    assert found.index[found["novel"]].tolist() == [0, 8] and "'b' is 40" in found["why"][0]
    assert "Of these 8 rows, it flags <strong>1<" in Path("new.html").read_text()
    assert "--error-rate" in run("predict model new.csv --error-rate 0.1", status=1)
    for other, kinds in ("bad", "'bad', 'fine'"), ("", "'fine', 'no label'"):
        TABLE.assign(state=["fine", other] * 45).to_csv("mixed.csv", index=False)
        assert kinds in run("fit mixed.csv --task novelty --target state --out m", status=1)


def test_a_detector_of_photos_outlines_the_defect_in_a_workbook(run, dino):  # noqa: F811
    photos("parts/good", 20), photos("parts/spotted", 3, spotted=[1])
    fit = f"--task novelty --features {dino} --out m --report good.html"
    assert "holds 'good', 'spotted'" in run(f"fit parts {fit}", status=1)
    run(f"fit parts/good {fit}")
    assert Path("good.html").read_text().count("data:image/jpeg") == 8
    run("predict m parts/spotted --out found.xlsx --report new.html")
    found, sheet = pd.read_excel("found.xlsx"), openpyxl.load_workbook("found.xlsx").active
    assert found["novel"][1] and len(sheet._images) == found["novel"].sum()
    picture = next(each for each in sheet._images if each.anchor.to.row == 2)
    red, green, _ = np.moveaxis(np.asarray(Image.open(picture.ref), dtype=int), 2, 0)
    assert (red - green).max() > 60
    assert found["why"][1] in Path("new.html").read_text()


@pytest.fixture
def scored():
    truth = RNG.choice(["cat", "dog", "eel"], 300)
    logits = RNG.normal(size=(300, 3)) + 4 * (truth[:, None] == ["eel", "cat", "dog"])
    table = pd.DataFrame(softmax(logits, axis=1).round(6), columns=["p_eel", "p_cat", "p_dog"])
    return table.assign(id=range(300), text="some words", truth=truth)


def test_scores_find_their_classes_by_name_in_any_order(run, scored):
    scored[:150].to_csv("old.csv", index=False)
    new = scored[150:].rename(columns=lambda name: re.sub("p_(.*)", r"P(\1)", name))
    new.to_csv("new.csv", index=False)
    run("fit old.csv --scores p_eel p_cat p_dog --target truth --out model --report page.html")
    assert "another system's scores" in Path("page.html").read_text()
    assert "no column 'p_eel'" in run("predict model new.csv", status=1)
    run("predict model new.csv --scores P(dog) P(eel) P(cat) --error-rate 0.1")
    found, X = pd.read_csv("predictions.csv"), scored[["p_cat", "p_dog", "p_eel"]].to_numpy()
    model = skuq.PostHocClassifier("precomputed", random_state=0).fit(X[:150], scored.truth[:150])
    np.testing.assert_allclose(found.filter(like="p("), model.predict_proba(X[150:]), atol=1e-3)
    assert found["accept"].mean() > 0.8 and found["id"].tolist() == list(range(150, 300))


def test_an_audit_of_scores_hides_them_from_the_person(run, scored):
    scored.drop(columns="truth").to_csv("batch.csv", index=False)
    audit = "audit batch.csv --scores p_eel p_cat p_dog --error-rate 0.2 --out out"
    while "Results:" not in run(audit):
        sheet = pd.read_excel(path := max(Path("out").glob("round-*")))
        assert list(sheet) == ["id", "label", "text", "row_key"]
        sheet.assign(label=scored["truth"][sheet["id"]].to_numpy()).to_excel(path, index=False)
    found = pd.read_csv("out/labels.csv")
    assert found["accept"].mean() > 0.6 and (found["label"] == scored["truth"]).mean() > 0.95
    run("predict out/model.skops batch.csv")
    assert (pd.read_csv("predictions.csv")["label"] == scored["truth"]).mean() > 0.95


@pytest.mark.parametrize(
    "form",
    [
        {"tags": ["; ".join(each) or "none" for each in LISTS]},
        {"tags": [",".join(each[::-1]) or "[]" for each in LISTS]},
        {"tags": [json.dumps(each) if each else "None" for each in LISTS]},
        {"tags": list(map(str, LISTS))},
        {"tags": LISTS},
        {"tags": [{"choices": each} for each in LISTS]},
        dict(MARKS),
        dict(MARKS.replace({1: "Yes", 0: "no"})),
    ],
)
def test_several_labels_in_any_form(form):
    TABLE.assign(**form).to_json("rows.jsonl", orient="records", lines=True)
    target, *further = form
    rows = read_with_pool("rows.jsonl", ReadOptions(target=target, further_targets=(*further,)))
    assert rows.y_names == ["bent", "rusty"] and rows.y.tolist() == MARKS.to_numpy().tolist()


def test_one_label_in_each_row_is_a_class_and_so_is_a_name_with_a_comma(run):
    kinds = np.where(MARKS["bent"], "bent", "straight")
    ticks = pd.get_dummies(kinds).replace({True: "x", False: ""})
    TABLE.join(ticks).to_csv("rows.csv", index=False)
    assert "90 rows of 2 classes" in run("fit rows.csv --target bent --target straight --out model")
    assert "90 row(s) have 'label' filled in" in run("predict model rows.csv")
    assert (pd.read_csv("predictions.csv")["label"] == kinds).mean() > 0.9
    answers = ["Yes", "Yes, often", "No"] * 30
    TABLE.assign(answer=answers).to_csv("rows.csv", index=False)
    assert read_with_pool("rows.csv", ReadOptions(target="answer")).y.tolist() == answers


def test_the_labelling_loop_with_lists(run):
    typed = np.array([";".join(each) or "none" for each in LISTS])
    TABLE.assign(tags=np.where(TABLE.index < 60, typed, "")).to_csv("rows.csv", index=False)
    run("fit rows.csv --target tags --out model")
    run("suggest model rows.csv --n 10")
    sheet = pd.read_csv("to-label.csv")
    assert sheet["row"].min() > 60 and {"guess", "p(bent)", "p(rusty)"} <= set(sheet)
    sheet.assign(label=typed[sheet["row"] - 1]).to_csv("1.csv", index=False)
    said = run("fit rows.csv --target tags --labels 1.csv --out model --report page.html")
    assert "70 rows of 2 labels, and 20 without" in said
    assert "each of 2 labels" in Path("page.html").read_text()
    said = run("predict model rows.csv --error-rate 0.2 bent=0.15")
    found, rates = pd.read_csv("predictions.csv"), {"bent": 0.15, "rusty": 0.2}
    decided = skuq.load("model").predict_decisions(TABLE, error_rate=rates)
    assert (found.filter(like="accept(") == decided.accept).all(axis=None) and decided.accept.any()
    assert (found["label"] == typed).mean() > 0.85
    n_right = (found["label(rusty)"] == MARKS["rusty"])[:60].sum()
    assert f"For 'rusty', it is right on {n_right} of 60 known" in said
    assert "gives several" in run("audit rows.csv --model model --out out", status=1)


def test_a_photo_and_its_columns_are_one_row(run, dino):  # noqa: F811
    for folder in "old", "new":
        table = pd.DataFrame({"file": photos(folder, 24), "mass": RNG.permutation(24) * 1.5})
        table["label"] = np.where(table["mass"] > 17, "heavy", "light")
        table[::-1].to_csv(f"{folder}/labels.csv", index=False)
    fit = f"--features {dino} --out m --report page.html"
    assert "Read as numbers: 'mass'" in run(f"fit old {fit}")
    assert "data:image/jpeg" in Path("page.html").read_text()
    for data in "new", "new/labels.csv":
        assert "24 row(s) have 'label' filled in" in run(f"predict m {data}")
        found = pd.read_csv("predictions.csv")
        assert found["file"].equals(table["file"]) and (found.label == table.label).mean() > 0.8
    table.drop(columns="label").to_csv("new/labels.csv", index=False)
    run("suggest m new --n 3 --out 1.xlsx")
    sheet = pd.read_excel("1.xlsx").assign(label="heavy")
    assert list(sheet)[:4] == ["file", "label", "picture", "mass"]
    sheet.to_csv("1.csv", index=False)
    assert "on 27 rows" in run(
        f"fit old/labels.csv --target label --unlabelled new --labels 1.csv {fit}"
    )
    Path("new/labels.csv").unlink()
    assert "also needs 'mass' for each image" in run("predict m new", status=1)
    run(f"fit old --drop mass {fit}")
    assert "Wrote 24 predictions" in run("predict m new")


def test_a_table_in_class_folders_adds_its_columns_but_not_the_label():
    files = [f"{kind}/{name}" for kind in "ab" for name in photos(f"pics/{kind}", 3)]
    table = pd.DataFrame({"file": files, "mass": range(6), "is_b": [0, 0, 0, 1, 1, 1]})
    table.to_csv("pics/about.csv", index=False)
    rows = read_with_pool("pics", ReadOptions(as_paths=True, with_columns=True))
    assert rows.beside.to_dict("list") == {"mass": list("012345")}
    table[["file"]].to_csv("pics/about.csv", index=False)
    table[["file", "is_b"]].to_csv("pics/train.txt", index=False, header=False)
    rows = read_with_pool("pics", ReadOptions(as_paths=True, with_columns=True))
    assert rows.y.tolist() == list("aaabbb") and rows.beside.empty
