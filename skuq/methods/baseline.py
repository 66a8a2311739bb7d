"""One plain network."""

from skuq.base import NetworkClassifier, NetworkRegressor, estimator


@estimator
class BaselineClassifier(NetworkClassifier):
    """One plain network, with its softmax as the only sign of doubt.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import BaselineClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BaselineClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "entropy").shape
    (178,)
    """


@estimator
class BaselineRegressor(NetworkRegressor):
    """One plain network. Its epistemic uncertainty is zero until a row lies beyond the data.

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
