"""Monte Carlo DropConnect."""

from torch import nn

from skuq.base import (
    RATE,
    NetworkClassifier,
    NetworkRegressor,
    estimator,
    parameter,
    with_default,
)
from skuq.base.sampling import SamplingMethod
from skuq.nn import stochastic


@estimator
class DropConnectMethod(SamplingMethod):
    """Drop weights."""

    drop_rate: float = parameter(
        default=0.25, kind="float", allowed=[RATE], doc="The share of weights that a draw drops."
    )

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        return stochastic.DropConnect(layer, self.drop_rate)


@estimator
class MCDropConnectClassifier(NetworkClassifier, DropConnectMethod):
    """Average the softmax over random subsets of the network's weights.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Mobiny et al., "DropConnect Is Effective in Modeling Uncertainty of Bayesian Deep
    Networks", 2019.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import MCDropConnectClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MCDropConnectClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """


@estimator
class MCDropConnectRegressor(NetworkRegressor, DropConnectMethod):
    """Predict with random subsets of the network's weights.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Mobiny et al., "DropConnect Is Effective in Modeling Uncertainty of Bayesian Deep
    Networks", 2019.

    Examples
    --------
    >>> from skuq import MCDropConnectRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = MCDropConnectRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """

    # Lower than the classifier's: the variance head mistakes the draws' own spread for noise.
    drop_rate: float = with_default(DropConnectMethod, "drop_rate", default=0.05)
