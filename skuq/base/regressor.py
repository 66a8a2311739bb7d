"""The base of the regressors."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import norm
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from torch import Tensor

from skuq._utils.constraints import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    RATE,
    check_argument,
    one_of,
)
from skuq._utils.network_settings import UsualCount
from skuq._utils.parameters import estimator, parameter, with_default
from skuq.base.network_estimator import NetworkEstimator
from skuq.base.noise_model import noise_model_callbacks, split_rows
from skuq.nn.losses import GaussianNLL, Loss, SquaredError
from skuq.nn.network import Model
from skuq.nn.reductions import Moments, moments_of_draws
from skuq.nn.widening import fit_widening
from skuq.training.batching import TrainingRows
from skuq.training.net import RegressorNet
from skuq.training.prediction import Predictor

MomentFunction = Callable[[Tensor], Moments]

_SCALE_OF_A_CONSTANT_TARGET = 1e-9
_EXTRA_VARIANCES = np.append(0, np.geomspace(1e-5, 10, 121))


@estimator
class NetworkRegressor(RegressorMixin, NetworkEstimator):
    """Base of the regressors: a Gaussian with the mean and variance of a method's draws.

    :doc:`/extending` describes the hooks that a method overrides.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    max_epochs: int = with_default(NetworkEstimator, "max_epochs", default=UsualCount(200))
    lr: float = parameter(
        default=2e-3,
        kind="float",
        allowed=[POSITIVE],
        doc="The step size. It falls to zero over the last quarter of the epochs, unless a "
        "callback schedules it.",
    )
    loss: str = parameter(
        default="nll",
        kind='{"nll", "mse"}',
        allowed=[one_of("nll", "mse")],
        doc='"nll" learns a noise level for each input. "mse" learns the mean alone, with '
        "one noise level for all inputs.",
    )
    validation_fraction: float = parameter(
        default=0.25,
        kind="float",
        allowed=[RATE],
        doc="A network fits a few rows too well, and so underrates the noise. A second model is "
        "trained without this share of the rows, and the noise that it misses on them is added "
        "to every prediction. The model itself learns from all rows. 0 skips this.",
    )
    widening: float = parameter(
        default=2.0,
        kind="float",
        allowed=[NON_NEGATIVE],
        doc="How fast the epistemic deviation grows beyond the training rows: in deviations of y "
        "per deviation of the input. The model keeps up to 1,000 rows to measure that. 0 keeps "
        "none, and leaves the method's own uncertainty, which is far too small out there.",
    )

    _attribute_docs = """
        target_mean_, target_scale_ : float
            The network learns ``(y - target_mean_) / target_scale_``.
        noise_variance_ : float
            The noise that all inputs share, on that scale: what held-out rows showed to be
            missing and, with ``loss="mse"``, the mean squared training residual.
        widening_ : object or None
            The training rows that ``widening`` measures from.
        """
    # Models in files of format 1 have none.
    widening_ = None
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
        found = self._predict(X, ["mean", "total"] if return_std else ["mean"])
        return (found["mean"], found["total"]) if return_std else found["mean"]

    def predict_draws(self, X: ArrayLike) -> np.ndarray:
        """Return the mean under each draw: each pass, or each member of an ensemble.

        Their mean is ``predict``. They hold neither the noise nor the widening.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_draws)
            A method that does not sample has one draw.
        """
        return self._predict(X, ["draws"])["draws"]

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
        self.target_scale_ = float(y.std())
        if self.target_scale_ == 0:
            size = abs(self.target_mean_) if self.target_mean_ else 1.0
            self.target_scale_ = _SCALE_OF_A_CONSTANT_TARGET * size
        return ((y - self.target_mean_) / self.target_scale_).astype(np.float32)

    def _n_outputs(self) -> int:
        return 2 if self.loss == "nll" else 1

    def _measures(self) -> tuple[str, ...]:
        return "total", "epistemic", "aleatoric"

    def _make_likelihood(self) -> Loss:
        return GaussianNLL() if self.loss == "nll" else SquaredError()

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        super()._finish_training(model, rows)
        self.noise_variance_ = self._missed_variance(rows.X, rows.y.cpu().numpy())
        if self.loss == "mse":
            moments = self._make_moments(model)
            means = [moments(X)[0] for X in rows.X.split(self._rows_per_chunk())]
            self.noise_variance_ += float((torch.cat(means) - rows.y).square().mean())
        slope, X = float(self.widening), rows.X
        if slope and self.encoder_:
            X = self._on_training_rows(model.scaler.outline, model, rows)
        self.widening_ = fit_widening(X, rows.y, slope) if slope else None

    def _missed_variance(self, rows: Any, y: np.ndarray) -> float:
        """Return the extra variance under which a second model's held-out rows are likeliest."""
        X = rows.sources if self.encoder_ else rows.cpu().numpy()
        held, kept = split_rows(rows.copies() if self.encoder_ else X, y, self.validation_fraction)
        if not len(held):
            return 0.0
        with noise_model_callbacks(self.callbacks or ()) as callbacks:
            changes: dict[str, Any] = {
                "callbacks": callbacks,
                "validation_fraction": 0,
                "widening": 0,
                "verbose": 0,
            }
            noise_model = type(self)(**self.get_params(deep=False) | changes).fit(X[kept], y[kept])
        mean, std = noise_model.predict(X[held], return_std=True)
        totals = np.sqrt(std**2 + _EXTRA_VARIANCES[:, None])
        return float(_EXTRA_VARIANCES[norm.logpdf(y[held], mean, totals).sum(axis=1).argmax()])

    def _make_moments(self, model: Model) -> MomentFunction:
        """Return a function from a chunk of raw rows to their mean and variances."""
        draw = model.predictor()
        return lambda X: moments_of_draws(draw(X))

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        if "draws" in names:
            draw, scale, centre = model.predictor(), self.target_scale_, self.target_mean_
            return lambda X: {"draws": draw(X)[..., 0].T * scale + centre}
        moments, beyond = self._make_moments(model), None
        if self.widening_ is not None and {"epistemic", "total"} & set(names):
            beyond = self.widening_.deviation_function(model.scaler.gain.device)

        def predict(X: Tensor) -> dict[str, Tensor]:
            mean, epistemic, aleatoric = moments(X)
            if beyond is not None:
                epistemic = epistemic + beyond(model.scaler.outline(X), mean).square()
            aleatoric = aleatoric + self.noise_variance_
            parts = {"epistemic": epistemic, "aleatoric": aleatoric, "total": epistemic + aleatoric}
            found = {name: each.sqrt() * self.target_scale_ for name, each in parts.items()}
            return found | {"mean": mean * self.target_scale_ + self.target_mean_}

        return predict
