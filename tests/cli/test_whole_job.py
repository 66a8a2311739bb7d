"""The worked examples' commands, and what ``skuq predict`` says besides its labels."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import skuq
from skuq.cli.parser import make_parser
from skuq.io.gathering import read_with_pool
from skuq.io.pictures import load_images
from skuq.io.reading import ReadOptions

DOCS = Path(__file__).parents[2] / "docs"


def commands(page, section=None):
    text = (DOCS / f"{page}.rst").read_text()
    if section:
        text = re.split(r"\n---+\n", text.partition(f"{section}\n")[2].lstrip("-"))[0]
    return re.findall(r"\$ skuq (.*)", text.replace("\\\n", ""))


def follow(run, section, answer):
    """Run an example. ``answer`` fills in each file of rows to label."""
    for command in commands("worked_examples", section):
        printed = run(command + " --epochs 1" * command.startswith("fit"))
        if command.startswith("suggest"):
            answer(pd.read_csv(file := command.split()[-1])).to_csv(file, index=False)
    return printed


@pytest.mark.parametrize("page", ["worked_examples", "quickstart", "study"])
def test_the_manuals_commands_exist(page):
    assert commands(page)
    for command in commands(page):
        make_parser().parse_args(shlex.split(command, comments=True))


def patients(n_rows, share_ill, seed):
    rng = np.random.RandomState(seed)
    is_ill = rng.uniform(size=n_rows) < share_ill
    table = pd.DataFrame({"patient_id": np.arange(n_rows), "age": rng.randint(50, 90, n_rows)})
    table["marker"] = (rng.normal(10, 1, n_rows) + 4 * is_ill).round(2)
    table["creatinine"] = rng.uniform(0.5, 2, n_rows).round(2)
    table["ward"] = rng.choice(["east", "west"], n_rows)
    return table, np.where(is_ill, "ill", "well")


def test_the_clinical_example(run):
    table, truth = patients(500, 0.1, seed=0)
    table.assign(diagnosis=pd.Series(truth[:400])).to_csv("patients.csv", index=False)
    monday, found = patients(200, 0.4, seed=1)
    monday.loc[0, "creatinine"] = 88
    monday.to_csv("monday.csv", index=False)
    printed = follow(
        run,
        "A clinical table with a rare class",
        lambda rows: rows.assign(label=truth[rows["patient_id"]]),
    )
    model, table = skuq.load("clinic.skops"), pd.read_csv("monday-found.csv")
    assert model.n_unlabelled_ == 80 and "marker" in Path("clinic.html").read_text()
    assert table["accept"].any() and table["why"].isna().equals(table["accept"])
    assert "'creatinine' is 88" in table["why"][0] and table["novelty"].idxmax() == 0
    np.testing.assert_allclose(table["uncertainty"], 1 - table["probability"], atol=2e-6)
    low, high = map(int, re.search(r"  ill: about \d+ \((\d+) to (\d+)\)", printed).groups())
    assert low <= np.sum(found == "ill") <= high < low + 40 and "as a whole" not in printed

    monday["creatinine"] += 0.5
    # The rows that are handed over may be nearly all of a ward that the model does not know.
    monday.loc[:5, "ward"] = "north"
    monday.to_csv("monday.csv", index=False)
    assert re.search("as a whole.*'creatinine'", run("predict clinic.skops monday.csv"))
    Path("mine.html").write_text("<p>Mine</p>")
    fit = "fit patients.csv --target diagnosis --out clinic.skops --report"
    assert "--report mine.html would overwrite" in run(f"{fit} mine.html", status=1)


def test_the_lab_example(run):
    def measure(runs):
        gain = 90 - (runs["celsius"] - 45) ** 2 / 10 + 5 * (runs["catalyst"] == "nickel")
        return runs.assign(**{"label(yield)": gain, "label(impurity)": runs["dose"] * 1.5})

    rng = np.random.RandomState(0)
    runs = pd.DataFrame({"celsius": rng.uniform(20, 60, 150), "dose": rng.uniform(1, 5, 150)})
    runs = runs.round(1).assign(catalyst=rng.choice(["nickel", "copper"], 150))
    runs.to_csv("candidates.csv", index=False)
    follow(run, "Lab experiments", measure)
    truth, second = measure(runs), pd.read_csv("runs2.csv")
    assert second["label(yield)"].mean() > truth["label(yield)"].mean()
    assert second["label(impurity)"].mean() < truth["label(impurity)"].mean()
    found = pd.read_csv("expected.csv")
    for name in "yield", "impurity":
        values = truth[f"label({name})"]
        assert np.abs(found[f"prediction({name})"] - values).mean() < values.std() / 2
        assert values.between(found[f"low({name})"], found[f"high({name})"]).mean() > 0.8
    assert "names 'mass'" in run("suggest lab.skops candidates.csv --goal mass=max", status=1)


def test_minus_one_among_words_is_asked_about():
    pd.DataFrame({"a": range(9, 0, -3), "kind": ["cat", -1, "dog"]}).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match="mixes -1 with text"):
        read_with_pool("t.csv", ReadOptions(target="kind"))
    assert "-1" in read_with_pool("t.csv", ReadOptions(target="kind", task="classification")).y


def test_pixels_keep_all_16_bits_of_their_colour():
    pixels = np.random.RandomState(0).randint(0, 2**12, (8, 8, 3))
    (path := Path("deep.ppm")).write_bytes(b"P6 8 8 65535\n" + pixels.astype(">u2").tobytes())
    np.testing.assert_allclose(load_images([path], None, None)[0] * 257, pixels, atol=0.01)
    older = load_images([path], None, None, top_8_bits=True)[0]
    np.testing.assert_array_equal(older, Image.open(path))
