"""What a model file may hold besides estimators: metrics, splitters and holders of plain values."""

from inspect import isclass, isfunction
from typing import Any

import sklearn.metrics
import sklearn.model_selection

import skuq.metrics
from skuq.metrics.scorers import SCORING_FUNCTIONS
from skuq.model_selection import PerClassSubsampler


def path_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__name__}"


# A file holds these under their keys, which do not change when a module moves.
FUNCTIONS = SCORING_FUNCTIONS | {
    f"{home.__name__}.{name}": getattr(home, name)
    for home in (sklearn.metrics, skuq.metrics)
    for name in home.__all__
    if isfunction(getattr(home, name))
    and name.endswith(("_score", "_loss", "_error", "_corrcoef", "_deviance"))
}
# skops does not list these as estimators. skuq looks inside them for objects of its own.
HOLDERS = (
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)
_SPLITTERS = [
    each
    for each in vars(sklearn.model_selection).values()
    if isclass(each) and hasattr(each, "get_n_splits")
]
# Format 1 stored the functions and the subsampler by their paths.
TRUSTED = (
    "numpy.dtype",
    *HOLDERS,
    *map(path_of, [*_SPLITTERS, PerClassSubsampler, *FUNCTIONS.values()]),
)
