"""The methods that classifiers and regressors have in common."""

from typing import ClassVar

from torch import nn

from skuq._base import NetworkEstimator
from skuq._parameters import COUNT, POSITIVE, RATE, estimator, one_of, parameter
from skuq.nn import stochastic
from skuq.nn.losses import Loss, VariationalLoss
from skuq.nn.network import Network, SamplingNetwork


@estimator
class EnsembleMethod(NetworkEstimator):
    """Train several networks independently."""

    n_members: int = parameter(default=5, kind="int", allowed=[COUNT], doc="Networks to train.")

    _has_draws = True

    def _n_networks(self) -> int:
        return int(self.n_members)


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


@estimator
class DropoutMethod(SamplingMethod):
    """Drop units."""

    drop_rate: float = parameter(
        default=0.25, kind="float", allowed=[RATE], doc="The share of units that a draw drops."
    )

    # The first layer's input is the data itself.
    _spares_first_layer = True

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        return stochastic.Dropout(layer, self.drop_rate)


@estimator
class DropConnectMethod(SamplingMethod):
    """Drop weights."""

    drop_rate: float = parameter(
        default=0.25, kind="float", allowed=[RATE], doc="The share of weights that a draw drops."
    )

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        return stochastic.DropConnect(layer, self.drop_rate)


@estimator
class FlipoutMethod(SamplingMethod):
    """Learn Gaussian weights."""

    prior_std: float | None = parameter(
        default=None,
        kind="float",
        allowed=[POSITIVE, None],
        doc="The deviation of a zero-mean Gaussian prior on every stochastic weight. None "
        "trains without a prior, as the study does.",
    )
    initial_std: float = parameter(
        default=0.0486,
        kind="float",
        allowed=[POSITIVE],
        doc="The deviation that each weight starts with.",
    )

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        return stochastic.Flipout(layer, self.initial_std)

    def _make_loss(self, n_rows: int) -> Loss:
        if self.prior_std is None:
            return self._make_likelihood()
        return VariationalLoss(self._make_likelihood(), self.prior_std, n_rows)
