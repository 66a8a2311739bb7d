"""Columns read all at once are read as they are cell by cell, and totals are no rows."""

import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skuq._utils.notes import Note
from skuq.io import grids
from skuq.io.reading import Columns, ReadOptions
from skuq.io.sources import read_to_predict, read_training
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables import columns
from skuq.preprocessing.tables.plain import PlainColumns

CELLS = "7 -12 0 007 2.0 2.00 2.000 1.234 0.125 1234.567 2.5 1e3 1.234e-05 NA ? 12345678 3kg"


def column(mark):
    return st.lists(
        st.sampled_from(["", *CELLS.replace(".", mark).split()]), min_size=2, max_size=2
    )


TABLES = st.lists(column(".") | column(","), min_size=2, max_size=2)


def outcome(training, new, separator="", decimal=None):
    """Return all that an encoder makes of two tables, or its error."""
    tables = [pd.DataFrame(dict(enumerate(each)), dtype=object) for each in (training, new)]
    for table in tables:
        table.attrs["separator"] = separator
    try:
        with warnings.catch_warnings(action="ignore"):
            encoder = TableEncoder(decimal=decimal)
            encoded = encoder.fit_transform(tables[0]).tolist()
            return encoded, encoder.transform(tables[1]).tolist(), encoder.kinds_, encoder.styles_
    except ValueError as error:
        return str(error)


def cell_by_cell(*arguments):
    with mock.patch.object(columns, "PlainColumns", lambda X, labels: PlainColumns(X, [])):
        return outcome(*arguments)


@settings(max_examples=100)
@given(TABLES, TABLES, st.sampled_from(",;"), st.sampled_from([None, None, ".", ","]))
def test_marks_are_settled_as_cell_by_cell(training, new, separator, decimal):
    arguments = training, new, separator, decimal
    assert outcome(*arguments) == cell_by_cell(*arguments)


def test_identifiers_are_found_as_cell_by_cell():
    steps = np.arange(40)
    numbers = [steps, steps * 5 // 4, steps * 2, steps // 2, steps - 9, 10**7 + 991 * steps]
    table = [each.astype(str) for each in (*numbers, steps + 0.5, steps + 0.0)]
    assert outcome(table, table) == cell_by_cell(table, table)
    assert list(outcome(table, table)[2]) == ["2", "3", "4", "6"]


def test_plain_columns_hold_pythons_numbers_and_pandas_medians():
    rng = np.random.RandomState(0)
    values = rng.randn(9, 30) * 10.0 ** rng.randint(-9, 9, (9, 30))
    values[rng.rand(9, 30) < 0.2] = np.nan
    cells = pd.DataFrame(values).map(repr)
    assert_array_equal(PlainColumns(cells, list(cells)).values, values)
    medians = list(TableEncoder().fit(cells).medians_.values())
    assert medians == pd.DataFrame(values).median().tolist()


def test_an_exponent_is_no_unit_and_a_truth_is_no_number():
    table = pd.DataFrame({"dose": ["1e-3", "2e-3", "+5e-3"], "ill": [True, False, True]})
    assert TableEncoder().fit_transform(table).tolist() == [
        [1e-3, 0, 1],
        [2e-3, 1, 0],
        [5e-3, 0, 1],
    ]


PIECES = st.sampled_from(["", "a", " 1.5", "é ", '"b,c"', '"d""e"', '"f\ng"', ' "h"', '"i', "j,k"])


@settings(max_examples=200)
@given(st.lists(st.just(()) | st.tuples(PIECES, PIECES), max_size=3))
def test_arrow_splits_lines_as_pythons_reader_or_not_at_all(lines):
    text = "x,y\n" + "\n".join(map(",".join, lines))
    if (grid := grids._split_even(text, ",", 2)) is not None:
        expected = grids._split_any(text.rstrip("\n"), ",", 2)
        assert grid.to_numpy(object, na_value=None).tolist() == expected.to_numpy().tolist()


def test_a_long_table_is_read_as_its_halves_are():
    rng = np.random.RandomState(0)
    table = pd.DataFrame(rng.randn(1200, 2).round(3), columns=["x", "y"])
    table = table.assign(town=rng.choice(["Ely", "York, UK", ""], 1200), day="2024-03-01")
    table.loc[5], table.loc[7, "x"] = None, np.nan
    table.to_csv("long.csv", index=False)
    table[:600].to_csv("short.csv", index=False)
    long, short = (
        read_training(name, ReadOptions(target="y", task="regression"))
        for name in ("long.csv", "short.csv")
    )
    assert isinstance(long.X["x"].dtype, pd.ArrowDtype) and short.X["x"].dtype == object
    assert long.y.tolist() == table["y"].dropna().tolist() and long.blanks == short.blanks == [6]
    encoder = TableEncoder().fit(long.X)
    assert encoder.kinds_ == {"x": "number", "town": "category", "day": "date"}
    assert_array_equal(encoder.transform(long.X)[:599], encoder.transform(short.X))


ROWS = "kind,size,price\npartial,1.5,$10\nannular,2.5,$30\n"


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [
        (ROWS + "Total,4,$40\n", 2),
        (ROWS + ",,\nGrand total:,,40\nAverage,2,20\n", 2),
        (ROWS.replace("partial", "S1").replace("annular", "S2") + "TOTAL,2,7\n", 2),
        (ROWS + ",Sum,40\n", 2),
        (ROWS + "total,3.5,$25\n", 3),
        (ROWS.replace("2.5", "1.5") + "average,1.5,$20\n", 3),
        (ROWS.replace("partial", "total") + "total,4,$40\n", 3),
    ],
)
def test_totals_are_left_out_but_a_category_of_that_name_is_not(content, n_rows):
    Path("table.csv").write_text(content)
    with warnings.catch_warnings(record=True, action="always", category=Note) as notes:
        training = read_training("table.csv", ReadOptions(target="price", task="regression"))
        new = read_to_predict("table.csv", ReadOptions(), Columns(["size"], ["size"]))
    assert len(training.y) == len(new.X) == n_rows
    assert len(new.X) + len(new.blanks) == content.count("\n") - 1
    assert ["totals" in str(each.message) for each in notes] == [True, True] * (n_rows == 2)
