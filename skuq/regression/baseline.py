"""One plain network, for regression."""

from skuq._parameters import estimator
from skuq.regression.base import NetworkRegressor


@estimator
class BaselineRegressor(NetworkRegressor):
    """One plain network. It has no epistemic uncertainty: that measure is zero.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from skuq import BaselineRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = BaselineRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """
