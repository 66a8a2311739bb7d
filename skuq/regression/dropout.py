"""Monte Carlo dropout, for regression."""

from skuq._methods import DropoutMethod
from skuq._parameters import estimator, with_default
from skuq.regression.base import NetworkRegressor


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
