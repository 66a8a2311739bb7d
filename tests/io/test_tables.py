"""Tables as users save them give the clean file's result, or a message that names the cause."""

import io
from datetime import date
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from skuq._utils.notes import Note
from skuq.io.reading import MOST_CELLS, MOST_TABLE_BYTES, Columns, ReadOptions
from skuq.io.sources import read_further, read_training
from skuq.preprocessing import TableEncoder
from skuq.study.methods import settled_table

pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")
CLEAN = "size,town,kind\n1.5,Ely,cat\n1200.25,York,dog\n,Ely,cat\n-3,,dog\n2,York,cat\n"


def read(content, name="table.csv", encoder=None, **options):
    """Return the rows as training reads them, with the encoder that settled how."""
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    rows = read_training(name, ReadOptions(**{"target": "kind"} | options))
    rows.encoder = TableEncoder(**{"decimal": rows.decimal} | (encoder or {})).fit(rows.X, rows.y)
    rows.X = settled_table(rows.encoder, rows.X)
    return rows


def read_more(content, encoder):
    Path("other.txt").write_text(content)
    like = Columns(list(encoder.kinds_), encoder.feature_names_in_)
    return settled_table(encoder, read_further("other.txt", ReadOptions(), like, labelled=False).X)


def with_column(name, values):
    table = pd.DataFrame(
        {name: values, "x": np.sin(np.arange(len(values))), "kind": list("ab") * 10}
    )
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"$1,200.25"').replace("-3", "−3"),
        CLEAN.replace("1.5", '"1,5"').replace("1200.25", '"1200,25"'),
        CLEAN.replace("-3", "3-").replace("1200", "１２00").replace("2,York,cat", "2,York,cat."),  # noqa: RUF001
        "sep=,\nkind\nMy pets, 2024,,\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " ,\u00a0").replace("\n", ",\n"),
        CLEAN.replace("kind", "KIND").replace("2,York,cat", "2,YORK.,Cat"),
        CLEAN.replace("\n,Ely", "\nN/A,Ely") + "size,town,kind\n9,Ely,\n",
    ],
)
def test_variants_read_as_the_clean_file(content):
    rows = read(content)
    assert rows.y.tolist() == ["cat", "dog", "cat", "dog", "cat"]
    np.testing.assert_array_equal(rows.X["size"], [1.5, 1200.25, np.nan, -3, 2])
    assert rows.X["town"].tolist() == ["ely", "york", "ely", "", "york"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("size,kind\n", "no rows"),
        (
            CLEAN.replace("kind", "sort"),
            "no column 'kind'; its first row holds 'size', 'town', 'sort'",
        ),
        (CLEAN.replace("town", "Size"), "more than one column named 'size'"),
        (CLEAN.replace("1.5", "1,5"), "line 2: 4 cells"),
        ("size,kind\n1,5,cat\n2,25,dog\n", "line 2: 3 cells"),
        (CLEAN + "Exported today\n", "line 7: 1 cells"),
        (CLEAN.replace("York,dog", '"York,dog'), "quote left open"),
        (CLEAN.replace("-3", "3 kg"), "line 5: '3 kg' in column 'size' is not a number"),
        (CLEAN.replace("-3", "1e999"), "line 5: '1e999' .* not a number"),
        (CLEAN.replace("-3", '"3,5"'), "line 5: '3,5' .* not a number"),
        ("x;kind\n1,234;a\n5;b\n", "line 2: '1,234' .* could be 1234 or 1.234"),
        (CLEAN.replace("Ely", "Köln").encode("cp1252"), "--encoding"),
        (CLEAN.replace("dog", "cat"), "at least 2 classes"),
        ("x,kind\n" + "".join(f"1,{n % 3}.5\n" for n in range(30)), "classes or measurements"),
    ],
)
def test_ambiguous_or_broken_files_name_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous():
    assert read("x;kind\n1,234;a\n5;b\n", encoder={"decimal": ","}).X["x"].tolist() == [1.234, 5]
    assert (
        read(CLEAN.replace("Ely", "Köln").encode("utf-16"), encoding="utf-16").X["town"][0]
        == "köln"
    )
    rows = read(CLEAN, encoder={"categorical": ["Size"], "drop": ["town"]})
    assert rows.encoder.kinds_ == {"size": "category"}
    measured = "x,kind\n" + "".join(f"1,{n * 3}\n" for n in range(30))
    with pytest.raises(ValueError, match="--task"):
        read(measured)
    assert len(set(read(measured, task="classification").y)) == 30


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patientID", [1, 1, 2, 2] * 5),
        ("", range(20)),
        ("tube", np.arange(1, 21)),
        ("order", [f"PX/{n}" if n % 3 == 0 else n * 991 for n in range(20)]),
        ("barcode", np.random.RandomState(0).randint(10**7, 10**8, 20)),
        ("specimen", [f"S-{n}" for n in range(20)]),
    ],
)
def test_an_identifier_is_left_out_with_a_note(name, values):
    with pytest.warns(Note, match="identifier"):
        assert list(read(with_column(name, values)).X) == ["x"]
    kept = read(with_column(name, values), encoder={"keep": [name or "Unnamed: 0"]})
    assert len(kept.X.columns) == 2


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("acid", np.random.RandomState(0).choice(900, 20, replace=False), "number"),
        ("price", np.arange(20) ** 2 * 7, "number"),
        ("age", np.random.RandomState(0).permutation(27)[:20] + 20, "number"),
        ("NO", np.linspace(0.1, 7, 20), "number"),
        ("doors", ["2", "3", "4", "5more"] * 5, "category"),
        ("seen", [f"{n + 1} Mar 2021" for n in range(20)], "date"),
        ("query", [f"我的第{n}张银行卡还没有寄到" for n in range(20)], "text"),
        ("width", np.linspace(0.1, 7, 20), "number"),
        ("remark", [f"seen {n} times near the gate" for n in range(20)], "text"),
    ],
)
def test_real_features_stay(name, values, kind):
    assert read(with_column(name, values)).encoder.kinds_[name] == kind


def test_further_files_are_matched_by_name():
    encoder = read(CLEAN).encoder
    found = read_more("ID\tTOWN \textra\tsize\nq1\t7\tz\t2,5\n", encoder)
    assert found.to_dict("list") == {"size": [2.5], "town": ["7"]}
    with pytest.raises(ValueError, match="no column 'size'"):
        read_more("town\tweight\nEly\t2\n", encoder)


def test_what_training_settled_is_not_guessed_again():
    encoder = read("x\tday\tkind\n1.234,5\t25/03/2021\ta\n2.500\t01/04/2021\tb\n").encoder
    found = read_more("x\tday\n2.500\t02/01/1970\n", encoder)
    assert found.to_numpy().tolist() == [[2500, 1]]


def test_ambiguous_dates_and_mixed_units_are_refused():
    dates = with_column("day", ["01/02/2024", "03/04/2024"] * 10)
    with pytest.raises(ValueError, match=r"line 2: '01/02/2024' .*dates='day-first'"):
        read(dates)
    for order in "day-first", "month-first":
        days = read(dates, encoder={"dates": order}).X["day"]
        assert days[1] - days[0] == 62
        assert days[0] == 19723 + (31 if order == "day-first" else 1)
    weights = [f"{60 + n} kg" for n in range(20)]
    assert read(with_column("weight", weights)).X["weight"].tolist() == list(range(60, 80))
    with pytest.raises(ValueError, match=r"line 21: '150 lb' .* not in 'kg'"):
        read(with_column("weight", [*weights[:19], "150 lb"]))


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NaN", "NULL", "?", "None", "#N/A", "-"])
def test_missing_in_any_spelling_is_missing(spelling):
    label = "" if spelling in ("None", "-") else spelling
    rows = read(f"x,town,kind\n1.5,Ely,cat\n{spelling},{spelling},dog\n3,Ely,{label}\n")
    assert rows.y.tolist() == ["cat", "dog"]
    assert np.isnan(rows.X["x"][1])
    # Written as the other towns are, "None" may be an answer.
    assert rows.X["town"][1] == ("none" if spelling == "None" else "")


@pytest.mark.parametrize("word", ["None", "Missing", "-"])
def test_a_word_that_may_be_a_class_is_asked_about(word):
    with pytest.raises(ValueError, match=f"The label '{word}' in .* could be a class"):
        read(f"x,kind\n1.5,mild\n2,severe\n3,{word}\n")
    assert read(f"x,kind\n1.5,0\n2,1\n3,{word}\n").y.tolist() == ["0", "1"]


@pytest.mark.parametrize(
    "labels", [["none", "soft"], ["None", "Mild"], ["-", "+"], ["007", "8"], ["AA", "Aa", "aa"]]
)
def test_labels_that_are_classes(labels):
    assert read("x,kind\n" + "".join(f"1.5,{each}\n" for each in labels)).y.tolist() == labels


def test_letter_case_is_merged_with_a_note_unless_it_is_the_point():
    assert set(read(with_column("gene", ["AA", "Aa", "aa", "Aa"] * 5)).X["gene"]) == {
        "AA",
        "Aa",
        "aa",
    }
    with pytest.warns(Note, match="'Ely', 'ELY' are one value"):
        assert (
            read(with_column("town", ["Ely", "ELY", "York", "York"] * 5)).X["town"].nunique() == 2
        )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (",x,spam\n0,0.5,ham\n1,1.5,spam\n2,2.5,spam\n", {"target": "spam"}),
        ('"x","spam"\n"1",0.5,"ham"\n"2",1.5,"spam"\n"3",2.5,"spam"\n', {"target": "spam"}),
        ('"x" "spam"\n"1" 0.5 "ham"\n"2" 1.5 "spam"\n"3" 2.5 "spam"\n', {"target": "spam"}),
        ("0.5,ham\n1.5,spam\n2.5,spam\n", {"target": None, "no_header": True}),
        ("ham;0,5\nspam;1,5\nspam;2,5\n", {"target": "1", "no_header": True}),
    ],
)
def test_no_row_is_lost_to_the_header(content, options):
    rows = read(content, **options)
    assert rows.y.tolist() == ["ham", "spam", "spam"]
    assert rows.X.to_numpy().tolist() == [[0.5], [1.5], [2.5]]


def test_a_file_without_a_header_is_told_the_way_out():
    for target in "kind", "spam":
        with pytest.raises(ValueError, match="--no-header"):
            read("0.5,ham\n1.5,spam\n2.5,spam\n", target=target)


def test_one_column_of_texts_may_hold_any_separator():
    encoder = read(
        with_column("text", [f"a b c d {n}" for n in range(20)]), encoder={"drop": "x"}
    ).encoder
    texts = ["one; two", "three, four", "five | six\tseven"]
    found = read_more("text\n" + "\n".join(texts) + '\n"eight, ""nine"""\n', encoder)
    assert found["text"].tolist() == [*texts[:2], "five | six seven", 'eight, "nine"']


WORDS = st.from_regex(r'[a-zé][a-z;,"|é]{2,5}x', fullmatch=True)


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(10**9), 10**9),
            WORDS,
            st.dates(date(1950, 1, 1), date(2090, 1, 1)),
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([",", ";", "\t", "|", "xlsx", "parquet"]),
)
def test_a_written_table_is_read_back_whole(tmp_path_factory, values, form):
    table = pd.DataFrame([(150, "first", date(2000, 1, 1)), *values], columns=["x", "word", "day"])
    table["x"], table["kind"] = table["x"] / 100, ["a"] + ["b"] * len(values)
    path = tmp_path_factory.mktemp("written") / f"table.{form if form.isalpha() else 'csv'}"
    if form == "xlsx":
        table.to_excel(path, index=False)
    elif form == "parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, sep=form, decimal="," if form == ";" else ".", index=False)
    rows = read(None, str(path))
    assert rows.y.tolist() == table["kind"].tolist()
    np.testing.assert_array_equal(rows.X["x"], table["x"])
    assert rows.X["word"].tolist() == table["word"].tolist()
    assert rows.X["day"].tolist() == [(day - date(1970, 1, 1)).days for day in table["day"]]


def test_a_workbook_is_read_from_the_sheet_that_has_the_target():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"about": ["My pets"]}).to_excel(book, sheet_name="Cover")
        pd.read_csv(io.StringIO(CLEAN)).to_excel(
            book, sheet_name="Pets", startrow=2, startcol=1, index=False
        )
    with pytest.warns(Note, match=r"'Pets' .* and not 'Cover'"):
        pd.testing.assert_frame_equal(read(None, "book.xlsx").X, read(CLEAN).X)


def test_small_files_that_unpack_large_are_refused():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "kind"
    book.save("far.xlsx")
    with ZipFile("full.xlsx", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MOST_TABLE_BYTES + 1))
    parquet.write_table(pyarrow.table({"kind": pyarrow.nulls(MOST_CELLS + 1)}), "long.parquet")
    for name in "far.xlsx", "full.xlsx", "long.parquet":
        with pytest.raises(ValueError, match="limit is"):
            read(None, name)
    for name in "damaged.xlsx", "damaged.parquet":
        with pytest.raises(ValueError, match=f"Cannot read {name}"):
            read(CLEAN, name)


def test_a_file_past_the_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(MOST_TABLE_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 268,435,456"):
        read_training("huge.csv", ReadOptions(target="kind"))
