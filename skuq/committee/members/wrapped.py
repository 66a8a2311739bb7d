"""Any model of the user's as a member: an estimator, a skorch net or a torch module."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import TargetTags, get_tags

from skuq._utils.groups import groups_argument
from skuq._utils.parts import part
from skuq._utils.sklearn_private import take_rows
from skuq.committee.crossfit import (
    MODEL,
    Committee,
    CrossFit,
    Member,
    OutOfFold,
    Output,
    Outputs,
    Views,
)
from skuq.preprocessing.tables.columns import find_counters
from skuq.sample.preparation import Sample

# Between the two best logits of a model that is right nine times in ten.
_USUAL_MARGIN = 3


def is_network(model: Any) -> bool:
    """Whoever holds a network has imported its library, so there is no need to import it here."""
    homes = {"torch.nn": "Module", "skorch": "NeuralNet"}
    return any(isinstance(model, getattr(sys.modules.get(home), homes[home], ())) for home in homes)


def trained_model(estimator: Any, X: Any) -> Any:
    """Return the model if it is to be taken as trained, else None. A network is copied."""
    is_frozen = isinstance(estimator, FrozenEstimator)
    model = estimator.estimator if is_frozen else estimator
    if is_network(model):
        from skuq.training.foreign import trained_copy

        return trained_copy(model, X)
    return model if is_frozen else None


def raw_outputs(model: Any, X: Any, is_classifier: bool = True) -> np.ndarray:
    """Return (rows, outputs). A classifier's are probabilities, or else logits, or else marks."""
    if is_network(model):
        from skuq.training.foreign import network_outputs

        found = network_outputs(model, X)
    elif not is_classifier:
        found = model.predict(X)
    elif hasattr(model, "predict_proba"):
        found = model.predict_proba(X)
        if isinstance(found, list) and np.ndim(found[0]) == 2:
            # Of several labels, each has a table. One that never varied has one column.
            pairs = zip(found, getattr(model, "classes_", [[0, 1]] * len(found)), strict=True)
            found = np.column_stack([own @ np.asarray(values, float) for own, values in pairs])
    elif hasattr(model, "decision_function"):
        found = model.decision_function(X)
    else:
        found = np.asarray(model.predict(X))[:, None] == model.classes_
    return np.asarray(found, dtype=np.float64).reshape(len(found), -1)


def target_tags(estimator: Any) -> TargetTags:
    """Return those of the regressor inside any pipelines and searches, which do not pass all on."""
    while isinstance(estimator, Pipeline) or hasattr(estimator, "refit"):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
    if hasattr(estimator, "__sklearn_tags__"):
        return get_tags(estimator).target_tags
    return TargetTags(required=True)


@part
class WrappedClassifier:
    """A model's outputs as one logit per class."""

    model: Any
    gives_probabilities: bool
    smallest_probability: float
    # What brings other scores than probabilities to one size.
    gain: float = 1
    # The output that counts, where the model has one for each of several labels.
    column: int | None = None

    def __call__(self, X: Any) -> np.ndarray:
        return self.logits(raw_outputs(self.model, X))

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """One output speaks of the second of two classes."""
        outputs = outputs if self.column is None else outputs[:, [self.column]]
        if outputs.shape[1] == 1:
            first = 1 - outputs if self.gives_probabilities else 0 * outputs
            outputs = np.column_stack([first, outputs])
        if self.gives_probabilities:
            return np.log(outputs + self.smallest_probability)
        return self.gain * outputs

    def labels(self, X: Any, logits: np.ndarray) -> np.ndarray:
        """Return the class numbers that the model itself predicts."""
        if is_network(self.model):
            return logits.argmax(axis=1)
        if self.column is not None:
            return np.asarray(self.model.predict(X), dtype=int)[:, self.column]
        return pd.Index(self.model.classes_).get_indexer(self.model.predict(X))


@part
class WrappedRegressor:
    """A model's one number for each row."""

    model: Any

    def __call__(self, X: Any) -> np.ndarray:
        return _one_column(raw_outputs(self.model, X, is_classifier=False))


class JointOutputs(np.ndarray):
    """A model's outputs, given in place of the rows so that it runs once for all its targets."""


@part
class OneOutput:
    """A model's number for one of its targets."""

    model: Any
    column: int

    def __call__(self, X: Any) -> np.ndarray:
        return np.asarray(X if isinstance(X, JointOutputs) else self.all_of(X))[:, [self.column]]

    def all_of(self, X: Any) -> JointOutputs:
        return raw_outputs(self.model, X, is_classifier=False).view(JointOutputs)


@dataclass(frozen=True)
class WrapClassifier:
    """A learner that fits clones on the folds, or takes a trained model as it is."""

    estimator: Any
    is_trained: bool
    smallest_probability: float
    column: int | None = None

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        whole, by_fold, outputs = _cross_fit(self.estimator, self.is_trained, sample, raw_outputs)
        own = outputs if self.column is None else outputs[:, [self.column]]
        wrapped = WrappedClassifier(
            whole, _are_probabilities(own, whole), self.smallest_probability, column=self.column
        )
        if not wrapped.gives_probabilities:
            second, first = np.partition(wrapped.logits(outputs), -2, axis=1)[:, -2:].T
            wrapped = replace(wrapped, gain=_USUAL_MARGIN / (float(np.mean(first - second)) or 1))
        others = [None if each is whole else replace(wrapped, model=each) for each in by_fold]
        return CrossFit("given", others, wrapped), _known(wrapped.logits(outputs))


@dataclass(frozen=True)
class WrapRegressor:
    """The same for a regressor. Nothing needs its folds' models later."""

    estimator: Any
    is_trained: bool

    def __call__(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        whole, _, outputs = _cross_fit(
            self.estimator, self.is_trained, sample, lambda model, X: WrappedRegressor(model)(X)
        )
        return CrossFit("given", [], WrappedRegressor(whole)), _known(outputs)


@dataclass(frozen=True)
class JointModel:
    """A regressor of several targets. It is fitted once for all that have the same folds."""

    estimator: Any
    is_trained: bool
    # The labelled rows' targets.
    targets: np.ndarray
    fits: dict[bytes, tuple[Any, np.ndarray]] = field(default_factory=dict)

    def learn(self, column: int, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        rows = sample.origin.distinct.rows
        key = rows.tobytes() + sample.folds.of_row.tobytes() + sample.folds.units.tobytes()
        if self.is_trained or key not in self.fits:
            sample, run = (
                replace(sample, given_y=self.targets[rows]),
                partial(raw_outputs, is_classifier=False),
            )
            self.fits[key] = _cross_fit(self.estimator, self.is_trained, sample, run)[::2]
        whole, outputs = self.fits[key]
        if outputs.shape[1] != self.targets.shape[1]:
            raise ValueError(
                f"The model gives {outputs.shape[1]} output(s) for each row, but y has "
                f"{self.targets.shape[1]} targets."
            )
        return CrossFit("given", [], OneOutput(whole, column)), _known(outputs[:, [column]])


def refuse_a_counter(committee: Committee, out_of_fold: Outputs, sample: Sample) -> None:
    """Refuse a model that learns the order of a sorted file, which no held-out row shows."""
    X, model = sample.given_X, committee.members[MODEL].whole
    counters = find_counters(X, sample.given_y) if isinstance(X, pd.DataFrame) else {}
    for name in filter(counters.get, counters):
        backwards = X.copy()
        backwards[name] = X[name].array[::-1]
        if not np.allclose(model(X), model(backwards)):
            raise ValueError(
                f"Column {name!r} may only count the rows, and it gives the target away. A "
                "model that learns from a counter fails on later rows. If it is a counter, "
                "drop it. If it is a measurement, shuffle the rows or name it for what it "
                "measures, such as 'age' or 'size'."
            )


def _known(scores: np.ndarray) -> OutOfFold:
    return lambda views, rows, fold: Output(scores[rows])


def _cross_fit(
    estimator: Any, is_trained: bool, sample: Sample, run: Callable[[Any, Any], np.ndarray]
) -> tuple[Any, list[Any], np.ndarray]:
    """Return a model of all the rows, one for each fold, and each row's held-out outputs."""
    X, folds = sample.given_X if sample.masked_X is None else sample.masked_X, sample.folds
    if is_trained:
        return estimator, [estimator] * folds.n_folds, _finite(run(estimator, X))
    whole, by_fold, found = _fitted_copy(estimator, sample, np.arange(len(folds.y))), [], []
    for fold in range(folds.n_folds):
        learned, own = folds.learned(fold), np.flatnonzero(folds.of_row == fold)
        is_whole = learned.all()
        by_fold.append(
            whole if is_whole else _fitted_copy(estimator, sample, np.flatnonzero(learned))
        )
        if len(own):
            found.append(run(by_fold[-1], take_rows(X, own)))
    by_row = np.argsort(np.argsort(folds.of_row, kind="stable"))
    return whole, by_fold, _finite(np.concatenate(found)[by_row])


def _fitted_copy(estimator: Any, sample: Sample, rows: np.ndarray) -> Any:
    """Fit a clone. One that takes groups gets the units, so that its own folds keep them whole."""
    X, units = take_rows(sample.given_X, rows), sample.folds.units[rows]
    if is_network(estimator):
        from skuq.training.foreign import fitted_copy

        is_measured = sample.y.dtype.kind == "f"
        return fitted_copy(estimator, X, (sample.given_y if is_measured else sample.y)[rows])
    groups = units if np.ptp(units) else None
    return clone(estimator).fit(X, sample.given_y[rows], **groups_argument(estimator, groups))


def _finite(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise ValueError("The model's output for a training row is not finite.")
    return outputs


def _one_column(outputs: np.ndarray) -> np.ndarray:
    if outputs.shape[1] != 1:
        raise ValueError(f"The model gives {outputs.shape[1]} outputs for each row, and not one.")
    return outputs


def _are_probabilities(outputs: np.ndarray, model: Any) -> bool:
    """Tell probabilities from logits. A network's one output may be either."""
    if not is_network(model):
        return hasattr(model, "predict_proba") or not hasattr(model, "decision_function")
    in_range = outputs.min() >= 0 and outputs.max() <= 1
    return bool(
        in_range and (outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1, atol=1e-3))
    )
