"""How good a regressor is, by its held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

import numpy as np
from scipy.stats import chi2

from skuq.committee import priors
from skuq.heldout.assessment import second_look
from skuq.heldout.intervals import RegressionCalibration

# A row is a suspect if an error as large would turn up in fewer than this share of such tables.
_SUSPECT_BELOW = 0.2
_NOTABLE_GAIN = 0.03
_OF_THE_POOL = "These figures are for rows like the unlabelled ones."


@dataclass(frozen=True, repr=False, eq=False)
class RegressionAssessment:
    """What a regressor's held-out rows say of it. It prints as a short scorecard.

    Attributes
    ----------
    rmse : float
        The root of the mean squared error, in the target's units.
    rmse_interval : tuple of float
        Its 95% interval.
    mae : float
        The mean absolute error.
    rmse_of_the_mean : float
        The error of always predicting the targets' mean, to compare with.
    expected_gain : float
        A rough forecast of the share by which twice the labels would lower ``rmse``. It is NaN for
        a model that was trained elsewhere.
    confidence_level, width : float
        The median width of the intervals of that level.
    label_scores : ndarray of shape (n_samples,)
        For each training row, the chance of an error as large as its own. The lowest is the
        likeliest to have a wrong target.
    suspects : ndarray of int
        The positions of the rows whose targets look wrong, the likeliest first.
    remarks : tuple of str
        What else a reader should know, such as a column that gives the target away.
    """

    rmse: float
    rmse_interval: tuple[float, float]
    mae: float
    rmse_of_the_mean: float
    expected_gain: float
    confidence_level: float
    width: float
    label_scores: np.ndarray
    suspects: np.ndarray
    remarks: tuple[str, ...]

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, names: Sequence[str] | None = None) -> str:
        """Return the scorecard in plain words.

        Parameters
        ----------
        names : sequence of str, default=None
            What to call each training row. By default its position, from 0.

        Returns
        -------
        str
            The scorecard.
        """
        low, high = map(_rounded, self.rmse_interval)
        lines = [
            f"On rows that it had not seen, the model is off by {_rounded(self.mae)} on average.",
            f"Its root mean squared error is {_rounded(self.rmse)} (95% interval {low} to {high}).",
            f"Always predicting the mean would give {_rounded(self.rmse_of_the_mean)}.",
            f"A {100 * self.confidence_level:g}% interval is about {_rounded(self.width)} wide.",
        ]
        if self.expected_gain >= _NOTABLE_GAIN:
            lines.append(
                "More labels are likely to help: twice as many would lower the error by roughly "
                f"{self.expected_gain:.0%}."
            )
        elif not math.isnan(self.expected_gain):
            lines.append("More labels are unlikely to lower the error much.")
        return "\n".join([*lines, *second_look("Targets", self.suspects, names), *self.remarks])


@dataclass(frozen=True, repr=False, eq=False)
class TargetsAssessment:
    """What the held-out rows say of several targets or labels. It prints as a scorecard.

    Attributes
    ----------
    targets : dict
        Each one's :class:`RegressionAssessment` or :class:`Assessment`, by its name.
    """

    targets: dict[str, Any]

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, names: Sequence[str] | None = None) -> str:
        """Return the scorecard in plain words.

        Parameters
        ----------
        names : sequence of str, default=None
            What to call each training row. By default its position, from 0.

        Returns
        -------
        str
            The scorecard.
        """
        return "\n".join(
            f"Target {name!r}:\n{indent(each.describe(names), '  ')}"
            for name, each in self.targets.items()
        )


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"


def assess_errors(
    calibration: RegressionCalibration,
    confidence_level: float,
    label_scores: np.ndarray,
    remarks: tuple[str, ...],
) -> RegressionAssessment:
    """Sum up the held-out rows."""
    record = calibration.record
    count = float(record.sample_weight.sum())
    shares, errors = record.sample_weight / count, record.predicted - record.y
    rmse = math.sqrt(shares @ errors**2)
    kurtosis = shares @ (errors / rmse) ** 4 if rmse else 0
    freedom = (
        2
        * count
        / (max(priors.Scorecard.hidden_kurtosis * kurtosis, priors.Scorecard.smallest_kurtosis) - 1)
    )
    low, high = rmse * np.sqrt(freedom / chi2.ppf([0.975, 0.025], freedom))
    variance = shares @ (record.y - shares @ record.y) ** 2
    if calibration.pool:
        # The pool's predictions show better than the labelled rows how far its targets spread.
        centred = record.predicted - shares @ record.predicted
        own = shares @ centred**2
        slope = np.clip(shares @ (centred * record.y) / own, 0, 1) if own else 0
        variance += slope**2 * (calibration.pool.predicted.var() - own)
    # The mean is held out too.
    spread = math.sqrt(max(variance, 0)) * count / (count - 1)
    skill = max(0, 1 - rmse / spread) if spread else 0
    gain = (priors.Scorecard.rmse_gain + priors.Scorecard.rmse_gain_of_skill * skill) * min(
        1, 20 / len(errors)
    ) ** priors.Scorecard.rmse_gain_power
    order = np.argsort(label_scores, kind="stable")
    return RegressionAssessment(
        rmse=rmse,
        rmse_interval=(
            float(low) * (priors.Scorecard.rmse_left if record.is_cross_fitted else 1),
            float(high),
        ),
        mae=float(shares @ np.abs(errors)),
        rmse_of_the_mean=spread,
        expected_gain=math.nan if calibration.overfit is None else gain * calibration.overfit,
        confidence_level=confidence_level,
        width=calibration.usual_width(confidence_level),
        label_scores=label_scores,
        suspects=order[label_scores[order] < _SUSPECT_BELOW / len(errors)],
        remarks=(_OF_THE_POOL, *remarks) if calibration.pool else remarks,
    )
