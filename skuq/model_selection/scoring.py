"""A trial's columns, from one prediction of each data set."""

from collections.abc import Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.preprocessing import minmax_scale

from skuq._utils.notes import without_notes
from skuq.metrics import (
    gaussian_nll,
    interval_coverage,
    interval_score,
    ood_auc_score,
    pcc_interval,
    pcc_score,
    regression_calibration_error,
)
from skuq.metrics.calibration import calibration_bins, true_class_mask
from skuq.metrics.uncertainty import (
    FROM_PROBABILITIES,
    offered_measures,
    pass_through,
    predict_with_uncertainty,
    unwrap,
)

# One data set's predictions by name: "prediction", "y" if it is labelled, and the measures.
Found = dict[str, np.ndarray]

_PAIRS = (("test", "ood"), ("train", "ood"), ("train", "test"))
CLASSIFICATION_COLUMNS = (
    *("accuracy", "entropy", "max_prob", "train_ece", "test_ece", "nll", "brier"),
    *(f"auc_{a}_{b}_{measure}" for a, b in _PAIRS for measure in ("entropy", "max_prob")),
    "auc_test_ood",
)
REGRESSION_COLUMNS = (
    *("rmse", "r2", "nll", "coverage", "calibration_error", "std", "auc_test_ood"),
    *("mae", "width", "interval_score"),
)
IN_TARGET_UNITS = ("rmse", "mae", "std", "width", "interval_score")
DETAIL = "detail/"
COVERAGE_LEVEL = 0.9


class Scoring(NamedTuple):
    """What to measure besides the usual columns."""

    # Whether DUQ and the gradient method are calibrated by the paper's confidences.
    paper: bool = False
    # Each gets columns named ``measure:column``.
    extra_measures: Sequence[str] = ()
    # Whether to add each class's recall and the decisions' rates, named ``detail/...``.
    details: bool = False


def predict_classes(estimator: Any, X: Any, scoring: Scoring) -> Found:
    """Predict all that a classifier's columns need. Without probabilities, that is the labels."""
    offered = offered_measures(estimator)
    if not offered:
        return {"prediction": np.asarray(estimator.predict(X))}
    if scoring.details and hasattr(unwrap(estimator)[1], "predict_decisions"):
        found = _decisions(*pass_through(estimator, X))
        proba = found.pop("proba")
        return (
            found
            | {"prediction": proba}
            | {name: each(proba) for name, each in FROM_PROBABILITIES.items()}
        )
    wanted = [name for name in offered if name in (offered[0], "entropy", "max_prob")]
    prediction, found = predict_with_uncertainty(estimator, X, [*wanted, *scoring.extra_measures])
    return {"prediction": prediction, **found}


def _decisions(final: Any, X: Any) -> Found:
    with without_notes():
        return final.predict_decisions(X, confidence_level=COVERAGE_LEVEL)._asdict()


def score_classifier(estimator: Any, sets: dict[str, Found], scoring: Scoring) -> dict[str, float]:
    """Return the study's columns."""
    offered, test = offered_measures(estimator), sets["test"]
    classes = np.asarray(estimator.classes_)
    for found in sets.values():
        predicted = classes[found["prediction"].argmax(axis=1)] if offered else found["prediction"]
        found["label"] = predicted.astype(object)
        if "y" in found:
            found["correct"] = found["label"] == found["y"].astype(object)
    scores = {"accuracy": test["correct"].mean(), **_pcc_columns(test, classes)}
    if not offered:
        return scores

    own, proba = offered[0], test["prediction"]
    truth = true_class_mask(test["y"], classes)
    scores["nll"] = -np.log(np.maximum((proba * truth).sum(axis=1), np.finfo(float).eps)).mean()
    # A label that was never trained on is a further class, of probability 0.
    scores["brier"] = (np.square(proba - truth).sum(axis=1) + ~truth.any(axis=1)).mean()
    confidence = own if scoring.paper and own in ("kernel", "gradient") else "max_prob"
    scores |= _confidence_columns(sets, confidence)
    if confidence != "gradient":
        scores |= {"entropy": test["entropy"].mean(), **_auc_columns(sets, "entropy", "entropy")}
    if "ood" in sets:
        scores["auc_test_ood"] = ood_auc_score(test[own], sets["ood"][own])
    for measure in scoring.extra_measures:
        columns = _confidence_columns(sets, measure)
        scores |= {f"{measure}:{name}": value for name, value in columns.items()}
    if scoring.details:
        scores |= {DETAIL + name: value for name, value in _details(sets, truth).items()}
    return scores


def _details(sets: dict[str, Found], truth: np.ndarray) -> dict[str, float]:
    test = sets["test"]
    found = {
        f"recall/{number}": test["correct"][rows].mean()
        for number, rows in enumerate(truth.T)
        if rows.any()
    }
    if "sets" in test:
        found |= {
            "coverage": (test["sets"] & truth).any(axis=1).mean(),
            "set_size": test["sets"].sum(axis=1).mean(),
            "accepted": test["accept"].mean(),
            "accepted_and_wrong": (test["accept"] & ~test["correct"]).mean(),
        }
    return found | _flags(sets)


def _flags(sets: dict[str, Found]) -> dict[str, float]:
    names = {"test": "false_alarms", "ood": "unfamiliar_flagged"}
    return {
        name: sets[key]["novel"].mean()
        for key, name in names.items()
        if "novel" in sets.get(key, ())
    }


def _confidence_columns(sets: dict[str, Found], measure: str) -> dict[str, float]:
    def confidence(found: Found) -> np.ndarray:
        # A gradient has no scale of its own, so the study takes the scored set's range.
        unbounded = measure.startswith("gradient")
        return 1 - (minmax_scale(found[measure]) if unbounded else found[measure])

    errors = {
        f"{name}_ece": calibration_bins(sets[name]["correct"], confidence(sets[name])).error
        for name in ("train", "test")
    }
    mean = confidence(sets["test"]).mean()
    return {"max_prob": mean, **errors, **_auc_columns(sets, measure, "max_prob")}


def _auc_columns(sets: dict[str, Found], measure: str, suffix: str) -> dict[str, float]:
    return {
        f"auc_{first}_{second}_{suffix}": ood_auc_score(sets[first][measure], sets[second][measure])
        for first, second in _PAIRS
        if second in sets
    }


def _pcc_columns(test: Found, classes: np.ndarray) -> dict[str, float]:
    if len(classes) != 2 or set(test["y"].tolist()) != set(classes.tolist()):
        return {}
    low, high = pcc_interval(test["y"], test["label"], random_state=0)
    return {"pcc": pcc_score(test["y"], test["label"]), "pcc_low": low, "pcc_high": high}


def predict_numbers(estimator: Any, X: Any) -> Found:
    """Predict all that a regressor's columns need. Its own intervals go before a Gaussian's."""
    final, X = pass_through(estimator, X)
    offered = offered_measures(final)
    if hasattr(final, "predict_decisions"):
        found = _decisions(final, X)
        return found | {"own": found["novelty" if offered[:1] == ("novelty",) else "std"]}
    if offered:
        mean, measures = predict_with_uncertainty(final, X, ["total", "auto"])
        found = {"prediction": mean, "std": measures["total"], "own": measures["auto"]}
        found["low"], found["high"] = mean + np.outer(norm.interval(COVERAGE_LEVEL), found["std"])
    else:
        found = {"prediction": np.ravel(final.predict(X))}
    interval = getattr(final, "predict_interval", None)
    if interval and "confidence_level" in signature(interval).parameters:
        found["low"], found["high"] = np.transpose(interval(X, confidence_level=COVERAGE_LEVEL))
    return found


def score_regressor(sets: dict[str, Found], scoring: Scoring) -> dict[str, float]:
    """Return a regressor's columns."""
    test = sets["test"]
    y, mean = test["y"], test["prediction"]
    scores = {
        "rmse": root_mean_squared_error(y, mean),
        "mae": mean_absolute_error(y, mean),
        "r2": r2_score(y, mean) if len(y) > 1 else np.nan,
    }
    if "low" in test:
        intervals = np.column_stack([test["low"], test["high"]])
        scores |= {
            "coverage": interval_coverage(y, intervals),
            "width": np.mean(test["high"] - test["low"]),
            "interval_score": interval_score(y, intervals, COVERAGE_LEVEL),
        }
    if "std" in test:
        std = np.maximum(test["std"], np.finfo(np.float32).tiny)
        scores |= {
            "nll": gaussian_nll(y, mean, std),
            "calibration_error": regression_calibration_error(y, mean, std),
            "std": std.mean(),
        }
        if "ood" in sets:
            scores["auc_test_ood"] = ood_auc_score(test["own"], sets["ood"]["own"])
    if scoring.details:
        details = {"rmse_of_the_mean": np.sqrt(np.square(y - sets["train"]["y"].mean()).mean())}
        scores |= {DETAIL + name: value for name, value in (details | _flags(sets)).items()}
    return scores
