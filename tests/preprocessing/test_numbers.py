"""Numbers as people write them, and the rows of a table that are no data."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skuq._utils.notes import Note
from skuq._utils.numbers import Numbers
from skuq.io.reading import Columns, ReadOptions
from skuq.io.sources import read_to_predict, read_training
from skuq.preprocessing import TableEncoder

NAN = np.nan


def both_readings(*cells):
    return Numbers(pd.DataFrame({"x": cells}, dtype=object)).by_mark[:, 0].T


@given(st.integers(-(10**12), 10**12), st.sampled_from(["", ",", " ", "'"]))
def test_numbers_round_trip(cents, group):
    text = f"{cents / 100:,.2f}".replace(",", group)
    found = both_readings(text, text.translate(str.maketrans(".,", ",.")))
    assert found[0, 0] == found[1, 1] == cents / 100


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        *[("007", 7, 7), ("1.234", 1.234, 1234), ("0.125", 0.125, NAN), (".5", 0.5, NAN)],
        *[("1,234e-2", 12.34, 0.01234), ("+5.", 5, NAN), ("(1 200,5)", NAN, -1200.5)],
        *[("12,5 %", NAN, 0.125), ("€ 3-", -3, -3), ("1e3kg", 1000, 1000), (1.234, 1.234, 1.234)],
        *[("1,23,4", NAN, NAN), ("1e999", NAN, NAN), ("12 34", NAN, NAN), (True, NAN, NAN)],
    ],
)
def test_a_cell_under_each_decimal_mark(cell, point, comma):
    assert_array_equal(both_readings(cell, "1")[0], [point, comma])


@pytest.mark.parametrize(
    ("training", "new", "decimal", "expected"),
    [
        (["7", "7"], ["1.234", "7"], None, 1.234),
        (["7", "7"], ["1.234", "7"], "ask", None),
        (["7", "7"], ["1,234", "7"], None, None),
        (["7", "7"], ["1,234", "0.5"], "ask", 1234),
        (["7", "7"], ["1,234", "0.5"], ",", 1.234),
        (["0,5", "7"], ["1.234", "7"], None, 1234),
        (["0,5", "7"], ["1.234", "0.5"], None, None),
        (["0,5", "7"], ["1.25", "7"], ",", 1.25),
    ],
)
def test_the_column_the_user_training_and_the_table_settle_the_mark(
    training, new, decimal, expected
):
    encoder = TableEncoder(decimal=decimal).fit(pd.DataFrame([training]))
    if expected is None:
        with pytest.raises(ValueError, match=r"could be .* TableEncoder\(decimal=','\)"):
            encoder.transform(pd.DataFrame([new]))
    else:
        assert encoder.transform(pd.DataFrame([new]))[0, 0] == expected


def test_columns_hold_pythons_numbers_and_pandas_medians():
    rng = np.random.RandomState(0)
    values = rng.randn(9, 30) * 10.0 ** rng.randint(-9, 9, (9, 30))
    values[rng.rand(9, 30) < 0.2] = np.nan
    cells = pd.DataFrame(values).map(repr)
    assert_array_equal(TableEncoder(fill_empty=False).fit_transform(cells), values)
    medians = list(TableEncoder().fit(cells).medians_.values())
    assert medians == pd.DataFrame(values).median().tolist()


def test_an_exponent_is_no_unit_and_a_truth_is_no_number():
    table = pd.DataFrame({"dose": ["1e-3", "2e-3", "+5e-3"], "ill": [True, False, True]})
    assert TableEncoder().fit_transform(table).tolist() == [
        [1e-3, 0, 1],
        [2e-3, 1, 0],
        [5e-3, 0, 1],
    ]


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
