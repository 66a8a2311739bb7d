"""The bounds that a numeric target evidently has, such as zero for counts."""

import numpy as np

# With fewer targets, all may have one sign by chance.
_FEWEST_TARGETS = 8
# In deviations from the mean: targets that come this near a round number, and stop, are held by it.
_NEAR_ZERO, _NEAR_A_WHOLE = 3.5, 1.7
# Shares and percentages end at these, if some come within a tenth of them.
_WHOLES, _NEARLY_WHOLE = (1, 100), 0.9
# Targets pile up at a limit if so many times as many lie on it as on any one value inside.
_PILE = 3


def evident_bounds(y: np.ndarray) -> np.ndarray:
    """Return the lowest and the highest value that a target can have, each maybe infinite."""
    low, high = _floor(y), -_floor(-y)
    for whole in _WHOLES if low == 0 and len(y) >= _FEWEST_TARGETS else ():
        if _NEARLY_WHOLE * whole <= y.max() <= whole <= y.mean() + _NEAR_A_WHOLE * y.std():
            high = min(high, whole)
    return np.array([low, high]) + 0.0


def _floor(y: np.ndarray) -> float:
    values, counts = np.unique(y, return_counts=True)
    if len(values) > _FEWEST_TARGETS and counts[0] >= _PILE * counts[1:-1].max():
        return float(values[0])
    if values[0] < 0 or len(values) == 1:
        return -np.inf
    are_counts, is_near = not (values % 1).any(), y.mean() <= _NEAR_ZERO * y.std()
    return (
        0 if values[0] == 0 or (len(y) >= _FEWEST_TARGETS and (are_counts or is_near)) else -np.inf
    )
