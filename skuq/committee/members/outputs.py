"""A model of the user's that predicts several targets, as a member for each of them."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import TargetTags, get_tags

from skuq._utils.parts import part
from skuq.committee.crossfit import CrossFit, Training
from skuq.committee.members.wrapped import Wrapped, cross_fit_model, raw_outputs


class Outputs(np.ndarray):
    """A model's outputs, given in place of the rows so that it runs once for all its targets."""


@part
class OneOutput:
    """A model's number for one of its targets."""

    model: Any
    column: int

    def __call__(self, X: Any) -> np.ndarray:
        return np.asarray(X if isinstance(X, Outputs) else self.all_of(X))[:, [self.column]]

    def all_of(self, X: Any) -> Outputs:
        return raw_outputs(self.model, X, is_classifier=False).view(Outputs)


@dataclass(frozen=True)
class JointModel:
    """It is fitted once for all the targets that have the same rows and folds."""

    model: Any
    is_trained: bool
    # The labelled rows' targets.
    targets: np.ndarray
    fits: dict[bytes, tuple[Any, np.ndarray]] = field(default_factory=dict)

    def seat(self, training: Training, rows: np.ndarray, column: int) -> Wrapped:
        """``rows`` are the training rows' positions among the labelled ones."""
        key = rows.tobytes() + training.folds.of_row.tobytes() + training.folds.units.tobytes()
        if self.is_trained or key not in self.fits:
            training = training._replace(given_y=self.targets[rows])
            run = partial(raw_outputs, is_classifier=False)
            whole, _, outputs = cross_fit_model(self.model, self.is_trained, training, run)
            self.fits[key] = whole, outputs
        whole, outputs = self.fits[key]
        if outputs.shape[1] != self.targets.shape[1]:
            raise ValueError(
                f"The model gives {outputs.shape[1]} output(s) for each row, but y has "
                f"{self.targets.shape[1]} targets."
            )
        return Wrapped(CrossFit("given", [], OneOutput(whole, column)), outputs[:, [column]])


def target_tags(estimator: Any) -> TargetTags:
    """Return those of the regressor inside any pipelines and searches, which do not pass all on."""
    while isinstance(estimator, Pipeline) or hasattr(estimator, "refit"):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
    if hasattr(estimator, "__sklearn_tags__"):
        return get_tags(estimator).target_tags
    return TargetTags(required=True)
