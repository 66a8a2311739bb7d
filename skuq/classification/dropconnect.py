"""Monte Carlo DropConnect, for classification."""

from skuq._methods import DropConnectMethod
from skuq._parameters import estimator
from skuq.classification.base import NetworkClassifier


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
