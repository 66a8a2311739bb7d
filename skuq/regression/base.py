"""The base of the regressors."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import norm
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from torch import Tensor

from skuq._base import NetworkEstimator, Predictor
from skuq._parameters import FRACTION, check_argument, estimator, one_of, parameter, with_default
from skuq.nn.losses import GaussianNLL, Loss, SquaredError
from skuq.nn.network import Model
from skuq.nn.reductions import summarise_regression
from skuq.training.batching import TrainingRows
from skuq.training.net import RegressorNet


@estimator
class NetworkRegressor(RegressorMixin, NetworkEstimator):
    """Base of the regressors: a Gaussian with the mean and variance of a method's draws."""

    max_epochs: int = with_default(NetworkEstimator, "max_epochs", default=200)
    loss: str = parameter(
        default="nll",
        kind='{"nll", "mse"}',
        allowed=[one_of("nll", "mse")],
        doc='"nll" learns a noise level for each input. "mse" learns the mean alone, and takes '
        "one noise level for all inputs from the training residuals.",
    )

    _attribute_docs = """
        target_mean_, target_scale_ : float
            The network learns ``(y - target_mean_) / target_scale_``.
        residual_variance_ : float
            The mean squared training residual, on that scale.
        """
    _net_class = RegressorNet
    _prediction_name = "mean"

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the predicted mean and, if asked, the total standard deviation.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        return_std : bool, default=False
            Whether to return the deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The prediction.
        std : ndarray of shape (n_samples,)
            Only with ``return_std=True``.
        """
        found = self._predict(X, ["mean", "total"])
        return (found["mean"], found["total"]) if return_std else found["mean"]

    def predict_interval(self, X: ArrayLike, confidence_level: float = 0.9) -> np.ndarray:
        """Return the central interval of the predicted Gaussian.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        confidence_level : float, default=0.9
            The probability that the model gives the interval. It is no guarantee.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        check_argument("predict_interval", "confidence_level", confidence_level, FRACTION)
        mean, std = self.predict(X, return_std=True)
        return mean[:, None] + np.outer(std, norm.interval(confidence_level))

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self.target_mean_ = float(y.mean())
        self.target_scale_ = float(y.std()) or 1e-9 * (abs(self.target_mean_) or 1.0)
        return ((y - self.target_mean_) / self.target_scale_).astype(np.float32)

    def _n_outputs(self) -> int:
        return 2 if self.loss == "nll" else 1

    def _measures(self) -> tuple[str, ...]:
        return "total", "epistemic", "aleatoric"

    def _make_likelihood(self) -> Loss:
        return GaussianNLL() if self.loss == "nll" else SquaredError()

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        super()._finish_training(model, rows)
        draw = model.predictor()
        means = [draw(X)[..., 0].mean(0) for X in rows.X.split(self._rows_per_chunk())]
        self.residual_variance_ = float((torch.cat(means) - rows.y).square().mean())

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        draw = model.predictor()

        def predict(X: Tensor) -> dict[str, Tensor]:
            standardised = summarise_regression(draw(X), self.residual_variance_)
            found = {name: values * self.target_scale_ for name, values in standardised.items()}
            found["mean"] += self.target_mean_
            return found

        return predict
