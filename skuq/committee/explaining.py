"""Why a committee answers as it does."""

from typing import Any

import numpy as np

from skuq.committee.crossfit import Training
from skuq.committee.inputs import Inputs


class Explaining:
    """A base of every committee estimator."""

    def _remember_rows(
        self: Any, training: Training, inputs: Inputs, rows: np.ndarray, positions: np.ndarray
    ) -> None:
        """Keep what explanations need.

        ``inputs`` are the labelled rows as they were read. For each row of ``training``, ``rows``
        holds its position in those, and ``positions`` that in the X given to ``fit``.
        """
