"""Stochastic weight averaging, Gaussian (SWAG)."""

from collections.abc import Callable
from typing import Any

from skorch.callbacks import Callback
from torch import nn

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
from skuq.nn.averaging import DrawnNetwork, WeightMoments, flatten, unflatten
from skuq.nn.network import Model
from skuq.training.batching import TrainingRows


class _AfterEachEpoch(Callback):
    """A net copies its callbacks, but the copy calls the same function."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.action()


@estimator
class SWAGMethod(NetworkEstimator):
    """Train on at a constant step size, and fit a Gaussian to the weights along the way."""

    n_passes: int = parameter(
        default=30,
        kind="int",
        allowed=[COUNT],
        doc="Draws of all weights. They are fixed by ``fit``, and each is as large as the network. "
        "On a pretrained backbone, only the head trains on and is drawn.",
    )
    rank: int = parameter(
        default=20,
        kind="int",
        allowed=[COUNT],
        doc="How many of the last epochs make up the covariance's low-rank half.",
    )
    swag_epochs: str | int = parameter(
        default="auto",
        kind='"auto" or int',
        allowed=[one_of("auto"), COUNT],
        doc="Further epochs, after each of which the weights are collected. They run without your "
        'callbacks. "auto" is a quarter of ``max_epochs``, and at least 2.',
    )
    swag_lr: float = parameter(
        default=1e-3, kind="float", allowed=[POSITIVE], doc="The step size in those epochs."
    )
    swag_batch_size: int = parameter(
        default=16,
        kind="int",
        allowed=[COUNT],
        doc="Rows per step in those epochs. Small batches supply the noise that SWAG measures.",
    )

    _has_draws = True

    def _n_draws(self) -> int:
        return int(self.n_passes)

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        return DrawnNetwork(backbone, nn.Linear(n_features, self._n_outputs()), self._n_draws())

    def _finish_training(self, model: Model, rows: TrainingRows) -> None:
        (network,) = model.networks
        assert isinstance(network, DrawnNetwork)
        names, epochs = network.weight_names, self.swag_epochs
        moments = WeightMoments(flatten(network, names), int(self.rank))
        if network.spares_backbone:
            network.backbone.requires_grad_(False)
        self._train_further(
            model,
            rows,
            max_epochs=max(2, self._schedule()[0] // 4) if isinstance(epochs, str) else int(epochs),
            lr=float(self.swag_lr),
            batch_size=int(self.swag_batch_size),
            callbacks=[_AfterEachEpoch(lambda: moments.add(flatten(network, names)))],
        )
        for state, weights in zip(network.draws, moments.draw(self._n_draws()), strict=True):
            unflatten(network, names, weights)
            self._refresh_batch_norm(model, rows)
            state.copy_(flatten(network, network.state_names))
        unflatten(network, names, moments.mean)
        super()._finish_training(model, rows)


@estimator
class SWAGClassifier(NetworkClassifier, SWAGMethod):
    """Average the softmax over a Gaussian of the weights that further training passes through.

    Its covariance is low rank plus diagonal. Batch normalisation's statistics are measured again
    for each draw. The further epochs keep the optimizer, where the paper uses plain gradient
    descent: Adam needs no step size tuned to the backbone.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Maddox, Garipov, Izmailov, Vetrov and Wilson, "A Simple Baseline for Bayesian Uncertainty in
    Deep Learning", 2019.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import SWAGClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = SWAGClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """


@estimator
class SWAGRegressor(NetworkRegressor, SWAGMethod):
    """Predict with a Gaussian of the weights that further training passes through.

    Its covariance is low rank plus diagonal. Batch normalisation's statistics are measured again
    for each draw. The further epochs keep the optimizer, where the paper uses plain gradient
    descent: Adam needs no step size tuned to the backbone.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Maddox, Garipov, Izmailov, Vetrov and Wilson, "A Simple Baseline for Bayesian Uncertainty in
    Deep Learning", 2019.

    Examples
    --------
    >>> from skuq import SWAGRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = SWAGRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """
