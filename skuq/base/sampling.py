"""The base of the methods whose layers stay random in prediction."""

from typing import ClassVar

from torch import nn

from skuq._utils.constraints import (
    COUNT,
    one_of,
)
from skuq._utils.parameters import estimator, parameter
from skuq.base.network_estimator import NetworkEstimator
from skuq.nn import stochastic
from skuq.nn.network import Network, SamplingNetwork


@estimator
class SamplingMethod(NetworkEstimator):
    """Train one network whose layers stay random in prediction."""

    n_passes: int = parameter(
        default=50,
        kind="int",
        allowed=[COUNT],
        doc="Draws per prediction. They are fixed by ``fit`` and shared by all rows.",
    )
    stochastic_layers: str = parameter(
        default="last",
        kind='{"last", "all"}',
        allowed=[one_of("last", "all")],
        doc='"last" samples the output layer, at almost no cost. "all" also samples the '
        "backbone's dense and convolutional layers, and runs it once per draw.",
    )

    _has_draws = True
    _spares_first_layer: ClassVar[bool] = False

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        raise NotImplementedError

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        head = self._make_stochastic(nn.Linear(n_features, self._n_outputs()))
        if self.stochastic_layers == "all":
            backbone = stochastic.make_stochastic(
                backbone, self._make_stochastic, self._spares_first_layer
            )
        return SamplingNetwork(backbone, head, self._n_draws())

    def _n_draws(self) -> int:
        return int(self.n_passes)
