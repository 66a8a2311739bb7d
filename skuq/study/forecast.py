"""What more labels would buy: a power law through the errors, if it predicts them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from skuq.study.tasks import task_of

# Three sizes fix the law's three constants, and one more checks it.
_FEWEST_SIZES, _FEWEST_TRIALS = 4, 3
_POWERS = np.geomspace(0.1, 2, 60)
_N_DRAWS = 400
_FACTORS = (2, 4)
# A size left out of the fit must be met within this, or within so many times the check's noise.
_TOLERANCE, _NOISES_TOLERATED = 0.02, 2.5
_WIDEST_INTERVAL = 0.2
# Those two are for error rates. The RMSE at the largest size counts as this rate, so that they
# are 5% and 50% of it.
_RMSE_AS_A_RATE = 0.4


@dataclass(frozen=True)
class Forecast:
    """Accuracy or RMSE by size, with ``low`` and ``high`` at 95%, and the check's largest miss."""

    measured: pd.DataFrame
    curve: pd.DataFrame
    ahead: pd.DataFrame
    miss: float


def _power_law(
    sizes: np.ndarray, errors: np.ndarray, noise: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """Fit floor + scale * size ** -power to each row of errors; return (rows, at)."""
    terms, weights = sizes ** -_POWERS[:, None], noise**-2 / (noise**-2).sum()
    centred = terms - (terms @ weights)[:, None]
    scale = ((errors * weights) @ centred.T / (centred**2 @ weights)).clip(0)
    floor = (errors @ weights)[:, None] - scale * (terms @ weights)
    # An error rate cannot fall below zero.
    scale = np.where(floor < 0, (errors * weights) @ terms.T / (terms**2 @ weights), scale)
    floor = floor.clip(0)
    misfit = (floor[..., None] + scale[..., None] * terms - errors[:, None]) ** 2 @ weights
    rows, best = np.arange(len(errors)), misfit.argmin(axis=1)
    return floor[rows, best, None] + scale[rows, best, None] * at ** -_POWERS[best, None]


def forecast(trials: pd.DataFrame) -> Forecast | str:
    """Return one method's forecast, or the reason why its trials support none."""
    task = task_of(trials)
    measured = trials.groupby(task.size)[task.quality].agg(["mean", "sem", "count"])
    measured = measured[measured["count"] >= _FEWEST_TRIALS]
    if len(measured) < _FEWEST_SIZES:
        return (
            f"That takes {_FEWEST_SIZES} sizes ({task.size_option}) with {_FEWEST_TRIALS} trials "
            "each."
        )
    sizes, means = measured.index.to_numpy(float), measured["mean"].to_numpy()
    is_accuracy = task.quality == "accuracy"
    # The score is perfect + unit * error.
    perfect, unit = (1, -1) if is_accuracy else (0, means[-1] / _RMSE_AS_A_RATE or 1)
    errors, noise = (means - perfect) / unit, measured["sem"].to_numpy() / abs(unit)
    # A few trials can agree by chance, and no size should then outweigh the others.
    noise = np.maximum(noise, max(np.median(noise) / 3, 1e-4))
    if errors[0] - errors[-1] < 2 * np.hypot(noise[0], noise[-1]):
        trend = "Accuracy does not clearly rise" if is_accuracy else "RMSE does not clearly fall"
        return f"{trend} over the sizes that were measured."
    freedom = measured["count"].to_numpy() - 1
    draws = errors + noise * stats.t.rvs(freedom, size=(_N_DRAWS, len(sizes)), random_state=0)

    misses = []
    for left_out in (-1, -2):
        kept = np.delete(np.arange(len(sizes)), left_out)
        gaps = (
            _power_law(sizes[kept], draws[:, kept], noise[kept], sizes[[left_out]])[:, 0]
            - draws[:, left_out]
        )
        misses.append(abs(float(np.median(gaps))))
        if misses[-1] > max(_TOLERANCE, _NOISES_TOLERATED * stats.iqr(gaps, scale="normal")):
            score, miss = "accuracy", f"{100 * misses[-1]:.1f} points"
            if not is_accuracy:
                score, miss = "RMSE", f"{misses[-1] / max(errors[left_out], 1e-4):.0%}"
            return (
                f"A curve through the other sizes misses the {score} at {sizes[left_out]:.0f} "
                f"{task.size_words} by {miss}."
            )

    at = np.union1d(
        np.geomspace(sizes[0], sizes[-1] * max(_FACTORS), 50)[:-1], sizes[-1] * np.array(_FACTORS)
    )
    low, middle, high = np.quantile(
        _power_law(sizes, draws, noise, at), [0.025, 0.5, 0.975], axis=0
    )
    # The law itself may be wrong. Further out, by about as much as it missed the largest size.
    doubt = misses[0] * (np.log(at / sizes[-1]) / np.log(sizes[-1] / sizes[-2])).clip(0, 2)
    low, high = middle - np.hypot(middle - low, doubt), middle + np.hypot(high - middle, doubt)
    ends = np.sort(perfect + unit * np.array([low, high]), axis=0)
    curve = pd.DataFrame({"score": perfect + unit * middle, "low": ends[0], "high": ends[1]}, at)
    curve = curve.clip(0, 1 if is_accuracy else None)
    ahead = curve.loc[sizes[-1] * np.array(_FACTORS)]
    if (ahead["high"] - ahead["low"]).max() > _WIDEST_INTERVAL * abs(unit):
        return "The trials differ too much for a useful one; more --trials would help."
    return Forecast(measured, curve, ahead, max(misses) * abs(unit))
