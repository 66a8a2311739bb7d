"""Monte Carlo DropConnect, for regression."""

from skuq._methods import DropConnectMethod
from skuq._parameters import estimator, with_default
from skuq.regression.base import NetworkRegressor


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
