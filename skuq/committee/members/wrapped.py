"""Any model of the user's as a member: an estimator, a skorch net or a torch module."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skuq._utils.groups import groups_argument
from skuq._utils.parts import part
from skuq._utils.sklearn_private import take_rows
from skuq.committee.crossfit import CrossFit, HeldOut, Member, Opinion, Seen, Training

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
    elif hasattr(model, "decision_function"):
        found = model.decision_function(X)
    else:
        found = np.asarray(model.predict(X))[:, None] == model.classes_
    return np.asarray(found, dtype=np.float64).reshape(len(found), -1)


@part
class WrappedClassifier:
    """A model's outputs as one logit per class."""

    model: Any
    gives_probabilities: bool
    smallest_probability: float
    # What brings other scores than probabilities to one size.
    gain: float = 1

    def __call__(self, X: Any) -> np.ndarray:
        return self.logits(raw_outputs(self.model, X))

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """One output speaks of the second of two classes."""
        if outputs.shape[1] == 1:
            first = 1 - outputs if self.gives_probabilities else 0 * outputs
            outputs = np.column_stack([first, outputs])
        if self.gives_probabilities:
            return np.log(outputs + self.smallest_probability)
        return self.gain * outputs


@part
class WrappedRegressor:
    """A model's one number for each row."""

    model: Any

    def __call__(self, X: Any) -> np.ndarray:
        return _one_column(raw_outputs(self.model, X, is_classifier=False))


@dataclass(frozen=True)
class Wrapped:
    """A fitted member, and each training row's held-out scores. It is its own seat."""

    member: CrossFit
    scores: np.ndarray

    def __call__(self, training: Training, seen: Seen) -> tuple[Member, HeldOut]:
        return self.member, lambda _, rows, fold: Opinion(self.scores[rows])


def wrap_classifier(
    estimator: Any, is_trained: bool, training: Training, smallest_probability: float
) -> Wrapped:
    """Fit clones on the folds, or take a trained model as it is."""
    whole, by_fold, outputs = cross_fit_model(estimator, is_trained, training, raw_outputs)
    wrapped = WrappedClassifier(whole, _are_probabilities(outputs, whole), smallest_probability)
    if not wrapped.gives_probabilities:
        second, first = np.partition(wrapped.logits(outputs), -2, axis=1)[:, -2:].T
        wrapped = replace(wrapped, gain=_USUAL_MARGIN / (float(np.mean(first - second)) or 1))
    others = [None if each is whole else replace(wrapped, model=each) for each in by_fold]
    return Wrapped(CrossFit("given", others, wrapped), wrapped.logits(outputs))


def wrap_regressor(estimator: Any, is_trained: bool, training: Training) -> Wrapped:
    """Do the same for a regressor. Nothing needs its folds' models later."""
    whole, _, outputs = cross_fit_model(
        estimator, is_trained, training, lambda model, X: WrappedRegressor(model)(X)
    )
    return Wrapped(CrossFit("given", [], WrappedRegressor(whole)), outputs)


def cross_fit_model(
    estimator: Any, is_trained: bool, training: Training, run: Callable[[Any, Any], np.ndarray]
) -> tuple[Any, list[Any], np.ndarray]:
    """Return a model of all the rows, one for each fold, and each row's held-out outputs."""
    X, folds = training.given_X, training.folds
    if is_trained:
        return estimator, [estimator] * folds.n_folds, _finite(run(estimator, X))
    whole, by_fold, found = fitted_copy_of(estimator, training, np.arange(len(folds.y))), [], []
    for fold in range(folds.n_folds):
        learned, own = folds.learned(fold), np.flatnonzero(folds.of_row == fold)
        is_whole = learned.all()
        by_fold.append(
            whole if is_whole else fitted_copy_of(estimator, training, np.flatnonzero(learned))
        )
        if len(own):
            found.append(run(by_fold[-1], take_rows(X, own)))
    by_row = np.argsort(np.argsort(folds.of_row, kind="stable"))
    return whole, by_fold, _finite(np.concatenate(found)[by_row])


def fitted_copy_of(estimator: Any, training: Training, rows: np.ndarray) -> Any:
    """Fit a clone. One that takes groups gets the units, so that its own folds keep them whole."""
    X, units = take_rows(training.given_X, rows), training.folds.units[rows]
    if is_network(estimator):
        from skuq.training.foreign import fitted_copy

        is_measured = training.y.dtype.kind == "f"
        return fitted_copy(estimator, X, (training.given_y if is_measured else training.y)[rows])
    groups = units if np.ptp(units) else None
    return clone(estimator).fit(X, training.given_y[rows], **groups_argument(estimator, groups))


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
