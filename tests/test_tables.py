"""Tables as users save them give the clean file's result, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from skuq.datasets import cells
from skuq.io.numbers import parse_number
from skuq.io.reading import ReadOptions
from skuq.io.sources import layout_of, read_further, read_training
from skuq.preprocessing import TableEncoder

CLEAN = "size,town,kind\n1.5,Ely,cat\n1200.25,York,dog\n,Ely,cat\n-3,,dog\n2,York,cat\n"


def read(content, name="table.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_training(name, ReadOptions(**{"target": "kind"} | options))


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
        "sep=,\nkind\nMy pets, 2024,,\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " ,\u00a0").replace("\n", ",\n"),
        CLEAN.replace("kind", "KIND").replace("2,York,cat", "2,YORK,Cat"),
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
        (CLEAN.replace("kind", "sort"), "no column 'kind'; line 1 holds 'size', 'town', 'sort'"),
        (CLEAN.replace("town", "Size"), "more than one column named 'size'"),
        (CLEAN.replace("1.5", "1,5"), "line 2: 4 cells"),
        (CLEAN + "Exported today\n", "line 7: 1 cells"),
        (CLEAN.replace("York,dog", '"York,dog'), "quote left open"),
        (CLEAN.replace("-3", "3 kg"), "line 5: '3 kg' is not a number"),
        (CLEAN.replace("-3", "1e999"), "line 5: '1e999' is not a number"),
        (CLEAN.replace("-3", '"3,5"'), "line 5: '3,5' is not a number"),
        ("x;kind\n1,234;a\n5;b\n", "line 2: '1,234' .* could be 1234 or 1.234"),
        (CLEAN.replace("Ely", "Köln").encode("cp1252"), "--encoding"),
        (CLEAN.replace("dog", "cat"), "at least 2 classes"),
        ("x,kind\n" + "".join(f"1,{n}.5\n" for n in range(30)), "measurements"),
    ],
)
def test_ambiguous_or_broken_files_name_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous():
    assert read("x;kind\n1,234;a\n5;b\n", decimal=",").X["x"].tolist() == [1.234, 5]
    assert (
        read(CLEAN.replace("Ely", "Köln").encode("utf-16"), encoding="utf-16").X["town"][0]
        == "köln"
    )
    assert layout_of(read(CLEAN, categorical=["Size"], drop=["town"]).X) == {"size": "category"}
    assert read("x,kind\n1,NA\n2,None\n3,007\n").y.tolist() == ["NA", "None", "007"]


@given(st.integers(-(10**12), 10**12), st.booleans())
def test_numbers_round_trip(cents, grouped):
    text = f"{cents / 100:{',' * grouped}.2f}"
    assert (
        parse_number(text, ".")
        == parse_number(text.translate(str.maketrans(".,", ",.")), ",")
        == cents / 100
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patientID", [1, 1, 2, 2] * 5),
        ("", range(20)),
        ("tube", np.random.RandomState(0).permutation(20) + 500),
        ("ticket", np.arange(20) ** 2 * 7),
        ("barcode", np.random.RandomState(0).randint(10**7, 10**8, 20)),
        ("specimen", [f"S-{n}" for n in range(20)]),
    ],
)
def test_an_identifier_is_left_out_with_a_note(name, values):
    rows = read(with_column(name, values))
    assert list(rows.X) == ["x"] and "identifier" in rows.notes[0]
    assert len(read(with_column(name, values), keep=[name or "Unnamed: 0"]).X.columns) == 2


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("acid", np.random.RandomState(0).choice(900, 20, replace=False), "number"),
        ("width", np.linspace(0.1, 7, 20), "number"),
        ("remark", [f"seen {n} times near the gate" for n in range(20)], "text"),
    ],
)
def test_real_features_stay(name, values, kind):
    assert layout_of(read(with_column(name, values)).X)[name] == kind


def test_further_files_are_matched_by_name():
    layout = layout_of(read(CLEAN).X)
    Path("other.tsv").write_text("ID\tTOWN \textra\tsize\nq1\t7\tz\t2,5\n")
    rows = read_further("other.tsv", ReadOptions(), layout, labelled=False)
    assert rows.X.to_dict("list") == {"size": [2.5], "town": ["7"]}
    assert rows.names["ID"].tolist() == ["q1"]
    Path("other.tsv").write_text("town\tweight\nEly\t2\n")
    with pytest.raises(ValueError, match="no column 'size'"):
        read_further("other.tsv", ReadOptions(), layout, labelled=False)


def test_a_file_past_the_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(cells.MOST_TABLE_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 268,435,456"):
        read_training("huge.csv", ReadOptions(target="kind"))


def test_the_encoder_learns_from_its_own_rows_alone():
    train = pd.DataFrame(
        {"a": [1, None, 5], "b": np.nan, "c": ["x", None, "x"], "t": ["red fox", "", "red"]}
    )
    test = pd.DataFrame({"T": ["Red hen"], "c": ["new"], "b": [4], "a": [None], "other": [0]})
    encoder = clone(TableEncoder(text_columns=["t"])).fit(train)
    assert encoder.transform(test).tolist() == [[3, 4, 0, 0, 0, 1]]
