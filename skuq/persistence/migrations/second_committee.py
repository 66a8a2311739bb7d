"""Turn format 2's low-shot and post-hoc estimators into format 3's, with the same numbers.

Each of the four held its members in attributes of its own.
"""

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import betaincinv

from skuq.committee.crossfit import MODEL, NETWORKS, PROCESSES, Committee, CrossFit
from skuq.committee.members.processes import ProcessMixture
from skuq.committee.members.wrapped import WrappedClassifier, WrappedRegressor
from skuq.heldout.forecasting import Forecaster, VarianceByDistance
from skuq.heldout.record import keep_predictions
from skuq.heldout.stacking import Stack
from skuq.novelty.score import FALSE_ALARM_RATE, NoveltyThreshold
from skuq.persistence.assembly import assemble
from skuq.sample.rows import Summariser

_NO_BOUNDS = np.array([-np.inf, np.inf])
# Format 2 did not store these constants.
_DOUBT_OF_LOWSHOT, _DOUBT_OF_POSTHOC, _SMALLEST_PROBABILITY = 0.2, 0.5, 1e-5


def _lowshot_classifier(fitted: dict[str, Any]) -> None:
    own = {name: fitted[name] for name in ("classes_", "class_count_")}
    _join(fitted, {NETWORKS: _networks("FoldClassifiers", fitted, own)})
    fitted["judgement_"] = _judgement(fitted["judgement_"], {})


def _lowshot_regressor(fitted: dict[str, Any]) -> None:
    old, warp = fitted.pop("forecaster_"), fitted["judgement_"].warp
    own = {"warp_": warp, "centre_": old.blend.centre, "spread_": old.blend.spread}
    networks = _networks("FoldRegressors", fitted, own)
    _join(fitted, {PROCESSES: ProcessMixture(old.panel.members, warp), NETWORKS: networks})
    shares, doubt = {NETWORKS: old.blend.weight}, (_DOUBT_OF_LOWSHOT * old.blend.spread) ** 2
    _judge_errors(
        fitted, Forecaster(warp, PROCESSES, None, shares, 1, old.reach, doubt, _NO_BOUNDS)
    )


def _posthoc_classifier(fitted: dict[str, Any]) -> None:
    form = fitted.pop("gives_probabilities_"), _SMALLEST_PROBABILITY
    by_fold: list[Any] = [WrappedClassifier(each, *form) for each in fitted.pop("fold_estimators_")]
    whole = WrappedClassifier(fitted.pop("estimator_"), *form)
    _join(fitted, {MODEL: CrossFit("given", by_fold or [None] * fitted["n_folds_"], whole)})
    _read_numbers(fitted)
    fitted["judgement_"] = _judgement(fitted["judgement_"], {"logit": MODEL})


def _posthoc_regressor(fitted: dict[str, Any]) -> None:
    _join(fitted, {MODEL: CrossFit("given", [], WrappedRegressor(fitted.pop("estimator_")))})
    _read_numbers(fitted)
    spread, warp = fitted.pop("spread_"), fitted["judgement_"].warp
    variance = VarianceByDistance(spread.usual_variance, spread.usual_distance)
    doubt = _DOUBT_OF_POSTHOC**2 * spread.target_variance
    _judge_errors(
        fitted, Forecaster(warp, MODEL, variance, {}, 1, fitted.pop("reach_"), doubt, _NO_BOUNDS)
    )


def _join(fitted: dict[str, Any], members: dict[str, Any]) -> None:
    old = fitted["committee_"]
    fitted["committee_"] = Committee(old.views, old.members | members, old.distances)
    fitted |= {"unseated_": [], "gaps_": None, "kept_rows_": None, "deciding_column_": None}
    fitted |= {"identities_": np.zeros(0, np.int64), "is_outdated_": True, "n_unlabelled_": 0}
    if "classes_" in fitted:
        fitted["costs_"] = np.ones(len(fitted["classes_"]))
    _see_empty_cells(
        fitted, fitted.get("encoder_") or getattr(fitted.get("places_"), "encoder", None)
    )


def _see_empty_cells(fitted: dict[str, Any], encoder: Any) -> None:
    """Let the model, and no longer its encoder, fill in the same medians."""
    if encoder is None:
        return
    holder = vars(fitted["places_"]) if "places_" in fitted else fitted
    medians = holder["medians" if "places_" in fitted else "medians_"]
    if len(medians) == len(encoder.source_columns()):
        medians[: len(encoder.medians_)] = list(encoder.medians_.values())
        encoder.fill_empty = False


def _networks(kind: str, fitted: dict[str, Any], own: dict[str, Any]) -> Any:
    from skuq.committee.members import networks

    names = {field.name for field in dataclasses.fields(networks.FoldNetworks)}
    net = fitted.pop("net_")
    settings = {name: value for name, value in net.parameters.items() if name in names}
    own = own | {
        name: fitted.pop(name, None) for name in ("memory_", "sketch_", "n_convnet_images_")
    }
    own |= {"row_shape_": fitted["row_shape_"], "net_": net._replace(parameters=settings)}
    return assemble(getattr(networks, kind), settings, own)


def _read_numbers(fitted: dict[str, Any]) -> None:
    old = fitted.pop("places_")
    fitted |= {"summariser_": old and Summariser(old.encoder), "medians_": old and old.medians}
    del fitted["n_folds_"]


def _judgement(old: Any, renamed: dict[str, str]) -> Any:
    factors = {renamed.get(name, name): weight for name, weight in old.pool.weights.items()}
    names = [renamed.get(name, name) for name in old.novelty.names]
    novelty = dataclasses.replace(old.novelty, names=names)
    weights = Stack(factors, old.pool.offsets)
    record = old.record and _record(old.record, np.exp(old.log_prior), old.alarm)
    changes = {"weights": weights, "novelty": novelty, "record": record}
    return SimpleNamespace(**vars(old) | changes)


def _record(old: Any, shares: np.ndarray, alarm: Any) -> Any:
    """Only the predicted label's probability was kept. The rest goes by the classes' shares.

    That understates each row's strongest rival, and so errs towards accepting fewer rows.
    """
    proba = np.outer((1 - old.confidence) / (1 - shares[old.predicted]), shares)
    proba[np.arange(len(proba)), old.predicted] = old.confidence
    held_out = keep_predictions(proba, old.predicted, shares, alarm.scores, old.evidence)
    limits = _earlier_limits(
        old, alarm.scores <= NoveltyThreshold(alarm.scores, alarm.evidence).at(FALSE_ALARM_RATE)
    )
    changes = {"held_out": held_out, "shares": shares, "earlier_limits": limits}
    return SimpleNamespace(**vars(old) | changes, pool=None, share_to_gain=None)


def _earlier_limits(old: Any, is_familiar: np.ndarray) -> np.ndarray:
    """The errors' bound at 80% had to be within the rate, and those expected within 0.7 of it."""
    rows = np.flatnonzero((old.evidence > 0) & is_familiar)
    rows = rows[np.argsort(-old.confidence[rows], kind="stable")]
    weights, confidence = old.evidence[rows], old.confidence[rows]
    counts, errors = weights.cumsum(), (weights * (old.predicted != old.labels)[rows]).cumsum()
    bound = betaincinv(errors + 1, (counts - errors).clip(1e-9), 0.8)
    rates = np.maximum(bound, (weights * (1 - confidence)).cumsum() / counts / 0.7)
    return np.stack([confidence, rates])[:, np.diff(confidence, append=-1) < 0]


def _judge_errors(fitted: dict[str, Any], forecaster: Forecaster) -> None:
    old = fitted["judgement_"]
    vars(old).update(
        forecaster=forecaster, target_spread=float(old.record.y.std()), pool=None, overfit=None
    )


UPGRADES = {
    "LowShotClassifier": _lowshot_classifier,
    "LowShotRegressor": _lowshot_regressor,
    "PostHocClassifier": _posthoc_classifier,
    "PostHocRegressor": _posthoc_regressor,
}
