"""The one table between the names in a model file and those in today's code.

A file calls a part by its key here, which never changes. To rename or move a class or a field,
change its entry. Only a change in what a part holds takes a new format and a migration.
"""

import dataclasses
from importlib import import_module
from typing import Any

_WEIGHT = {"evidence": "sample_weight"}


def _same(module: str, *names: str) -> dict[str, Any]:
    return {name: (f"{module}.{name}", {}) for name in names}


# For each stored name: today's class, and today's names of the stored fields that differ.
PARTS: dict[str, tuple[str, dict[str, str]]] = {
    **_same("sample.folds", "Folds"),
    "NumberReader": ("sample.rows.Summariser", {}),
    "FilledGaps": ("sample.gaps.Gaps", {}),
    **_same("sample.gaps", "ImputedGaps"),
    **_same("committee.crossfit", "Committee", "CrossFit"),
    **_same("committee.warps", "Warp"),
    **_same("committee.members.discriminant", "Linear"),
    **_same("committee.members.gaussian_process", "Kernel", "Process"),
    **_same("committee.members.kernels", "LaplaceKernel", "WhitenedKernel"),
    "Names": ("committee.members.names.NameScores", {}),
    **_same("committee.members.processes", "ProcessMixture", "WeightedProcess"),
    **_same("committee.members.spreading", "Spreading", "SpreadLabels"),
    **_same("committee.members.trees", "Trees"),
    **_same("committee.members.wrapped", "OneOutput", "WrappedClassifier", "WrappedRegressor"),
    **_same("committee.views.images", "Pixels", "Shapes", "Texture", "Thumbnail"),
    **_same("committee.views.neighbourhoods", "PoolScale", "PoolSpace"),
    **_same("committee.views.projections", "Projection"),
    "Columns": ("committee.views.tables.RobustScaling", {}),
    **_same("committee.views.tables", "Direction", "Sketch"),
    **_same("heldout.calibration", "Calibration"),
    **_same("heldout.forecasting", "ColumnRanges", "Forecaster", "VarianceByDistance"),
    "Errors": ("heldout.intervals.Errors", _WEIGHT),
    "HeldOutTargets": ("heldout.intervals.HeldOutTargets", _WEIGHT),
    **_same("heldout.intervals", "PoolSample", "RegressionCalibration"),
    "JointJudgement": ("heldout.predictor.JointCalibration", {"alarm": "threshold"}),
    **_same("heldout.record", "Unexplained"),
    "Predictions": ("heldout.record.Predictions", _WEIGHT),
    "Record": (
        "heldout.record.Record",
        {"evidence_in_class": "weight_in_class", "pool": "population"},
    ),
    "LabelSets": ("heldout.sets.LabelSets", _WEIGHT),
    "Weights": ("heldout.stacking.Stack", {}),
    **_same("novelty.distances", "ChangedConstants", "FarthestColumn", "Mahalanobis", "NearestRow"),
    **_same(
        "novelty.distances", "BeyondTheRange", "NearestOtherRow", "NewCategories", "OfSomeColumns"
    ),
    **_same("novelty.patches", "GoodPatches"),
    **_same("estimators.photo_reading", "PhotoReader"),
    **_same("heldout.detecting", "DetectorCalibration"),
    **_same("committee.members.scores", "MendedScores"),
    **_same("novelty.score", "Novelty"),
    "Alarm": ("novelty.score.NoveltyThreshold", _WEIGHT),
    "Examples": ("explanation.examples.Examples", _WEIGHT | {"lenders": "background"}),
    **_same("nn.variance", "OutputVariance"),
    **_same("nn.widening", "Widening"),
    **_same("active.experiments", "Tried"),
    **_same("preprocessing.texts.ngrams", "CharacterNgrams"),
    **_same(
        "persistence.migrations.former",
        "FormerCalibration",
        "MedianGaps",
        "PooledSets",
        "RankThreshold",
    ),
}
# Estimators that are not public, by their stored names.
ESTIMATORS = {
    "FoldClassifiers": "committee.members.networks.FoldClassifiers",
    "FoldRegressors": "committee.members.networks.FoldRegressors",
    "FormerFeatures": "persistence.migrations.pretrained.FormerFeatures",
}
# Today's names of the estimators' fitted attributes that differ.
ATTRIBUTES = {
    "digests_": "identities_",
    "held_out_evidence_": "held_out_weights_",
    "reader_": "summariser_",
}

_STORED = {f"skuq.{path}": name for name, (path, _) in PARTS.items()}


def find_class(path: str) -> type:
    """Import only the class's own module, so that a model without networks needs no torch."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"skuq.{module}"), name)


def stored_part(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return a part's name and fields as a file holds them, or None if it is no part."""
    if (name := _STORED.get(f"{type(value).__module__}.{type(value).__name__}")) is None:
        return None
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return name, as_stored(fields, PARTS[name][1])


def make_part(name: str, fields: dict[str, Any]) -> Any:
    """Undo :func:`stored_part`."""
    path, renamed = PARTS[name]
    return find_class(path)(**as_today(fields, renamed))


def as_today(values: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    return {renamed.get(name, name): each for name, each in values.items()}


def as_stored(values: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    return as_today(values, {today: stored for stored, today in renamed.items()})
