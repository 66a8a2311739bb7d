"""A target is read as classes or as numbers, and is asked about where it could be either."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from skuq._utils.notes import Note
from skuq.io.reading import Columns, ReadOptions
from skuq.io.sources import read_further, read_training
from skuq.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")
AMOUNTS = 1000.25 + 17.5 * np.arange(30)


def read(values, name="outcome", x=None, sep=",", **options):
    x = np.arange(len(values)) % 7 if x is None else x
    pd.DataFrame({"x": x, name: values}).to_csv("table.csv", index=False, sep=sep)
    return read_training("table.csv", ReadOptions(target=name, **options))


@pytest.mark.parametrize(
    "write",
    [
        str,
        "{:,}".format,
        "${:,.2f}".format,
        "{} kg".format,
        lambda value: str(value).replace(".", ","),
        lambda value: f"{value:,}".translate(str.maketrans(".,", ",.")),
    ],
)
def test_a_measurement_is_regression_however_it_is_written(write):
    with pytest.warns(Note, match="task is regression"):
        rows = read([*map(write, AMOUNTS.tolist()), "n/a", ""])
    assert rows.task == "regression" and rows.y.dtype == np.float64
    assert rows.y.tolist() == AMOUNTS.tolist() and len(rows.X) == 30


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("outcome", [0, 1, 2]),
        ("outcome", [2.5, 4]),
        ("outcome", [1.0, 2.0, 3.0, 5.0, 6.0, 7.0]),
        ("outcome", list(range(40))),
        ("outcome", [0, 1, 2, "other"]),
        ("outcome", ["1st", "2nd", "3rd"]),
        ("digit", [7, 8, 9]),
        ("numeral", list(range(10))),
        ("cultivar", [1, 2, 3]),
        ("faultType", [1, 2, 3, 4, 5]),
        ("label", list(range(100, 400, 10))),
    ],
)
def test_class_codes_are_classes(name, values):
    rows = read(values * 4, name)
    assert rows.task == "classification" and len(set(rows.y)) == len(values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("outcome", [3, 4, 5, 6, 7, 8] * 5),
        ("outcome", [0.5, 1, 1.5, 2] * 8),
        ("outcome", list(range(30))),
        ("outcome", [f"{n},200" for n in range(1, 30)]),
        ("outcome", ["1 mg", "2 mg", "3 mg"] * 9),
        ("outcome", [1, 2, 3, 4, 5] * 6),
        ("rating", [1, 2, 3] * 6),
        ("pain", list(range(1, 8)) * 4),
        ("children", [0] * 14 + [1] * 8 + [2] * 5 + [3, 3, 4]),
        ("label", list(range(100, 400, 10))),
    ],
)
def test_a_target_that_could_be_either_is_asked_about(name, values):
    with pytest.raises(ValueError, match="--task classification or --task regression"):
        read(values, name)
    assert len(set(read(values, name, task="classification").y)) == len(set(values))
    assert len(set(read(values, name, task="regression", decimal=".").y)) == len(set(values))


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["broken"], "is not a number"),
        (["<0.5"] * 40 + ["<0.4", "<0.3", ">9000"], "is a limit"),
        (["-inf"], "is not a finite number"),
        (["3 lb"], "is not in 'kg'"),
    ],
)
def test_text_in_a_numeric_target_names_its_line(task, cells, problem):
    amounts = [f"{each} kg" if "kg" in problem else each for each in AMOUNTS]
    with pytest.raises(ValueError, match=f"line 32: '{cells[0]}' in column 'outcome' {problem}"):
        read([*amounts, *cells], task=task)


def test_the_target_and_the_features_share_a_decimal_mark():
    rows = read(["1.500", "2.250", "3"], x=["0,5", "1,25", "2"], sep="\t", task="regression")
    assert rows.y.tolist() == [1500, 2250, 3]
    options = ReadOptions(target="outcome").following(rows)
    Path("test.tsv").write_text("x\toutcome\n1\t4.500\n")
    assert read_further("test.tsv", options, Columns(["x"], ["x"]), True).y.tolist() == [4500]
    rows = read(["0,5", "1,25", "2"], x=["1.500", "2.250", "3"], sep="\t", task="regression")
    assert TableEncoder(decimal=rows.decimal).fit_transform(rows.X).ravel().tolist() == [
        1500,
        2250,
        3,
    ]


def test_arrays():
    np.savez("data.npz", X=np.ones((30, 2)), y=AMOUNTS.astype(np.float32))
    rows = read_training("data.npz", ReadOptions())
    assert rows.y.dtype == np.float64 and rows.y.tolist() == AMOUNTS.tolist()
    np.savez("data.npz", X=np.ones((31, 2)), y=[*AMOUNTS, np.inf])
    with pytest.raises(ValueError, match="row 30: 'inf'"):
        read_training("data.npz", ReadOptions(task="regression"))
    with pytest.raises(ValueError, match="digits holds classes"):
        read_training("digits", ReadOptions(task="regression"))


@pytest.fixture
def pictures():
    Path("pics").mkdir()
    for number in range(6):
        Image.new("L", (4, 4), number).save(f"pics/im{number}.png")


def test_images_with_numbers_in_a_table(pictures):
    lines = [f"im{number}.png;{number},5 cm" for number in range(6)]
    Path("pics/sizes.csv").write_text("\n".join(["file;size", *reversed(lines)]))
    rows = read_training("pics", ReadOptions())
    assert_allclose(rows.y, rows.X[:, 0, 0] + 0.5)
    Path("pics/sizes.csv").write_text("\n".join(["file;size", *lines[1:], "im0.png;tall"]))
    with pytest.raises(ValueError, match=r"line 7 of pics.sizes\.csv: 'tall' in column 'size'"):
        read_training("pics", ReadOptions())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,label\nim3.png,a\nim4.png,b,c\nim5.png,a\n", "line 3: 3 cells"),
        ("file,breed,owner\nim3.png,a,b\n", "--target"),
        ("im3.png,a\nim4.png,b\n", "--no-header"),
        ("file,label\nim3.png,Köln\nim4.png,b\n", "--encoding"),
    ],
)
def test_a_fault_in_one_of_two_label_tables_is_raised(pictures, content, message):
    Path("pics/first.csv").write_text("file,label\nim0.png,a\nim1.png,b\n")
    Path("pics/README.txt").write_text("Photos, by me\nSee im0.png, im1.png, and so on\nThe end\n")
    Path("pics/train_list.txt").write_text("im0.png\nim1.png\n")
    assert read_training("pics", ReadOptions()).y.tolist() == ["a", "b"]
    Path("pics/second.csv").write_bytes(content.encode("cp1252"))
    with pytest.raises(ValueError, match=message):
        read_training("pics", ReadOptions())
