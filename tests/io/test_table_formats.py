"""Workbooks are read as a person sees them, and other formats as the same table."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from skuq._utils.notes import Note
from skuq.io import table_files
from skuq.io.reading import ReadOptions
from skuq.io.sources import read_training
from tests.io.test_tables import CLEAN, read

pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")
PETS = pd.DataFrame(
    {"size": [1.5, 1200.25, None, -3], "town": ["Ely", "Ely", "York", None], "kind": list("aabb")}
)


def assert_pets(rows):
    np.testing.assert_array_equal(rows.X["size"], PETS["size"])
    assert rows.X["town"].tolist() == ["ely", "ely", "york", ""]
    assert list(rows.X) == ["size", "town"] and rows.y.tolist() == list("aabb")


@pytest.mark.parametrize(
    "name", ["csv.gz", "CSV.BZ2", "tsv.xz", "csv.zip", "jsonl", "ndjson.gz", "parquet"]
)
def test_other_formats(name):
    path = f"pets.{name}"
    if "json" in name:
        PETS.to_json(path, orient="records", lines=True)
    elif name == "parquet":
        PETS.to_parquet("pets", partition_cols=["kind"])
        Path(path := "pets", "_SUCCESS").touch()
    else:
        PETS.to_csv(path, sep="\t" if "tsv" in name else ",", index=False)
    assert_pets(read(None, path))


def test_damaged_and_vast_contents_name_the_cause(monkeypatch):
    with pytest.raises(ValueError, match=r"pets\.jsonl, line 3"):
        read('{"x": 1, "kind": "a"}\n\n{"x": 2, "kind"\n', "pets.jsonl")
    with pytest.raises(ValueError, match=r"Cannot read pets\.csv\.gz"):
        read(gzip.compress(CLEAN.encode())[:-9], "pets.csv.gz")
    Path("parts").mkdir()
    PETS[["size", "kind"]].to_parquet("parts/1.parquet")
    PETS.to_parquet("parts/2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet has columns"):
        read(None, "parts")
    monkeypatch.setattr(table_files, "MOST_TABLE_BYTES", 1000)
    with pytest.raises(ValueError, match=r"unpacked.*limit"):
        read(gzip.compress(CLEAN.encode() * 50), "pets.csv.gz")


def sheet_of(*above):
    sheet = openpyxl.Workbook().active
    for row in [*above, list(PETS), *PETS.to_numpy(object, na_value=None).tolist()]:
        sheet.append(row)
    return sheet


def saved(sheet):
    sheet.parent.save("book.xlsx")
    return read(None, "book.xlsx")


def test_a_merged_cell_fills_its_range_unless_it_is_a_heading():
    sheet = sheet_of(["My pets"], ["About them", None, "kind"])
    sheet["A8"] = "Counted in May"
    for cells in "A1:C1", "A2:B2", "C2:C3", "B4:B5", "C4:C5", "C6:C7", "A8:C8":
        sheet.merge_cells(cells)
    assert_pets(saved(sheet))
    sheet = sheet_of()
    sheet.merge_cells("A2:B2")
    assert saved(sheet).X["town"][0] == "1.5"


def test_what_is_hidden_is_left_out_with_a_note():
    sheet = sheet_of()
    sheet.append([9, "Ely", "b"])
    sheet["D1"], sheet["D2"] = "helper", 1
    sheet.row_dimensions[6].hidden = True
    sheet.column_dimensions.group("C", "D", hidden=True)
    old = sheet.parent.create_sheet("old", 0)
    old.append(["size", "kind"])
    old.sheet_state = "hidden"
    with pytest.warns(Note) as notes:
        assert_pets(saved(sheet))
    said = " ".join(str(each.message) for each in notes)
    assert "not 'old'" in said and "1 hidden or filtered" in said and "'helper'" in said


def test_a_formula_without_its_result_is_named():
    sheet = sheet_of()
    sheet["A3"] = "=A2*2"
    with pytest.raises(ValueError, match=r"book\.xlsx: cell A3 .* formula"):
        saved(sheet)


def test_a_second_header_is_left_out_and_a_rare_first_row_is_not():
    rows = "".join(f"{n / 7},{'xy'[n % 2]},{'ab'[n // 6]}\n" for n in range(12))
    for second in ",Response,Response", "cm,name,label":
        with pytest.warns(Note, match="goes on to line 2"):
            assert set(read(f"size,town,kind\n{second}\n{rows}").y) == {"a", "b"}
    for first in "1.5,z,c", ",x,c", ",,c":
        assert set(read(f"size,town,kind\n{first}\n{rows}").y) == {"a", "b", "c"}


def test_semicolons_saved_again_with_commas_and_a_near_name():
    content = "size;town;kind (main),\n1,5;Ely;a\n2;York;b,\n"
    assert read(content, target="kind (main)").X["size"].tolist() == [1.5, 2]
    with pytest.raises(ValueError, match=r"nearest name is 'kind \(main\)'"):
        read(content, target="kind main")


def test_a_very_long_text_is_one_cell():
    text = " ".join(["lorem, ipsum"] * 15_000)
    assert read(f'text,kind\n"{text}",a\nfour more short words,b\n').X["text"][0] == text


def test_comments_settings_and_formats_above_a_table_are_not_its_header():
    rows = [["A", f"2020-01-{n + 1:02}", n * 1.5, "xy"[n % 2]] for n in range(14)]
    table = [["site", "day", "flow", "kind"], ["5s", "10d", "8s", "1s"], *rows]
    comments = '# "Peaks\n#  kind   The kind of peak, if known\n' * 150
    Path("peaks.txt").write_text(comments + "".join("\t".join(map(str, r)) + "\n" for r in table))
    book, settings = openpyxl.Workbook(), [[f"Setting {n}", "kind"] for n in range(60)]
    for sheet, below in (book.active, [list("abcd"), *rows]), (book.create_sheet(), table):
        for row in *settings, [], *below:
            sheet.append(row)
    book.save("peaks.xlsx")
    for file in "peaks.txt", "peaks.xlsx":
        read = read_training(file, ReadOptions(target="kind"))
        assert read.y.tolist() == ["x", "y"] * 7 and list(read.X) == ["site", "day", "flow"]
    Path("hash.csv").write_text("# made by hand\n#,kind\n#1,x\n2,y\n")
    assert read_training("hash.csv", ReadOptions(target="kind")).y.tolist() == ["x", "y"]
