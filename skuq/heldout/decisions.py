"""What ``predict_decisions`` returns."""

from typing import NamedTuple

import numpy as np


class Decisions(NamedTuple):
    """All that a model says of some rows.

    Attributes
    ----------
    label, proba : ndarray
        As from ``predict`` and ``predict_proba``.
    novelty : ndarray
        The ``"novelty"`` measure.
    sets, novel, accept : ndarray of bool
        As from ``predict_set``, ``predict_novel`` and ``predict_accept``.
    """

    label: np.ndarray
    proba: np.ndarray
    novelty: np.ndarray
    sets: np.ndarray
    novel: np.ndarray
    accept: np.ndarray


class RegressionDecisions(NamedTuple):
    """All that a regressor says of some rows.

    Attributes
    ----------
    prediction, std : ndarray
        As from ``predict`` with ``return_std=True``.
    low, high : ndarray
        The ends from ``predict_interval``.
    novelty : ndarray
        The ``"novelty"`` measure.
    novel : ndarray of bool
        As from ``predict_novel``.
    """

    prediction: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray
    novelty: np.ndarray
    novel: np.ndarray
