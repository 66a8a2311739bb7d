"""Find what repeats in a column of dates, and which numbers count the time."""

import numpy as np
from scipy import stats

from skuq.preprocessing.tables import counters

# Each cycle's length in days, and the parts of it that are compared.
_PERIODS, _SLOTS = {"hour": 1, "weekday": 7}, {"hour": 6, "weekday": 7}
_CHANCE_OF_A_CYCLE = 0.002
# In days since 1970. Smaller ones are durations, times of day or dates of birth.
RECENT = 7300


def telling_cycles(days: np.ndarray, y: np.ndarray) -> list[str]:
    """Name the cycles along which the target changes. ``y`` is from ``target_codes``."""
    is_known, found = ~np.isnan(days) & (y >= 0), []
    for name, period in _PERIODS.items() if is_known.any() else ():
        slots = np.floor(days[is_known] % period / period * _SLOTS[name] + 1e-9)
        counts = stats.contingency.crosstab(slots, y[is_known]).count
        # Within one period, a cycle says no more than the time itself.
        if (
            np.ptp(days[is_known]) > period
            and stats.chi2_contingency(counts).pvalue < _CHANCE_OF_A_CYCLE
        ):
            found.append(name)
    return found


def on_a_circle(days: np.ndarray, name: str) -> np.ndarray:
    """Return (rows, 2) coordinates, in which the end of a period lies beside its start."""
    angles = 2 * np.pi * (days if name == "hour" else np.floor(days)) / _PERIODS[name]
    return np.column_stack([np.sin(angles), np.cos(angles)])


def is_elapsed(name: str, values: np.ndarray) -> bool:
    """Tell whether numbers count the time along a file, as a day's number or a timestamp does."""
    steps = np.diff(values[~np.isnan(values)]) if counters.is_time(name) else np.zeros(0)
    return bool(len(steps) and (steps >= 0).all() and counters.follow_the_rows(values[None])[0])
