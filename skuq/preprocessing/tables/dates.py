"""Read dates as days since 1970, and never guess at 01/02/2024."""

import datetime
import re

import numpy as np
import pandas as pd

from skuq.preprocessing.tables.cells import Cells

_TIME = r"(,? ?T?\d{1,2}:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(rf"(\d\d?)([./-])(\d\d?)\2(\d{{4}}|(?<=/)\d\d|(?<=\d\d.\d\d.)\d\d){_TIME}")
_MONTH_BY_NAME = rf"(\d\d?\.?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -](\d{{4}}|\d\d)"
_PLAIN_ORDER = re.compile(rf"(\d{{4}}([./-])\d\d?\2\d\d?|{_MONTH_BY_NAME}){_TIME}", re.IGNORECASE)
_MONTHS_IN_A_YEAR = 12
_DAY = pd.Timedelta(days=1)


def looks_like_dates(cells: Cells) -> list[bool]:
    """Mark the distinct cells that are dates or durations."""
    return [
        isinstance(value, datetime.date | datetime.timedelta | pd.Period)
        or bool(_YEAR_LAST.fullmatch(text) or _PLAIN_ORDER.fullmatch(text))
        for value, text in zip(cells.values, cells.texts, strict=True)
    ]


def date_order(cells: Cells, settled: str | None) -> str | None:
    """Take the order that the column proves, or that training settled; dots put the day first."""
    matches = [_YEAR_LAST.fullmatch(text) for text in cells.texts]
    pairs = np.array([[int(each[1]), int(each[3])] if each else [0, 0] for each in matches])
    if not pairs.any():
        return settled
    day_first, month_first = (pairs > _MONTHS_IN_A_YEAR).T
    if day_first.any() != month_first.any():
        return "day-first" if day_first.any() else "month-first"
    if day_first.any():
        cells.refuse(month_first, "has the month first, and other cells have the day first.")
    if any(each and each[2] == "." for each in matches):
        return "day-first"
    if settled is None and (differs := pairs[:, 0] != pairs[:, 1]).any():
        cells.refuse(differs, "could be two dates. Pass --dates day-first or --dates month-first.")
    return settled


def days(cells: Cells, order: str | None) -> np.ndarray:
    """Return each row's date as days since 1970, or its duration in days."""
    found = []
    for value, text, is_date in zip(
        cells.values, cells.texts, looks_like_dates(cells), strict=True
    ):
        if isinstance(value, datetime.timedelta):
            found.append(value / _DAY)
            continue
        moment = value.start_time if isinstance(value, pd.Period) else text
        if match := _YEAR_LAST.fullmatch(text):
            # The order is spelled out, since pandas would quietly swap a month that cannot be.
            day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
            is_date = int(month) <= _MONTHS_IN_A_YEAR
            moment = f"{month}/{day}/{match[4]}{match[5] or ''}"
        found.append(_days_since_1970(moment) if is_date else np.nan)
    if np.isnan(found).any():
        cells.refuse(np.isnan(found), "is not a date like the rest. Correct or empty the cell.")
    return cells.spread(found, np.nan)


def _days_since_1970(moment: object) -> float:
    try:
        stamp = pd.Timestamp(moment)
    except ValueError:
        return np.nan
    return stamp.timestamp() / _DAY.total_seconds()
