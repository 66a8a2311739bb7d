"""The Laplace approximation of the last layer."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from skuq._utils.threads import one_blas_thread
from skuq.base import (
    COUNT,
    POSITIVE,
    Network,
    NetworkClassifier,
    NetworkEstimator,
    NetworkRegressor,
    estimator,
    one_of,
    parameter,
)
from skuq.base.regressor import MomentFunction
from skuq.nn import curvature
from skuq.nn.evidence import Solver, likeliest_precision, softmax_mode
from skuq.nn.last_layer import LastLayerNetwork
from skuq.nn.losses import SMALLEST_VARIANCE, predicted_variance
from skuq.nn.network import Model
from skuq.nn.reductions import Moments, moments_of_draws, probit_logits, summarise_beside_draws
from skuq.nn.variance import OutputVariance
from skuq.training.batching import TrainingRows
from skuq.training.prediction import Predictor

_LARGEST_FULL_HESSIAN = 1024


@estimator
class LaplaceMethod(NetworkEstimator):
    """Train a plain network, then fit a Gaussian to its last layer's posterior."""

    prior_precision: str | float = parameter(
        default="auto",
        kind='"auto" or float',
        allowed=[one_of("auto"), POSITIVE],
        doc='One over the prior variance of each weight in the last layer. "auto" maximises the '
        "marginal likelihood.",
    )

    _attribute_docs = """
        prior_precision_ : float
            The precision that was used.
        """
    _narrowest_prior: ClassVar[float] = 0.1

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        return LastLayerNetwork(backbone, nn.Linear(n_features, self._n_outputs()), self._n_draws())

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        super()._finish_training(model, rows)
        network = _network(model)
        features = self._on_training_rows(network.feature_function(), model, rows)
        with one_blas_thread():
            self._fit_posterior(network, features, rows.y)

    def _fit_posterior(self, network: LastLayerNetwork, features: Tensor, y: Tensor) -> None:
        raise NotImplementedError

    def _settle_precision(self, features: Tensor, solve: Solver) -> float:
        if isinstance(self.prior_precision, str):
            self.prior_precision_ = likeliest_precision(features, solve, self._narrowest_prior)
        else:
            self.prior_precision_ = float(self.prior_precision)
        return self.prior_precision_


@estimator
class LaplaceClassifier(NetworkClassifier, LaplaceMethod):
    """Classify under a Gaussian around the last layer's most probable weights.

    After training, the last layer is moved to its posterior's mode. The Gaussian's precision
    is the Hessian there. The more a class's score varies under it, the more that score shrinks.
    The prior must leave the class scores a deviation of at least 1, since one row per class would
    drive that to 0. With ``hessian="kronecker"`` the result differs a little from laplace-torch's,
    because the bias is in one product with the weights. The two are compared in
    ``benchmarks/laplace_against_laplace_torch.py``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    MacKay, "The Evidence Framework Applied to Classification Networks", 1992.

    Daxberger et al., "Laplace Redux: Effortless Bayesian Deep Learning", 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import LaplaceClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LaplaceClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """

    link: str = parameter(
        default="probit",
        kind='{"probit", "sampling"}',
        allowed=[one_of("probit", "sampling")],
        doc='How the Gaussian becomes probabilities. "probit" divides each score by '
        '``sqrt(1 + pi / 8 * variance)``. "sampling" averages the softmax of the draws, which '
        "under a wide prior can be far less accurate than the mode.",
    )
    n_passes: int = parameter(
        default=100,
        kind="int",
        allowed=[COUNT],
        doc="Draws of the last layer, for the mutual information and for sampling. They are fixed "
        "by ``fit`` and shared by all rows.",
    )
    hessian: str = parameter(
        default="auto",
        kind='{"auto", "full", "kronecker"}',
        allowed=[one_of("auto", "full", "kronecker")],
        doc='"full" is exact. Its side is the number of classes times the lesser of the rows and '
        f'the features, and "auto" takes it up to {_LARGEST_FULL_HESSIAN}. "kronecker" '
        "approximates it by a product of two small matrices.",
    )

    _attribute_docs = """
        score_variance_ : object or None
            What the probit link needs of the posterior's covariance. None with sampling.
        """
    _has_draws = True
    # With one row per class, the marginal likelihood rises all the way to a prior of no width.
    _narrowest_prior = 1.0

    def _n_draws(self) -> int:
        return int(self.n_passes)

    def _fit_posterior(self, network: LastLayerNetwork, features: Tensor, y: Tensor) -> None:
        span = curvature.feature_span(features)
        coordinates = features @ span
        mode = features.new_zeros(self._n_outputs(), span.shape[1])
        is_small = self.hessian == "auto" and mode.numel() <= _LARGEST_FULL_HESSIAN
        is_full = is_small or self.hessian == "full"
        hessian_at = curvature.full_curvature if is_full else curvature.kronecker_curvature

        def solve(precision: float) -> tuple[Tensor, curvature.Curvature]:
            mode.copy_(softmax_mode(coordinates, y, mode, precision))
            return mode, hessian_at(coordinates, (coordinates @ mode.T).softmax(1))

        precision = self._settle_precision(features, solve)
        hessian, weights = solve(precision)[1], mode @ span.T
        network.set_head_weights(weights)
        network.head_draws.copy_(
            curvature.draw_weights(weights, span, hessian, precision, self._n_draws())
        )
        self.score_variance_ = (
            curvature.output_variance(span, hessian, precision) if self.link == "probit" else None
        )

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        if self.score_variance_ is None:
            return super()._make_predictor(model, names)
        posterior = _network(model).posterior_function(self.score_variance_)

        def predict(X: Tensor) -> dict[str, Tensor]:
            mean, variance, draw = posterior(model.scaler(X))
            return summarise_beside_draws(probit_logits(mean, variance), draw, names)

        return predict


@estimator
class LaplaceRegressor(NetworkRegressor, LaplaceMethod):
    """Predict by Bayesian linear regression on a trained network's features.

    The weights behind the mean get their exact posterior under the noise that the network
    learned, so prediction needs no draws.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    MacKay, "Bayesian Interpolation", 1992.

    Daxberger et al., "Laplace Redux: Effortless Bayesian Deep Learning", 2021.

    Examples
    --------
    >>> from skuq import LaplaceRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = LaplaceRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """

    _attribute_docs = """
        explained_axes_ : ndarray of shape (n_last_features + 1, n_axes)
            ``A`` in the posterior's covariance, ``(I - A @ A.T) / prior_precision_``.
        """

    def _fit_posterior(self, network: LastLayerNetwork, features: Tensor, y: Tensor) -> None:
        weights, y = network.head_weights(), y.double()
        outputs = features @ weights.T
        residual = (outputs[:, 0] - y).square().mean().clamp(min=SMALLEST_VARIANCE)
        noise = (predicted_variance(outputs) if self.loss == "nll" else residual).sqrt()
        left, lengths, axes = torch.linalg.svd(features / noise.view(-1, 1), full_matrices=False)
        values, pull = lengths.square(), lengths * ((y / noise) @ left)
        hessian = curvature.gaussian_curvature(left * lengths)

        def solve(precision: float) -> tuple[Tensor, curvature.Curvature]:
            return pull / (values + precision), hessian

        precision = self._settle_precision(features, solve)
        weights[0] = solve(precision)[0] @ axes
        network.set_head_weights(weights)
        network.head_draws.copy_(weights)
        self.explained_axes_ = (axes.T * (values / (values + precision)).sqrt()).cpu().numpy()

    def _make_moments(self, model: Model) -> MomentFunction:
        network = _network(model)
        feature_function, weights = network.feature_function(), network.head_weights()
        shares = np.ones((self.explained_axes_.shape[1], 1))
        variance = OutputVariance(self.explained_axes_, shares, self.prior_precision_)
        epistemic = variance.function(weights)

        def moments(X: Tensor) -> Moments:
            features = feature_function(model.scaler(X))
            plain = moments_of_draws((features @ weights.T)[None])
            return plain._replace(epistemic=epistemic(features)[:, 0])

        return moments


def _network(model: Model) -> LastLayerNetwork:
    (network,) = model.networks
    assert isinstance(network, LastLayerNetwork)
    return network
