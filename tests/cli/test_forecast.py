"""The commands act on what they know, and take only a person's answers for labels."""

import numpy as np
import pandas as pd
import pytest

from skuq import Note
from skuq.io.gathering import read_with_pool
from skuq.io.reading import ReadOptions
from tests.helpers import gaussians

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")


def table(n_rows, seed):
    X, y = gaussians([n_rows // 2] * 2, seed, gap=5)
    rows = pd.DataFrame(X.round(3), columns=[*"abcd"]).assign(kind=np.array(["cat", "dog"])[y])
    return rows.sample(frac=1, random_state=seed)


@pytest.fixture
def predict(run):
    table(200, 0).to_csv("rows.csv", index=False)
    run("fit rows.csv --target kind --out model.skops")

    def predicted(rows):
        rows.drop(columns="kind").to_csv("new.csv", index=False)
        return run("predict model.skops new.csv --out p.csv"), pd.read_csv("p.csv")

    return predicted


def test_a_shift_that_can_matter_holds_back_every_row(predict):
    rows = table(600, 1)
    said, found = predict(rows.assign(a=rows["a"] + 1))
    assert not found["accept"].any() and found["why"].notna().all()
    assert "0 can go through unseen" in said and "skuq audit can release them" in said


def test_a_shift_in_a_column_that_says_nothing_does_not(predict):
    rows = table(600, 1)
    said, found = predict(rows.assign(d=rows["d"] + 0.7))
    assert "unlike the training rows, in column 'd'" in said and found["accept"].mean() > 0.7


def test_predictions_are_no_labels(predict):
    predict(table(40, 1))
    with pytest.raises(ValueError, match="holds skuq's own predictions"):
        read_with_pool("new.csv", ReadOptions(), (), ["p.csv"])
    with pytest.raises(ValueError, match="holds skuq's own predictions"):
        read_with_pool("p.csv", ReadOptions(target="label"), (), ())
    pd.read_csv("p.csv").assign(checked=["cat", "dog", *[""] * 38]).to_csv("p.csv", index=False)
    rows = read_with_pool("new.csv", ReadOptions(target="checked"), (), ["p.csv"])
    assert rows.is_labelled.sum() == 2


def test_a_file_to_label_is_not_taken_for_predictions(run):
    table(60, 0).rename(columns={"d": "source"}).to_csv("rows.csv", index=False)
    table(60, 1).drop(columns="kind").rename(columns={"d": "source"}).to_csv("new.csv", index=False)
    run("fit rows.csv --target kind --out model.skops")
    run("suggest model.skops new.csv --n 2 --out next.csv")
    pd.read_csv("next.csv").assign(label=["cat", "dog"]).to_csv("next.csv", index=False)
    assert read_with_pool("new.csv", ReadOptions(), (), ["next.csv"]).is_labelled.sum() == 2


def test_no_word_is_taken_for_an_empty_label_in_silence():
    table(40, 0).assign(kind=["EU", "AS", "NA", ""] * 10).to_csv("rows.csv", index=False)
    with pytest.warns(Note, match=r"10 label\(s\) in rows.csv are 'NA'"):
        read_with_pool("rows.csv", ReadOptions(target="kind"), (), ())
