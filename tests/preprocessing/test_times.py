"""A log's time gives the order of its rows, and is no counter."""

import numpy as np
import pandas as pd
import pytest

from skuq.preprocessing import TableEncoder

N = 240
STAMPS = pd.date_range("2024-01-01", periods=N, freq="h")
SORTED, COMING_AND_GOING = np.repeat(["a", "b"], N // 2), np.tile(np.repeat(["a", "b"], 40), 3)
WITH_SLIPS = np.where(np.isin(np.arange(N), [30, 70]), "b", SORTED)


def fitted(name, values, y):
    return TableEncoder().fit(pd.DataFrame({"x": np.sin(np.arange(N)), name: values}), y)


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("hour", STAMPS.hour, SORTED),
        ("hour", STAMPS.hour, COMING_AND_GOING),
        ("when", STAMPS, COMING_AND_GOING),
        ("elapsed_time", 7 * np.arange(N), COMING_AND_GOING),
    ],
)
def test_a_time_in_a_log_is_learned_from(name, values, y):
    assert name in fitted(name, values, y).kinds_


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("time", np.arange(N), SORTED),
        ("day", np.arange(N) // 4, SORTED),
        ("when", STAMPS, WITH_SLIPS),
        ("lot", 7 * np.arange(N), COMING_AND_GOING),
    ],
)
def test_what_gives_a_sorted_file_away_is_still_asked_about(name, values, y):
    with pytest.raises(ValueError, match="may only count the rows"):
        fitted(name, values, y)
