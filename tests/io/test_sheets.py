"""Workbooks hold any text."""

import io

import openpyxl
import pandas as pd

from skuq.io.sheets import write_sheet


def test_forbidden_characters_are_replaced_and_a_cut_is_shown():
    content = write_sheet(pd.DataFrame({"text": ["a\ufffeb\x01", "x" * 40_000]}))
    _, (odd,), (long,) = openpyxl.load_workbook(io.BytesIO(content)).active.values
    assert odd == "a\ufffdb\ufffd" and len(long) == 32_767 and long.endswith("[cut off]")
