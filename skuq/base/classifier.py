"""The base of the classifiers."""

import math
from collections.abc import Collection

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from skuq._utils.missing import check_labels
from skuq._utils.parameters import estimator
from skuq._utils.targets import encode_classes
from skuq.base.network_estimator import NetworkEstimator
from skuq.nn.losses import CrossEntropy, Loss
from skuq.nn.network import Model
from skuq.nn.reductions import summarise_classes
from skuq.training.net import ClassifierNet, Net
from skuq.training.prediction import Predictor


@estimator
class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """Base of the classifiers: probabilities are the mean softmax of a method's draws.

    :doc:`/extending` describes the hooks that a method overrides.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _attribute_docs = """
        classes_ : ndarray of shape (n_classes,)
            The labels, in the order of ``predict_proba``'s columns.
        """
    _net_class = ClassifierNet
    _prediction_name = "proba"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's probability.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return self._predict(X, ["proba"])["proba"]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable label.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def predict_draws(self, X: ArrayLike) -> np.ndarray:
        """Return the probabilities under each draw: each pass, or each member of an ensemble.

        Their mean is ``predict_proba``, except where Laplace and SNGP use the probit link.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_draws, n_classes)
            A method that does not sample has one draw.
        """
        return self._predict(X, ["draws"])["draws"]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        y : array-like of shape (n_samples,)
            Their labels, none of them missing.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        float
            The share of correct predictions.
        """
        check_labels(y)
        return super().score(X, y, sample_weight)

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        self.classes_, encoded = encode_classes(y)
        return encoded

    def _n_outputs(self) -> int:
        return len(self.classes_)

    def _feature_length(self) -> float:
        # The more classes there are, the larger the scores of a sure answer must be.
        return super()._feature_length() * math.log(len(self.classes_)) / 2

    def _measures(self) -> tuple[str, ...]:
        parts = ("expected_entropy", "mutual_information") if self._has_draws else ()
        return "entropy", "max_prob", *parts

    def _make_likelihood(self) -> Loss:
        return CrossEntropy()

    def _make_net(self, model: Model, loss: Loss, device: torch.device) -> Net:
        net = super()._make_net(model, loss, device)
        net.classes_ = np.arange(len(self.classes_))
        return net

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        draw = model.predictor()
        return lambda X: summarise_classes(draw(X), names)
