"""Monte Carlo dropout."""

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
class MCDropoutClassifier(NetworkClassifier, DropoutMethod):
    """Average the softmax over random subsets of the network's units.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Gal and Ghahramani, "Dropout as a Bayesian Approximation", 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import MCDropoutClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MCDropoutClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """


@estimator
class MCDropoutRegressor(NetworkRegressor, DropoutMethod):
    """Predict with random subsets of the network's units.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Gal and Ghahramani, "Dropout as a Bayesian Approximation", 2016.

    Examples
    --------
    >>> from skuq import MCDropoutRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = MCDropoutRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """

    # Lower than the classifier's: the variance head mistakes the draws' own spread for noise.
    drop_rate: float = with_default(DropoutMethod, "drop_rate", default=0.05)
