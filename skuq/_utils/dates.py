"""Read dates as days since 1970, never guessing at 01/02/2024."""

import datetime
import re

import numpy as np
import pandas as pd

from skuq._utils.cells import CellError, UnsettledError, distinct_cells
from skuq._utils.missing import is_missing
from skuq._utils.names import tidy
from skuq._utils.notes import option

_TIME = r"(,? ?T?\d{1,2}:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(rf"(\d\d?)([./-])(\d\d?)\2(\d{{4}}|(?<=/)\d\d|(?<=\d\d.\d\d.)\d\d){_TIME}")
_MONTH_BY_NAME = rf"(\d\d?\.?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -](\d{{4}}|\d\d)"
_PLAIN_ORDER = re.compile(rf"(\d{{4}}([./-])\d\d?\2\d\d?|{_MONTH_BY_NAME}){_TIME}", re.IGNORECASE)
_CLOCK = re.compile(
    r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?", re.IGNORECASE
)
_MONTHS_IN_A_YEAR = 12
_DAY = pd.Timedelta(days=1)


def _is_date(value: object) -> bool:
    return isinstance(value, datetime.date | datetime.timedelta | pd.Period) or bool(
        _YEAR_LAST.fullmatch(text := tidy(value)) or _PLAIN_ORDER.fullmatch(text)
    )


def are_dates(column: pd.Series) -> np.ndarray:
    """Mark the cells that are dates or durations, or times of day if the column holds no other."""
    codes, values = distinct_cells(column)
    if all(is_missing(text) or _CLOCK.fullmatch(text) for text in map(tidy, values)):
        return np.ones(len(codes), dtype=bool)
    return np.array(list(map(_is_date, values)))[codes]


def read_dates(
    column: pd.Series, told: str | None, settled: str | None
) -> tuple[np.ndarray, str | None]:
    """Return each row's date as days since 1970, or its duration in days, and the dates' order."""
    codes, values = distinct_cells(column)
    order = told or _order(column, codes, values, settled)
    days = np.array([_days(value, order) if _is_date(value) else _clock(value) for value in values])
    is_unread = np.isnan(days) & [not is_missing(tidy(value)) for value in values]
    if is_unread.any():
        problem = "is not a date like the rest. Correct or empty the cell."
        raise CellError(column, is_unread[codes], problem)
    return days[codes], order


def possible_days(value: object) -> list[float]:
    """Return a cell's date or time with the day first and with the month first, or NaN."""
    orders = "day-first", "month-first"
    return [_days(value, order) if _is_date(value) else _clock(value) for order in orders]


def _order(
    column: pd.Series, codes: np.ndarray, values: np.ndarray, settled: str | None
) -> str | None:
    """Take the order that the column proves, or that training settled; dots put the day first."""
    matches = [_YEAR_LAST.fullmatch(tidy(value)) for value in values]
    pairs = np.array([[int(each[1]), int(each[3])] if each else [0, 0] for each in matches])[codes]
    day_first, month_first = (pairs > _MONTHS_IN_A_YEAR).T
    # A cell such as 31/31/2024 proves nothing.
    day_first, month_first = day_first & ~month_first, month_first & ~day_first
    if day_first.any() != month_first.any():
        return "day-first" if day_first.any() else "month-first"
    if day_first.any():
        problem = "has the month first, and other cells have the day first."
        raise UnsettledError(column, month_first, problem)
    if any(each and each[2] == "." for each in matches):
        return "day-first"
    if settled is None and (differs := pairs[:, 0] != pairs[:, 1]).any():
        ways = f"{option('dates', 'day-first')} or {option('dates', 'month-first')}"
        raise UnsettledError(column, differs, f"could be two dates. Pass {ways}.")
    return settled


def _clock(value: object) -> float:
    """Return a time of day, such as 11:28 or 9:05 pm, as a share of the day."""
    if not (match := _CLOCK.fullmatch(tidy(value))):
        return np.nan
    hours = int(match[1]) % 12 + 12 * (match[4] in "pP") if match[4] else int(match[1])
    return (hours + int(match[2]) / 60 + float(match[3] or 0) / 3600) / 24


def _days(value: object, order: str | None) -> float:
    if isinstance(value, datetime.timedelta):
        return value / _DAY
    moment = value.start_time if isinstance(value, pd.Period) else tidy(value)
    if match := _YEAR_LAST.fullmatch(str(moment)):
        # The order is spelled out, since pandas would quietly swap a month that cannot be.
        day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
        if int(month) > _MONTHS_IN_A_YEAR:
            return np.nan
        moment = f"{month}/{day}/{match[4]}{match[5] or ''}"
    try:
        return pd.Timestamp(moment).timestamp() / _DAY.total_seconds()
    except ValueError:
        return np.nan
