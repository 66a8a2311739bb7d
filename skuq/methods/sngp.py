"""The spectral-normalised neural Gaussian process (SNGP)."""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from skuq._utils.network_settings import Usual, UsualRate
from skuq.base import (
    COUNT,
    POSITIVE,
    CrossEntropy,
    Loss,
    Network,
    NetworkClassifier,
    estimator,
    one_of,
    parameter,
)
from skuq.nn import curvature
from skuq.nn.network import Model
from skuq.nn.reductions import probit_logits, summarise_beside_draws, summarise_classes
from skuq.nn.shortcuts import shortcuts
from skuq.nn.spectral import RandomFeatures, SpectralNetwork
from skuq.nn.variance import OutputVariance
from skuq.training.batching import TrainingRows
from skuq.training.prediction import Predictor

_USUAL_NORM_BOUND = 3.0
# In so few steps, the head would stay near its start at zero, and be far too unsure.
_LR_IF_PRETRAINED = 1e-2


class _WithPrior(CrossEntropy):
    """Add the standard normal prior of the head's weights, per training row."""

    def __init__(self, n_rows: int) -> None:
        super().__init__()
        self.n_rows = n_rows

    def evaluate(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        output, loss = super().evaluate(network, inputs, target)
        squares = sum(each.square().sum() for each in network.get_submodule("head").parameters())
        return output, loss + squares / (2 * self.n_rows)


@estimator
class SNGPClassifier(NetworkClassifier):
    """Classify by a Gaussian process on the features of a network that cannot stretch far.

    The process is approximated by random Fourier features, and its posterior by Laplace's method.
    Far from the training rows it returns to its prior, and no class has evidence. The default
    measure, ``"vacuity"``, shows that: it is the paper's Dempster-Shafer measure. ``"variance"``
    is the variance of the logits.

    The paper also keeps layers from shrinking distances, by residual connections. The built-in
    backbones have none, so pass a residual backbone if you want that.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Liu et al., "Simple and Principled Uncertainty Estimation with Deterministic Deep Learning via
    Distance Awareness", 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import SNGPClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = SNGPClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> bool(model.predict_uncertainty(X * 100).mean() > 2 * model.predict_uncertainty(X).mean())
    True
    """

    lr: float = parameter(
        default=UsualRate(1e-3),
        kind="float",
        allowed=[POSITIVE],
        doc="The step size. Unless this is given, the head on a pretrained backbone takes 0.01.",
    )
    covariance: str = parameter(
        default="shared",
        kind='{"shared", "per_class"}',
        allowed=[one_of("shared", "per_class")],
        doc='"shared" follows the authors\' code: all classes have one variance, that of a process '
        "of amplitude 1 under Gaussian noise of variance 1, and the logits are divided by "
        '``sqrt(1 + pi / 8 * variance)``. "per_class" follows their paper: each class has its own '
        "Hessian, and the draws' softmax is averaged. On few rows that is far too unsure.",
    )
    n_passes: int = parameter(
        default=100,
        kind="int",
        allowed=[COUNT],
        doc='Draws of the process, for the mutual information and for "per_class". They are fixed '
        "by ``fit`` and shared by all rows.",
    )
    n_random_features: int = parameter(
        default=1024, kind="int", allowed=[COUNT], doc="More approximate the process better."
    )
    length_scale: float = parameter(
        default=3.0,
        kind="float",
        allowed=[POSITIVE],
        doc="The Gaussian kernel's width, in units of the spread that the training rows' features "
        "have before training.",
    )
    amplitude: float = parameter(
        default=3.0, kind="float", allowed=[POSITIVE], doc="A logit's prior deviation in training."
    )
    norm_bound: str | float = parameter(
        default="auto",
        kind='"auto" or float',
        allowed=[one_of("auto"), POSITIVE],
        doc="The largest singular value that a trainable dense or convolutional layer may have. "
        'A convolution counts as a matrix with one row per filter. "auto" is 3, or what a layer '
        "starts with if that is more, so that pretrained weights stay as they are.",
    )

    _attribute_docs = """
        score_variance_ : object or None
            The shared covariance. None if each class has its own.
        """
    _has_draws = True

    def _n_draws(self) -> int:
        return int(self.n_passes)

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        cosines = RandomFeatures(n_features, int(self.n_random_features), self.amplitude)
        return SpectralNetwork(backbone, cosines, self._n_outputs(), self._n_draws())

    def _make_loss(self, n_rows: int) -> Loss:
        return _WithPrior(n_rows)

    def _net_settings(self, device: torch.device) -> dict[str, Any]:
        is_quicker = self.encoder_ and isinstance(self.lr, Usual)
        return super()._net_settings(device) | ({"lr": _LR_IF_PRETRAINED} if is_quicker else {})

    def _start_training(self, model: Model, rows: TrainingRows) -> None:
        network, bound = _network(model), self.norm_bound
        if isinstance(bound, str):
            network.start_bounding(_USUAL_NORM_BOUND, may_shrink=False)
        else:
            network.start_bounding(float(bound), may_shrink=True)
        self._refresh_batch_norm(model, rows)
        hidden = self._on_training_rows(shortcuts(network.backbone).feature_function(), model, rows)
        spread = float(hidden.var(0).sum().sqrt())
        network.random_features.width.fill_(self.length_scale * (spread if spread > 0 else 1))

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        network = _network(model)
        network.stop_bounding()
        super()._finish_training(model, rows)
        features = self._on_training_rows(network.feature_function(), model, rows)
        mode = network.head_weights()
        self.score_variance_: OutputVariance | None = None
        if self.covariance == "per_class":
            proba = (features @ mode.T).softmax(1)
            draws = curvature.draw_class_by_class(mode, features, proba, self._n_draws())
        else:
            span = curvature.feature_span(features)
            hessian = curvature.gaussian_curvature(features @ span)
            # This takes the amplitude out of the features again.
            precision = float(self.amplitude) ** 2
            draws = curvature.draw_weights(mode, span, hessian, precision, self._n_draws())
            self.score_variance_ = curvature.output_variance(span, hessian, precision)
        network.head_draws.copy_(draws)

    def _measures(self) -> tuple[str, ...]:
        return "vacuity", "variance", *super()._measures()

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        if self.score_variance_ is None:
            return _averaging_predictor(model, names)
        posterior = _network(model).posterior_function(self.score_variance_)

        def predict(X: Tensor) -> dict[str, Tensor]:
            mean, variance, draw = posterior(model.scaler(X))
            logits = probit_logits(mean, variance)
            return summarise_beside_draws(logits, draw, names) | _own_measures(logits, variance)

        return predict


def _averaging_predictor(model: Model, names: Collection[str]) -> Predictor:
    draw = model.predictor()

    def predict(X: Tensor) -> dict[str, Tensor]:
        logits = draw(X)
        variance = logits.var(0, correction=0)
        return summarise_classes(logits, names) | _own_measures(logits.mean(0), variance)

    return predict


def _own_measures(logits: Tensor, variance: Tensor) -> dict[str, Tensor]:
    log_evidence = logits.logsumexp(1) - math.log(logits.shape[1])
    return {"variance": variance.mean(1), "vacuity": (-log_evidence).sigmoid()}


def _network(model: Model) -> SpectralNetwork:
    (network,) = model.networks
    assert isinstance(network, SpectralNetwork)
    return network
