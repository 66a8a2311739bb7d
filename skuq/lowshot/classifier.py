"""A fold ensemble that calibrates itself and notices unfamiliar input."""

from collections.abc import Collection
from functools import partial
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from skuq._utils.constraints import (
    FRACTION,
    RATE,
    check_argument,
)
from skuq._utils.sklearn_private import Interval
from skuq.base.classifier import NetworkClassifier
from skuq.base.parameters import estimator, parameter
from skuq.heldout import novelty, temperature
from skuq.heldout.folds import assign_folds, has_classmate, rows_to_learn
from skuq.heldout.sets import p_values
from skuq.lowshot.networks import Evidence, FoldEnsemble
from skuq.lowshot.signals import novelty_weights
from skuq.nn.network import Model
from skuq.nn.reductions import summarise_pooled
from skuq.training.augmentation import random_shift
from skuq.training.batching import TrainingRows, in_step
from skuq.training.prediction import Predictor

_UNKNOWN_BACKBONES_TEMPERATURE = 1.5, 0.4


@estimator
class LowShotClassifier(NetworkClassifier):
    """Calibrated probabilities, label sets and a novelty flag, from a few rows per class.

    Each network leaves out one fold of the rows. Those rows set the temperature, the scale
    of the ``"novelty"`` measure and the label sets, so there is no validation set and nothing
    to tune. :doc:`/lowshot` explains the method and its limits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import LowShotClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LowShotClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.predict_set(X[:1], confidence_level=0.9)
    array([[ True, False, False]])
    >>> model.predict_novel([X[0], X[0] * 10])
    array([False,  True])
    """

    n_members: int = parameter(
        default=5,
        kind="int",
        allowed=[Interval(Integral, 2, None, closed="left")],
        doc="Networks, and so folds.",
    )
    max_shift: float = parameter(
        default=0.08,
        kind="float",
        allowed=[RATE],
        doc="Training images are moved at random by up to this share of their side. Use 0 "
        "where a shift of that size changes the label.",
    )

    _attribute_docs = """
        temperature_ : float
            What the members' mean logits are divided by.
        folds_ : ndarray of shape (n_samples,)
            Each training row's fold.
        held_out_scores_ : ndarray of shape (n_samples,)
            The log probability of each training row's label under its fold's member; NaN
            for a class's only row.
        held_out_novelty_ : ndarray of shape (n_samples,)
            Each training row's novelty under its fold's member.
        single_row_classes_ : ndarray of shape (n_classes,)
            Marks the classes that have no held-out row.
        signal_centre_, signal_weights_ : ndarray of shape (3,)
            How the input's distance, the features' and a weak top logit add up to the novelty.
        memory_ : dict of ndarray
            What rows are compared with. For a table, it holds training rows.
        """
    _has_draws = True

    def predict_set(self, X: ArrayLike, confidence_level: float = 0.9) -> np.ndarray:
        """Return each row's cross-conformal set of plausible labels.

        A set always holds the predicted label, and every class that had one training row.
        With fewer than ``confidence_level / (1 - confidence_level)`` held-out rows, it holds
        all labels. :ref:`label-sets` states the guarantee.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level : float, default=0.9
            How often a set should hold the true label.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            The sets, with columns in the order of ``classes_``.
        """
        check_argument("predict_set", "confidence_level", confidence_level, FRACTION)
        found = self._predict(X, ["proba", "fold_scores"])
        plausibility = p_values(found["fold_scores"], self.held_out_scores_, self.folds_)
        sets = (plausibility > 1 - confidence_level + 1e-12) | self.single_row_classes_
        sets[np.arange(len(sets)), found["proba"].argmax(axis=1)] = True
        return sets

    def predict_novel(self, X: ArrayLike, false_alarm_rate: float = 0.05) -> np.ndarray:
        """Flag the rows that are unlike the training data, to hand to a person.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        false_alarm_rate : float, default=0.05
            The share of familiar rows that may be flagged, on average over training sets.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Whether the ``"novelty"`` measure exceeds :meth:`novelty_threshold`.
        """
        threshold = self.novelty_threshold(false_alarm_rate)
        return self.predict_uncertainty(X, "novelty") > threshold

    def novelty_threshold(self, false_alarm_rate: float = 0.05) -> float:
        """Return the novelty above which :meth:`predict_novel` flags a row.

        Parameters
        ----------
        false_alarm_rate : float, default=0.05
            The share of familiar rows that may be flagged.

        Returns
        -------
        float
            The threshold.
        """
        check_is_fitted(self)
        check_argument("predict_novel", "false_alarm_rate", false_alarm_rate, FRACTION)
        return novelty.novelty_threshold(self.held_out_novelty_, false_alarm_rate)

    def _measures(self) -> tuple[str, ...]:
        return "novelty", *super()._measures()

    def _n_networks(self) -> int:
        return int(self.n_members)

    def _training_rows(self, X: Tensor, y: Tensor) -> TrainingRows:
        labels, n_folds = y.cpu().numpy(), self._n_networks()
        self.folds_ = assign_folds(labels, n_folds, torch.randperm(len(y)).numpy())
        own_rows = [y.new_tensor(rows) for rows in rows_to_learn(labels, self.folds_, n_folds)]
        shift = partial(random_shift, share=self.max_shift) if X.ndim > 2 else None
        return TrainingRows(X, y, in_step(own_rows), shift)

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        super()._finish_training(model, rows)
        ensemble, folds = FoldEnsemble(model, {}), rows.y.new_tensor(self.folds_)
        evidence = ensemble.memorise(
            rows.X, rows.y, rows.member_rows, folds, self._rows_per_chunk()
        )
        self.memory_ = {name: values.cpu().numpy() for name, values in ensemble.memory.items()}
        logits, signals = (values.cpu().numpy() for values in evidence)
        y = rows.y.cpu().numpy()
        unseen = has_classmate(y)
        self.single_row_classes_ = np.bincount(y) == 1

        offered = getattr(model.networks[0].backbone, "temperature_prior", None)
        usual, width = offered(len(self.classes_)) if offered else _UNKNOWN_BACKBONES_TEMPERATURE
        prior = temperature.temperature_prior(usual, width, len(y))
        self.temperature_ = temperature.fit_temperature(logits[unseen], y[unseen], prior)
        own_label = self._member_scores(evidence).gather(1, rows.y[:, None])[:, 0]
        self.held_out_scores_ = np.where(unseen, own_label.cpu().numpy(), np.nan)

        skill = temperature.estimate_skill(logits[unseen], y[unseen])
        self.signal_centre_ = signals.mean(axis=0)
        self.signal_weights_ = novelty_weights(signals, skill, self.row_shape_, unseen.mean())
        self.held_out_novelty_ = (signals - self.signal_centre_) @ self.signal_weights_

    def _member_scores(self, evidence: Evidence) -> Tensor:
        return (evidence.logits / self.temperature_).log_softmax(-1)

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        def on_device(values: np.ndarray) -> Tensor:
            return torch.tensor(values, device=model.scaler.gain.device)

        ensemble = FoldEnsemble(model, {key: on_device(each) for key, each in self.memory_.items()})
        centre, weights = on_device(self.signal_centre_), on_device(self.signal_weights_)

        def predict(X: Tensor) -> dict[str, Tensor]:
            evidence = ensemble(X)
            found = summarise_pooled(evidence.logits / self.temperature_, names)
            found["novelty"] = (evidence.signals.mean(0) - centre) @ weights
            found["fold_scores"] = self._member_scores(evidence).transpose(0, 1)
            return found

        return predict
