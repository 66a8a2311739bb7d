"""A deep ensemble, for regression."""

from skuq._methods import EnsembleMethod
from skuq._parameters import estimator
from skuq.regression.base import NetworkRegressor


@estimator
class DeepEnsembleRegressor(NetworkRegressor, EnsembleMethod):
    """Predict with networks that have their own initial weights and batch order.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell, "Simple and Scalable Predictive Uncertainty
    Estimation using Deep Ensembles", 2017.

    Examples
    --------
    >>> from skuq import DeepEnsembleRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = DeepEnsembleRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """
