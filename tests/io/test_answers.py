"""Files of answers as they come back from people and their spreadsheet programs."""

import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from pyarrow import parquet

from skuq._utils.names import one_slip_apart
from skuq.io.gathering import read_with_pool
from skuq.io.reading import ReadOptions
from tests.helpers import stripes

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")
RNG = np.random.RandomState(0)
DATA = pd.DataFrame(
    {
        "tube": [f"T{n}" for n in range(30)],
        "mass": RNG.normal(50, 9, 30).round(3),
        "range": RNG.choice(["1-2", "3-4"], 30),
        "dose": RNG.uniform(1, 9, 30).round(1),
        "seen": pd.date_range("2024-01-02 10:30:15", periods=30, freq="D").astype(str),
    }
)


@pytest.fixture(params=["with identifiers", "without"])
def data(request):
    return DATA if request.param == "with identifiers" else DATA.drop(columns="tube")


def sheet_for(data, run):
    data.to_csv("data.csv", index=False)
    run("suggest data.csv --n 6")
    return pd.read_csv("to-label.csv").assign(label=["sound", "flawed"] * 3)


def learned(sheet, source="data.csv", **options):
    """Return the number of rows, and the label of each labelled mass."""
    sheet.to_csv("answers.csv", index=False)
    rows = read_with_pool(source, ReadOptions(**options), (), ["answers.csv"])
    known = rows.only(rows.is_labelled)
    return len(rows.X), dict(zip(known.X["mass"].astype(float), known.y, strict=True))


def typed(sheet):
    return dict(zip(sheet["mass"], sheet["label"], strict=True))


def test_a_case_typed_over_a_copied_line_is_a_new_row(run, data):
    sheet = sheet_for(data, run)
    sheet = pd.concat([sheet, sheet[:2].assign(tube=["N1", "N2"], mass=[1.5, 2.5])])[list(sheet)]
    assert learned(sheet) == (32, typed(sheet))


def test_a_corrected_cell_counts_also_after_an_earlier_file(run, data):
    sheet = sheet_for(data, run)
    sheet.loc[[1, 4], "mass"] += 100
    assert learned(sheet) == (30, typed(sheet))
    sheet[:3].to_csv("1.csv", index=False)
    sheet[1:].to_csv("2.csv", index=False)
    rows = read_with_pool("data.csv", ReadOptions(), (), ["1.csv", "2.csv"])
    assert (len(rows.X), (rows.X["mass"].astype(float) > 100).sum()) == (30, 2)


def test_what_a_spreadsheet_writes_anew_is_no_correction(run, data):
    sheet = sheet_for(data, run)
    dates = pd.to_datetime(sheet["seen"])
    for form in "%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M":
        saved = sheet.assign(seen=dates.dt.strftime(form), mass=sheet["mass"].round(1))
        assert learned(saved.assign(range="02-Jan")) == (30, typed(sheet))
    serial = (dates - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    sheet.assign(seen=serial).to_csv("serial.csv", index=False)
    assert (
        read_with_pool("data.csv", ReadOptions(), (), ["serial.csv"])
        .X["seen"]
        .equals(read_with_pool("data.csv", ReadOptions(), (), ["answers.csv"]).X["seen"])
    )
    # With a further column, no key fits any longer.
    data.assign(seen=pd.to_datetime(data["seen"]), more=1).to_excel("data.xlsx", index=False)
    saved = sheet.assign(seen=dates.dt.strftime("%d/%m/%Y %H:%M"))
    assert learned(saved, "data.xlsx") == (30, typed(sheet))


def test_a_line_with_only_a_name_labels_that_row_or_is_refused(run, data):
    sheet = sheet_for(data, run)
    row = data.index[~data["mass"].isin(sheet["mass"])][0]
    name, known = ("tube", f"T{row}") if "tube" in data else ("row", row + 1)
    added = pd.concat([sheet, pd.DataFrame({name: [known], "label": "sound"})])
    assert learned(added) == (30, typed(sheet) | {data["mass"][row]: "sound"})
    with pytest.raises(ValueError, match=r"line 8 of answers\.csv is for no row"):
        learned(added.replace({name: {known: 999}}))


def test_the_later_change_holds_and_a_conflict_is_named(run):
    sheet = sheet_for(DATA, run)
    DATA.assign(mass=DATA["mass"] + 100).to_csv("later.csv", index=False)
    assert learned(sheet, "later.csv") == (30, typed(sheet.assign(mass=sheet["mass"] + 100)))
    conflict = r"Under 'mass', line \d of answers\.csv has .* for the same tube"
    with pytest.raises(ValueError, match=conflict):
        learned(sheet.assign(mass=sheet["mass"] + 7), "later.csv")
    with pytest.raises(ValueError, match=conflict):
        learned(pd.concat([sheet, sheet[:1].assign(mass=1.5)]))
    # Another batch, whose tubes have the same names.
    DATA[::-1].assign(tube=DATA["tube"].to_numpy()).to_csv("other.csv", index=False)
    with pytest.raises(ValueError, match=conflict):
        learned(sheet, "other.csv")


def test_long_identifiers_stay_apart(run):
    data = DATA.assign(tube=pd.array([2**62 + n for n in range(29)] + [None], "Int64"))
    data.rename(columns={"tube": "id"}).to_parquet("data.parquet")
    bare = parquet.read_table("data.parquet").replace_schema_metadata()
    parquet.write_table(bare, "bare.parquet")
    answers = pd.DataFrame({"id": [2**62 + 3, 2**62 + 4], "label": ["a", "b"]})
    for file in "data.parquet", "bare.parquet":
        assert learned(answers, file) == (30, dict(zip(DATA["mass"][3:5], "ab", strict=True)))
        run(f"suggest {file} --n 30")
        names = pd.read_csv("to-label.csv", dtype=str)["id"].dropna()
        assert set(names) == set(map(str, data["tube"].dropna()))


@pytest.mark.parametrize(
    "labels",
    [["sound"] * 4 + ["suond"] * 2, ["01", "01", "1", "02", "02", "02"], ["10%", "0.1", "5%"] * 2],
)
def test_two_spellings_of_a_label_are_asked_about(run, labels):
    sheet = sheet_for(DATA, run).assign(label=labels)
    with pytest.raises(ValueError, match=r"of answers\.csv may mean .*--task classification"):
        learned(sheet)
    assert learned(sheet, task="classification") == (30, typed(sheet))


def test_grades_and_opposites_are_no_slips():
    for pair in "grade a/grade b", "stage ii/stage iii", "t1/t2", "male/female", "良品/不良品":
        assert not one_slip_apart(*pair.split("/")), pair
    for pair in "ill/il", "benign/bening", "no defect/nodefect", "rust/rusy":
        assert one_slip_apart(*pair.split("/")), pair


def test_label_cells_are_text_and_offer_the_known_labels(run):
    DATA.assign(kind=["01", "1.10", "10%"] * 2 + [""] * 24).to_csv("data.csv", index=False)
    run("fit data.csv --target kind --task classification --out model")
    for command, known in {
        "data.csv --drop kind": [],
        "data.csv --target kind": ["01", "1.10", "10%"],
        "model data.csv": ["01", "1.10", "10%"],
    }.items():
        run(f"suggest {command} --n 3 --out 1.xlsx")
        sheet, *lists = openpyxl.load_workbook("1.xlsx")
        column = next(each for each in sheet.columns if each[0].value == "label")
        assert {cell.number_format for cell in column[1:]} == {"@"}
        assert [value for each in lists for (value,) in each.values] == known


def test_formats_far_below_a_table_and_the_mark_of_an_open_workbook_are_passed_over(run):
    sheet = sheet_for(DATA, run)
    with pd.ExcelWriter("1.xlsx", engine="openpyxl") as book:
        sheet.to_excel(book, index=False)
        book.sheets["Sheet1"].row_dimensions[2**20].height = 12.8
        book.sheets["Sheet1"]["XFD900000"].number_format = "@"
    with ZipFile("1.xlsx") as archive:
        assert re.search(b'<row r="1048576"', archive.read("xl/worksheets/sheet1.xml"))
    Path("~$1.xlsx").write_bytes(b"\x05someone")
    assert "on 6 rows" in run("fit data.csv --labels 1.xlsx ~$1.xlsx --drop seen --out model")


def test_images_are_found_by_name_first(run):
    Path("pics").mkdir()
    for number, image in enumerate(stripes(3)[0]):
        Image.fromarray(image).save(f"pics/part {number}.png")
    Path("pics/~$labels.xlsx").write_bytes(b"\x05someone")

    def labels(sheet):
        sheet.to_csv("answers.csv", index=False)
        rows = read_with_pool("pics", ReadOptions(as_paths=True), (), ["answers.csv"])
        return {file: label for file, label in zip(rows.files, rows.y, strict=True) if label}

    run("suggest pics --features none --n 6")
    sheet = pd.read_csv("to-label.csv").sort_values("file")[:2].assign(label=["a", "b"])
    expected = {"part 0.png": "a", "part 1.png": "b"}
    copied = pd.concat([sheet, sheet[:1].assign(file="part 5.png", label="b")])
    assert labels(copied) == expected | {"part 5.png": "b"}
    with pytest.raises(ValueError, match="is for no row"):
        labels(copied.replace("part 5.png", "part 9.png"))
    with pytest.raises(ValueError, match=r"part 5\.png is not the image that line 2"):
        labels(sheet.replace("part 0.png", "part 5.png"))
    uploads = [f"/data/upload/1/0a1b2c3{n}-part_{n}.png" for n in (0, 1)]
    assert labels(pd.DataFrame({"id": [1, 2], "image": uploads, "label": ["a", "b"]})) == expected
