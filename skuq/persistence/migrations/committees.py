"""Older forms of the low-shot and post-hoc estimators, brought up one format at a time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from skuq.heldout.calibration import Calibration
from skuq.heldout.intervals import RegressionCalibration
from skuq.heldout.predictor import JointCalibration
from skuq.heldout.record import Record, keep_predictions
from skuq.heldout.sets import LabelSets
from skuq.novelty.score import NoveltyThreshold
from skuq.persistence.migrations import second_committee
from skuq.persistence.migrations.former import (
    FIT_AGAIN,
    FormerCalibration,
    MedianGaps,
    PooledSets,
    RankThreshold,
)
from skuq.persistence.names import make_part
from skuq.preprocessing import TableEncoder
from skuq.sample.columns import remarks_on
from skuq.sample.folds import Folds
from skuq.sample.gaps import Gaps, ImputedGaps


def upgrade(name: str, version: int, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
    """In format 3, what is now a part's own stood in attributes of the estimator."""
    if not fitted:
        return
    if version == 1:
        from skuq.persistence.migrations import first_committee  # It needs torch.

        first_committee.upgrade(fitted)
    if version <= 2:
        second_committee.UPGRADES[name](fitted)
    old, is_outdated = fitted.pop("judgement_"), fitted.pop("is_outdated_")
    if "estimators_" in fitted:
        fitted.setdefault("is_joint_", False)
        fitted["calibration_"] = JointCalibration(_threshold(old.alarm))
        return
    committee = fitted["committee_"]
    # A regressor's networks stayed on the committee, even without a share.
    dismissed = [each for each in fitted.pop("unseated_") if each not in committee.members]
    if "classes_" in fitted:
        calibration: Any = _calibration(old, fitted["costs_"], dismissed, is_outdated)
        fitted.setdefault("training_positions_", np.full(len(calibration.record.labels), -1))
    else:
        calibration = _regression_calibration(old, dismissed)
        fitted.setdefault("tried_", None)
    is_wrapper, keeps_labels = name.startswith("PostHoc"), fitted.pop("keeps_labels_", False)
    fitted["committee_"] = replace(committee, is_wrapper=is_wrapper, keeps_labels=keeps_labels)
    fitted["remarks_"] = remarks_on(fitted["deciding_column_"]) + (FIT_AGAIN,) * is_outdated
    fitted |= {"calibration_": calibration, "gaps_": _gaps(fitted)}
    fitted.setdefault("examples_", None)


def _gaps(fitted: dict[str, Any]) -> Gaps | None:
    old, medians, kept = fitted["gaps_"], fitted.pop("medians_"), fitted.pop("kept_rows_", None)
    if old is None:
        return None if medians is None else MedianGaps(medians, 0 * medians, 0 * medians)
    if kept is None:
        return Gaps(medians, old.importance, old.shares_empty)
    sources = np.arange(len(medians))
    if isinstance(encoder := fitted["encoder_"], TableEncoder):
        sources = pd.factorize(encoder.source_columns())[0]
    given_y = kept.given_y.astype(float) if kept.y.dtype.kind == "f" else kept.given_y
    rows = sources, kept.X, kept.y, given_y, Folds(**kept.folds), kept.seed
    return ImputedGaps(medians, old.importance, old.shares_empty, *rows)


def _threshold(old: Any) -> NoveltyThreshold:
    kind = NoveltyThreshold if getattr(old, "interpolates", True) else RankThreshold
    return kind(old.scores, old.evidence)


def _calibration(
    old: Any, costs: np.ndarray, dismissed: list[str], is_outdated: bool
) -> Calibration:
    kind = LabelSets if getattr(old.sets, "by_class", True) else PooledSets
    sets = kind(old.sets.scores, old.sets.folds, old.sets.labels, old.sets.evidence, old.sets.sizes)
    if (kept := old.record) is None:
        # Format 1 kept no predictions, and a record of no rows vouches for nothing.
        none, shares = np.zeros(0, dtype=int), softmax(old.log_prior)
        said = keep_predictions(np.zeros((0, len(costs))), none, shares, none * 1.0, none * 1.0)
        record, limits = Record(none, said, none * 1.0, shares), np.zeros((2, 0))
    else:
        held = kept.labels, kept.held_out, kept.evidence_in_class, kept.shares, kept.is_cross_fitted
        record, limits = Record(*held, kept.pool, kept.share_to_gain), kept.earlier_limits
    parts = (
        old.weights,
        old.log_prior,
        costs,
        sets,
        old.novelty,
        _threshold(old.alarm),
        record,
        dismissed,
    )
    return FormerCalibration(*parts, limits) if is_outdated else Calibration(*parts)


def _regression_calibration(old: Any, dismissed: list[str]) -> RegressionCalibration:
    # The held-out rows' novelty comes last, after any of the pool's.
    fields = vars(old.record) | {"novelty": old.alarm.scores[-len(old.record.y) :]}
    parts = old.errors, old.novelty, _threshold(old.alarm), make_part("HeldOutTargets", fields)
    return RegressionCalibration(
        old.forecaster, *parts, old.target_spread, dismissed, old.pool, old.overfit
    )
